"""Expand a study into state points, finding every mistake before any MD starts."""

import hashlib
import itertools
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS
from mdflow.core.errors import InputError
from mdflow.core.extxyz import format_frame
from mdflow.core.nep import NepModel
from mdflow.core.nep_file import read_nep
from mdflow.core.shipped import shipped_folder
from mdflow.core.system import System
from mdflow.crystals.formula import format_counts, parse_formula
from mdflow.crystals.lattice import load_lattice
from mdflow.crystals.structure_file import read_structure
from mdflow.crystals.supercell import check_size, count_atoms, is_mixed, is_rounded
from mdflow.workflow.points import (
    COVERAGE_FILE,
    SAMPLE_STEPS,
    Conditions,
    Point,
    Recipe,
    potential_path,
    structure_path,
)
from mdflow.workflow.storage import PLAN_FILE, write_bytes, write_json
from mdflow.workflow.study import TRAINED, Material, Study
from mdflow.workflow.yamlfile import Document

MAX_RUNS = 20_000
MAX_STEPS = 100_000_000
DEFAULT_RELAXATION_PS = 20.0


@dataclass
class Plan:
    plot: dict[str, Any]
    points: list[Point] = field(default_factory=list)
    inputs: dict[Path, bytes] = field(default_factory=dict)
    """The files that jobs read, as they were when they were hashed."""

    def freeze(self, out: Path) -> None:
        for path, content in self.inputs.items():
            (out / path).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(out / path, content)
            if path.name == "nep.txt" and path.with_name(COVERAGE_FILE) not in self.inputs:
                (out / path).with_name(COVERAGE_FILE).unlink(missing_ok=True)
        write_json(out / PLAN_FILE, {"plot": self.plot, "points": list(map(asdict, self.points))})


@dataclass(frozen=True)
class _Cell:
    recipe: Recipe
    formula: str
    mixed: bool
    unit_cells: float | None
    warnings: list[str]


def make_plan(study: Study, document: Document, trained: Path | None = None) -> Plan:
    """Until a study's potential has been `trained`, its plan only gives the cost."""
    materials = {name: study.settings_of(name) for name in study.materials}
    runs = sum(map(_count_runs, materials.values()))
    if runs > MAX_RUNS:
        raise document.error(
            (), f"the study has {runs:,} runs, and the limit is {MAX_RUNS:,}", "Split it up"
        )
    planner = _Planner(document, Plan(study.plot.model_dump()))
    if study.training:
        planner.potentials[TRAINED] = planner.load(trained) if trained else ("", None)
    for name, material in materials.items():
        planner.plan.points += planner.points(name, material)
    return planner.plan


def _count_runs(material: Material) -> int:
    sweeps: list[list[Any]] = [material.potential, material.supercell, *_sweeps(material)]
    return math.prod(len(values) for values in sweeps) * material.arrangements * material.replicas


def _sweeps(m: Material) -> tuple[list[Any], ...]:
    return m.pressure_GPa, m.method, m.direction, m.driving_force_per_A, m.temperatures_K


