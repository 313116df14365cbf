"""Expand a `training:` section into steps, finding every mistake before any of them starts.

Each round of active learning has its steps from the outset. Once the criterion is met, the
rest pass the potential on, so Snakemake sees one fixed graph.
"""

import glob
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mdflow.core.errors import InputError
from mdflow.core.nep_file import read_nep
from mdflow.core.shipped import shipped_folder
from mdflow.training.labelling import Labeller, file_digest
from mdflow.training.nep_in import check_architecture, settings_from_keys
from mdflow.workflow.points import digest
from mdflow.workflow.storage import read_json
from mdflow.workflow.study import Study
from mdflow.workflow.training import steps
from mdflow.workflow.training.materials import describe_crystal, elements_of
from mdflow.workflow.training.settings import Training
from mdflow.workflow.training.steps import Cost, Step
from mdflow.workflow.yamlfile import Document

MAX_STEPS = 10_000
# Random streams, so that no held-out frame shares its arrangement with a training frame.
STARTING, HELD_OUT, CHECK_CELL, HELD_OUT_MD, STABILITY, PINCHED, FIRST_ROUND = range(7)
_FIT = Cost(minutes=240, memory_mb=8000, gpu=True, cores=None)
_SMALL_MD = Cost(minutes=120)


@dataclass(frozen=True)
class TrainingPlan:
    steps: dict[str, Step]
    gate: str
    most_labels: int
    out: Path

    @property
    def potential(self) -> Path:
        """Exists once the gate has passed; relative to the results folder."""
        return steps.folder(self.gate) / "nep.txt"

    def is_done(self, name: str) -> bool:
        return bool(read_json(self.out / steps.result_path(name)))

    def unfinished(self) -> list[str]:
        """The steps that stand between what is stored and the gate, earliest first."""
        wanted = {self.gate}
        left = []
        for name, step in reversed(self.steps.items()):
            if name in wanted and not self.is_done(name):
                wanted.update(step.needs)
                left.append(name)
        return left[::-1]

    def inputs(self, name: str) -> list[str]:
        needs = [] if self.is_done(name) else self.steps[name].needs
        return [str(self.steps[need].marker) for need in needs if not self.is_done(need)]

    def freeze(self) -> None:
        for name in self.unfinished():
            steps.freeze(self.steps[name], self.out)
            (self.out / self.steps[name].marker).unlink(missing_ok=True)
        link = self.out / steps.PUBLISHED
        if link.is_symlink():
            link.unlink()
        with suppress(OSError):  # A user's own folder stays, and not every disk has links.
            link.symlink_to(steps.folder(self.gate))

    def summary(self) -> str:
        left = self.unfinished()
        if not left:
            return f"The potential is trained and has passed its gate: {self.out / self.potential}"
        labels = f" The recipe labels up to {self.most_labels} frames, and those of its checks."
        return f"Training jobs to do: {len(left)}.{labels if self.most_labels else ''}"


def plan_training(study: Study, training: Training, document: Document, out: Path) -> TrainingPlan:
    planner = _Planner(study, training, document)
    gate = planner.plan()
    return TrainingPlan(planner.steps, gate, planner.most_labels, out)


@dataclass(frozen=True)
class _Source:
    """Labelled frames. How they are dealt into jobs is no part of `key`."""

    key: str
    steps: list[str]


def _names(sources: Sequence[_Source]) -> list[str]:
    return [name for source in sources for name in source.steps]


