"""State points and their runs: what decides their numbers, and so their folders and seeds."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mdflow.crystals.formula import format_counts

COVERAGE_FILE = "coverage.npz"
"""Beside a nep.txt, it describes the training data."""
SAMPLE_STEPS = 50
"""Steps in each sample of production. It cannot follow the run's length, which may grow."""


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _seed(*parts: Any) -> int:
    return int(digest(parts)[:15], 16)


def _given(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    # Leaving out None lets a later release add a field without changing any key.
    return {name: value for name, value in fields if value is not None}


@dataclass(frozen=True)
class Recipe:
    """A supercell: of a lattice, or else of the structure whose content has this hash."""

    counts: dict[str, int]
    repeats: list[int]
    lattice: str | None = None
    lattice_constant_A: float | None = None
    structure_sha256: str | None = None

    @property
    def atoms(self) -> int:
        return sum(self.counts.values())


@dataclass(frozen=True)
class Conditions:
    """All that decides a point's trajectories. Names, run length and resources do not."""

    recipe: Recipe
    potential_sha256: str
    temperature_K: float
    pressure_GPa: float | None
    method: str
    direction: str
    driving_force_per_A: float
    time_step_fs: float
    relaxation_steps: int
    equilibration_steps: int
    engine: str
    seed: int

    @cached_property
    def key(self) -> str:
        return digest(asdict(self, dict_factory=_given))

    @cached_property
    def name(self) -> str:
        formula = format_counts(self.recipe.counts)[:60]
        return f"{formula}_{self.temperature_K:g}K_{self.key[:12]}"


@dataclass(frozen=True)
class Run:
    """One trajectory. Arrangements and replicas count from 1."""

    conditions: Conditions
    arrangement: int
    replica: int
    production_steps: int

    @property
    def name(self) -> str:
        return f"{self.conditions.name}/a{self.arrangement}r{self.replica}"

    @property
    def unsampled_steps(self) -> int:
        return self.conditions.relaxation_steps + self.conditions.equilibration_steps

    @property
    def steps(self) -> int:
        return self.unsampled_steps + self.production_steps

    @property
    def atoms(self) -> int:
        return self.conditions.recipe.atoms

    @property
    def seeds(self) -> dict[str, int]:
        conditions, recipe = self.conditions, self.conditions.recipe
        return {
            # The same cations at every temperature and with every potential.
            "arrangement": _seed(recipe.counts, recipe.repeats, conditions.seed, self.arrangement),
            "relaxation": _seed(conditions.key, self.arrangement, self.replica, "relaxation"),
            "production": _seed(conditions.key, self.arrangement, self.replica, "production"),
        }


@dataclass(frozen=True)
class Point:
    """One row of the table."""

    material: str
    formula: str
    potential: str
    conditions: Conditions
    arrangements: int
    replicas: int
    production_steps: int
    mixed: bool
    """Whether its arrangements differ from one another."""
    unit_cells: float | None
    warnings: list[str]

    @property
    def runs(self) -> list[Run]:
        return [
            Run(self.conditions, arrangement, replica, self.production_steps)
            for arrangement in range(1, self.arrangements + 1)
            for replica in range(1, self.replicas + 1)
        ]


def with_conditions(fields: dict[str, Any]) -> dict[str, Any]:
    """The stored fields of a run or point, made ready for its constructor."""
    stored = fields["conditions"]
    return fields | {"conditions": Conditions(**stored | {"recipe": Recipe(**stored["recipe"])})}


def potential_path(sha256: str) -> Path:
    """Where a results folder keeps its own copy of a potential."""
    return Path("inputs", sha256[:16], "nep.txt")


def structure_path(sha256: str) -> Path:
    return Path("inputs", sha256[:16], "structure.xyz")