class _Planner:
    def __init__(self, document: Document, plan: Plan) -> None:
        self.document, self.plan = document, plan
        self.folder = document.path.parent
        self.potentials: dict[str, tuple[str, NepModel | None]] = {}

    @contextmanager
    def _blame(self, name: str, key: str | None = None) -> Iterator[None]:
        """Give errors that name no file the line of this material, or of its setting."""
        try:
            yield
        except InputError as error:
            if error.path is not None:
                raise
            own = ("materials", name, key or "")
            keys = (key,) if key and own not in self.document.lines else own
            problem = f"material {name!r}: {error.problem}"
            raise self.document.error(keys, problem, error.remedy) from None

    def points(self, name: str, material: Material) -> Iterator[Point]:
        relaxation_ps = material.relaxation_ps or min(
            material.equilibration_ps, DEFAULT_RELAXATION_PS
        )
        relaxation = self._steps(name, material, "relaxation_ps", relaxation_ps)
        equilibration = self._steps(name, material, "equilibration_ps", material.equilibration_ps)
        production = self._steps(name, material, "production_ps", material.production_ps)
        samples = max(2, math.ceil(production / SAMPLE_STEPS))
        with self._blame(name, "lattice"):
            load_lattice(material.lattice)
        with self._blame(name):
            cells = list(
                self._built_cells(material) if material.formula else self._file_cells(material)
            )
        for potential, cell in itertools.product(material.potential, cells):
            with self._blame(name, "potential"):
                if potential not in self.potentials:
                    self.potentials[potential] = self.load(self._find_potential(potential))
            sha256, model = self.potentials[potential]
            if model:
                with self._blame(name):
                    model.kinds_of(np.array([ATOMIC_NUMBERS[each] for each in cell.recipe.counts]))
            for pressure, method, direction, force, kelvin in itertools.product(*_sweeps(material)):
                conditions = Conditions(
                    recipe=cell.recipe,
                    potential_sha256=sha256,
                    temperature_K=kelvin,
                    pressure_GPa=pressure,
                    method=method,
                    direction=direction,
                    driving_force_per_A=force,
                    time_step_fs=material.time_step_fs,
                    relaxation_steps=0 if pressure is None else relaxation,
                    equilibration_steps=equilibration,
                    engine=material.engine,
                    seed=material.seed,
                )
                yield Point(
                    material=name,
                    formula=cell.formula,
                    potential=potential,
                    conditions=conditions,
                    arrangements=material.arrangements,
                    replicas=material.replicas,
                    production_steps=samples * SAMPLE_STEPS,
                    mixed=cell.mixed,
                    unit_cells=cell.unit_cells,
                    warnings=cell.warnings,
                )

    def _steps(self, name: str, material: Material, key: str, picoseconds: float) -> int:
        steps = max(1, round(picoseconds * 1000 / material.time_step_fs))
        if steps > MAX_STEPS:
            with self._blame(name, key):
                raise InputError(
                    f"{key} is {steps:,} steps, and the limit is {MAX_STEPS:,}",
                    "Shorten it, and use more replicas",
                )
        return steps

    def load(self, path: Path) -> tuple[str, NepModel]:
        model, content = read_nep(path), path.read_bytes()
        sha256 = hashlib.sha256(content).hexdigest()
        copy, coverage = potential_path(sha256), path.with_name(COVERAGE_FILE)
        self.plan.inputs[copy] = content
        if coverage.is_file():
            self.plan.inputs[copy.with_name(COVERAGE_FILE)] = coverage.read_bytes()
        return sha256, model

    def _find_potential(self, name: str) -> Path:
        shipped = {p.parent.name: p for p in shipped_folder("potentials").glob("*/nep.txt")}
        path = self._resolve(name)
        if path.is_file():
            return path
        if name in shipped:
            return shipped[name]
        raise InputError(
            f"the potential {name!r} is neither a file ({path}) nor shipped with mdflow",
            "Set `potential` to the path of a nep.txt, relative to the study file"
            + "".join(f", or to {known}" for known in sorted(shipped)),
        )

    def _resolve(self, name: str) -> Path:
        return Path.home() / name[2:] if name.startswith("~/") else self.folder / name

    def _built_cells(self, material: Material) -> Iterator[_Cell]:
        formula, lattice = material.formula or "", load_lattice(material.lattice)
        composition = parse_formula(formula)
        if "O" not in composition and material.lattice_constant_A is None:
            raise InputError(
                "only oxides have a default starting cell", "Set lattice_constant_A for it"
            )
        constant = material.lattice_constant_A or lattice.oxide_lattice_constant_A
        for repeats in material.supercell:
            counts = count_atoms(composition, lattice, repeats)
            mixed, warnings = is_mixed(counts, lattice), []
            if is_rounded(composition, counts):
                built = " ".join(f"{element}{count}" for element, count in counts.items())
                warnings.append(
                    f"The composition was rounded to {built}: "
                    "choose a supercell whose sites divide evenly."
                )
            if mixed and material.arrangements == 1:
                warnings.append(
                    "The error leaves out the scatter between arrangements: use more than one."
                )
            recipe = Recipe(counts, list(repeats), lattice.name, constant)
            yield _Cell(recipe, formula, mixed, math.prod(repeats), warnings)

    def _file_cells(self, material: Material) -> Iterator[_Cell]:
        if material.arrangements > 1:
            raise InputError("a structure file has one arrangement", "Use replicas instead")
        system = read_structure(self._resolve(material.structure or ""))
        sha256 = _hash_system(system)
        self.plan.inputs[structure_path(sha256)] = format_frame(system).encode()
        unit_cells = load_lattice(material.lattice).cells_in(system)
        for repeats in material.supercell:
            copies = math.prod(repeats)
            check_size(len(system) * copies)
            counts = {element: n * copies for element, n in Counter(system.symbols).items()}
            recipe = Recipe(counts, list(repeats), structure_sha256=sha256)
            cells = None if unit_cells is None else unit_cells * copies
            yield _Cell(recipe, format_counts(counts), False, cells, [])


def _hash_system(system: System) -> str:
    """Of the atoms and not of their file, so that saving it again reruns nothing."""
    arrays = [system.numbers, system.positions, system.cell]
    if system.custom_masses is not None:
        arrays.append(system.custom_masses)
    return hashlib.sha256(b"".join((a.astype("<f8") + 0.0).tobytes() for a in arrays)).hexdigest()