class _Planner:
    def __init__(self, study: Study, training: Training, document: Document) -> None:
        self.study, self.training, self.document = study, training, document
        self.folder = document.path.parent.absolute()
        self.steps: dict[str, Step] = {}
        self.most_labels = 0
        self.pinched: list[_Source] = []
        self.materials = {name: study.settings_of(name) for name in study.materials}
        self.crystals = {}
        for name, material in self.materials.items():
            with self._blame("materials", name):
                self.crystals[name] = describe_crystal(material, self.folder)
        settings = self.materials.values()
        temperatures = [kelvin for each in settings for kelvin in each.temperatures_K]
        pressures = [p for each in settings for p in each.pressure_GPa if p is not None]
        self.temperatures = training.temperatures_K or (min(temperatures), max(temperatures))
        self.hottest = max(self.temperatures[1], *temperatures)
        self.pressures = (min(pressures), max(pressures)) if pressures else None
        self.time_step = max(each.time_step_fs for each in settings)
        self.elements = list(
            dict.fromkeys(name for each in self.crystals.values() for name in elements_of(each))
        )

    @contextmanager
    def _blame(self, *keys: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if error.path is not None:
                raise
            raise self.document.error(keys, error.problem, error.remedy) from None

    def _add(
        self,
        label: str,
        task: str,
        keyed: dict[str, Any],
        needs: Sequence[str] = (),
        cost: Cost = Cost(),  # noqa: B008
        **unkeyed: Any,
    ) -> str:
        """`keyed` decides the step's numbers and so its name. `unkeyed` says where and how."""
        name = f"{label}-{digest([task, keyed])[:10]}"
        spec = {"device": self.study.device if cost.gpu else "cpu"} | keyed | unkeyed
        self.steps[name] = Step(name, task, spec, list(needs), cost)
        if len(self.steps) > MAX_STEPS:
            problem = f"training needs over {MAX_STEPS:,} jobs, which is the limit"
            raise self.document.error(("training",), problem, "Raise labeller.frames_per_job")
        return name

    def plan(self) -> str:
        training, learning = self.training, self.training.active_learning
        self._check()
        train, test = self._given_data()
        if training.labeller:
            train += self._rattled("start", STARTING, training.starting_frames)
            test += self._rattled("held-out", HELD_OUT, training.held_out_frames)
            self.pinched = self._rattled("pinched", PINCHED, training.pinched_frames)
        fit = self._fit("fit0", train, test, training.nep)
        for number in range(1, 1 + learning.rounds if training.labeller else 0):
            stream = FIRST_ROUND + number - 1
            chosen = (learning.selection, learning.frames, learning.md_runs)
            train += self._explored(f"round{number}", fit, stream, *chosen)
            fit = self._fit(f"fit{number}", train, test, training.nep | learning.nep, fit)
        unseen = []
        if training.labeller and (count := training.held_out_frames):
            # One frame a run, and none of them is shown to the trainer, even to stop early.
            unseen = self._explored("held-out-md", fit, HELD_OUT_MD, "held-out", count, count)
        sweep = self._sweep(train, test) if training.sweep else None
        return self._gate(
            sweep or fit, fit if training.labeller else None, sweep, train, test, unseen
        )

    def _check_nep(self, keys: dict[str, Any]) -> None:
        settings = settings_from_keys(keys)
        if settings.fine_tune:
            raise InputError("fine_tune belongs to nep.in", "In a study, use training.start_from")
        if self._start_model:
            start = self._start_model
            check_architecture(settings, start.without_constant_neurons(), start.w1.shape[1])

    def _check(self) -> None:
        training, path = self.training, self._start_from()
        self._start_model = read_nep(path) if path else None
        with self._blame("training", "nep"):
            self._check_nep(training.nep)
        with self._blame("training", "active_learning", "nep"):
            self._check_nep(training.nep | training.active_learning.nep)
        with self._blame("training", "sweep"):
            for candidate in self._candidates():
                self._check_nep(training.nep | candidate)
        if training.gate.phonon_THz and not (training.labeller and find_spec("phonopy")):
            raise self.document.error(
                ("training", "gate", "phonon_THz"),
                "comparing phonons needs a labeller and phonopy",
                "Name a labeller and run `pip install phonopy`, or remove this key",
            )
        if unknown := [name for name in training.gate.stable_except if name not in self.crystals]:
            raise self.document.error(
                ("training", "gate", "stable_except"),
                f"there is no material {unknown[0]!r}",
                f"Choose from {', '.join(self.crystals)}",
            )
        for name, crystal in self.crystals.items():
            if training.labeller and len(crystal["sites"]) > training.atoms[1]:
                raise self.document.error(
                    ("materials", name),
                    f"its cell of {len(crystal['sites'])} atoms is more than the labeller may get",
                    "Give a smaller cell or a formula, or raise training.atoms",
                )

    def _files(self, key: str) -> list[Path]:
        found: list[Path] = []
        for pattern in getattr(self.training, key):
            path = self.folder / Path(pattern).expanduser()
            matches = glob.glob(str(Path(pattern).expanduser()), root_dir=self.folder)  # noqa: PTH207
            paths = [path] if path.is_file() else [self.folder / each for each in sorted(matches)]
            if not (files := [each for each in paths if each.is_file()]):
                remedy = "Give files of labelled structures, relative to the study file"
                raise self.document.error(("training", key), f"no file matches {path}", remedy)
            found += files
        return list(dict.fromkeys(found))

    def _given_data(self) -> tuple[list[_Source], list[_Source]]:
        data, test_data = self._files("data"), self._files("test_data")
        must_split = not test_data and not (
            self.training.labeller and self.training.held_out_frames
        )
        return (
            self._read("data", data, "most" if must_split else "all"),
            self._read("test-data", data, "rest")
            if must_split
            else self._read("test-data", test_data),
        )

    def _read(self, label: str, paths: list[Path], part: str = "all") -> list[_Source]:
        if not paths:
            return []
        keyed = {"digests": [file_digest(path) for path in paths], "part": part}
        name = self._add(label, "read", keyed, paths=list(map(str, paths)))
        return [_Source(name, [name])]

    def _cells(self, stream: int) -> dict[str, Any]:
        return {
            "crystals": list(self.crystals.values()),
            "temperatures_K": self.temperatures,
            "atoms": self.training.atoms,
            "mixtures": self.training.mixtures,
            "seed": [self.study.seed, stream],
        }

    def _rattled(self, label: str, stream: int, count: int) -> list[_Source]:
        if not count:
            return []
        keyed = self._cells(stream) | {"frames": count}
        frames = self._add(label, "pinch" if stream == PINCHED else "rattle", keyed)
        return [self._labelled(label, frames, count)]

    def _explored(
        self, label: str, fit: str, stream: int, selection: str, count: int, runs: int
    ) -> list[_Source]:
        keyed = self._cells(stream) | {
            "fit": fit,
            "pressures_GPa": self.pressures,
            "time_step_fs": self.time_step,
            "md_runs": runs,
            "md_ps": self.training.active_learning.md_ps,
            "selection": selection,
            "frames": count,
        }
        return [self._labelled(label, self._add(label, "explore", keyed, [fit], _SMALL_MD), count)]

    def _labeller(self, frames: int) -> tuple[str, dict[str, Any], Cost]:
        """Its key, the arguments of `Labeller`, and the cost of a job with this many frames."""
        settings = self.training.labeller
        assert settings
        fields = settings.model_dump(include={"calculator", "arguments", "python"})
        if settings.python and "/" in settings.python:
            fields["python"] = str(self.folder / Path(settings.python).expanduser())
        minutes = 10 + frames * settings.minutes_per_frame
        cost = Cost(minutes, settings.memory_mb, settings.gpu, settings.cores)
        return (
            Labeller(**fields, folder=self.folder).key,
            fields | {"folder": str(self.folder)},
            cost,
        )

    def _labelled(self, label: str, frames: str, count: int) -> _Source:
        assert self.training.labeller
        self.most_labels += count
        parts = -(-count // self.training.labeller.frames_per_job)
        key, labeller, cost = self._labeller(-(-count // parts))
        keyed = {"source": frames, "labeller_key": key, "parts": parts}
        names = [
            self._add(
                f"{label}-labels{part + 1}",
                "label",
                keyed | {"part": part},
                [frames],
                cost,
                labeller=labeller,
            )
            for part in range(parts)
        ]
        return _Source(frames + key, names)

    def _start_from(self) -> Path | None:
        if not (name := self.training.start_from):
            return None
        path = self.folder / Path(name).expanduser()
        shipped = shipped_folder("potentials") / name / "nep.txt"
        path = shipped if shipped.is_file() and not path.is_file() else path
        if missing := sorted(set(self.elements) - set(read_nep(path).elements)):
            raise self.document.error(
                ("training", "start_from"),
                f"{name} has no parameters for {', '.join(missing)}",
                "Remove start_from, to train afresh",
            )
        return path

    def _fit(
        self,
        label: str,
        train: list[_Source],
        test: list[_Source],
        nep: dict[str, Any],
        previous: str | None = None,
    ) -> str:
        start = None if previous else self._start_from()
        keyed = {
            "data": [[source.key for source in sources] for sources in (train, test, self.pinched)],
            "nep": nep,
            "elements": self.elements,
            "seed": self.study.seed,
            "previous": previous,
            "start_digest": start and file_digest(start),
            "until_force_meV_A": previous and self.training.active_learning.until_force_meV_A,
        }
        return self._add(
            label,
            "fit",
            keyed,
            _names(train + test + self.pinched) + ([previous] if previous else []),
            _FIT,
            train=[source.steps for source in train],
            test=[source.steps for source in test],
            pinched=_names(self.pinched),
            start_from=start and str(start),
        )

    def _candidates(self) -> list[dict[str, Any]]:
        sweep = self.training.sweep
        return [dict(zip(sweep, each, strict=True)) for each in itertools.product(*sweep.values())]

    def _sweep(self, train: list[_Source], test: list[_Source]) -> str:
        candidates = self._candidates()
        fits = [
            self._fit("candidate", train, test, self.training.nep | each) for each in candidates
        ]
        keyed = {
            "candidates": candidates,
            "fits": fits,
            "crystal": next(iter(self.crystals.values())),
        }
        return self._add("sweep", "sweep", keyed, fits, Cost(minutes=60, gpu=True))

    def _reference(self, crystal: dict[str, Any]) -> str:
        key, labeller, cost = self._labeller(frames=200)
        keyed = {
            "crystal": crystal,
            "atoms": self.training.atoms,
            "seed": [self.study.seed, CHECK_CELL],
            "phonons": find_spec("phonopy") is not None,
            "labeller_key": key,
        }
        return self._add("reference", "reference", keyed, cost=cost, labeller=labeller)

    def _stability(self, crystal: dict[str, Any], fit: str) -> str:
        keyed = {
            "crystal": crystal,
            "fit": fit,
            "seed": [self.study.seed, STABILITY],
            "temperature_K": self.hottest,
            "pressure_GPa": self.pressures and self.pressures[0],
            "time_step_fs": self.time_step,
            "duration_ps": self.training.gate.stable_ps,
        }
        return self._add("stability", "stability", keyed, [fit], _SMALL_MD)

    def _gate(
        self, chosen: str, last_round: str | None, sweep: str | None, *sets: list[_Source]
    ) -> str:
        training, crystals = self.training, self.crystals.items()
        references = {name: self._reference(each) for name, each in crystals if training.labeller}
        stability = {
            name: self._stability(each, chosen)
            for name, each in crystals
            if training.gate.stable_ps
        }
        keyed = {
            "fit": chosen,
            "last_round": last_round,
            "sweep": sweep,
            "data": [[source.key for source in sources] for sources in sets],
            "references": references,
            "stability": stability,
            "limits": training.gate.model_dump(),
            "elements": self.elements,
        }
        needs = [chosen, last_round or chosen, *references.values(), *stability.values()]
        needs += [name for sources in (*sets, self.pinched) for name in _names(sources)]
        train, test, unseen = ([source.steps for source in sources] for sources in sets)
        labeller = training.labeller and training.labeller.calculator
        return self._add(
            "gate",
            "gate",
            keyed,
            needs,
            train=train,
            test=test,
            unseen=unseen,
            unseen_md=[self.steps[names[0]].spec["source"] for names in unseen],
            pinched=_names(self.pinched),
            labeller=labeller,
        )
