"""A small task whose answers on the CPU show whether another device runs a model correctly."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdflow.core.errors import InputError, MdflowError
from mdflow.core.protocol import Protocol, Stage, Thermostat
from mdflow.core.result import BlowUp
from mdflow.core.system import System
from mdflow.engine.backend import Backend
from mdflow.engine.cpu.backend import CpuBackend
from mdflow.engine.force_field import Evaluation, ForceField
from mdflow.engine.md.simulation import Simulation
from mdflow.engine.potential import Model
from mdflow.engine.stock_crystals import cells_to_hold, disturbed, pinched, stock_crystal

Answers = Mapping[str, np.ndarray]
"""Each array's first axis is the system."""

_ENERGY_TOLERANCE_EV, _RELATIVE_TOLERANCE = 5e-5, 1e-4
_FLOORS = {"forces": 1.0, "virials": 1.0, "pressures": 1.0}
"""In eV/Å, eV and GPa. These are sums of terms that cancel, so they can be small by chance."""
_STAGE = Stage(
    steps=4,
    time_step_fs=1.0,
    thermostat=Thermostat("nose-hoover", 600, 20),
    new_velocities_K=900,
    # So strong that a wrong driving force shows in the velocities at once.
    driving_force_per_A=(0.02, 0.04, 0.03),
    thermo_every=2,
    heat_every=2,
)
_PINCHES_A = (1.2, 1.7)
"""Distances for one pair of atoms, within the usual ranges of ZBL's repulsion."""
_SIZES = (1.0, 1.1, 0.9, 1.2, 0.8, 1.35, 0.7, 1.5)
_LEAST_FORCE_EV_A = 0.05
"""The median, on each crystal. Under it, kernels that give nearly nothing would nearly pass."""
_ROUNDING_SHARE = 0.25
"""Of a tolerance: the most by which the CPU may differ from itself on a fair trial."""
_TWIN_STRAIN, _TWIN_SHIFT_A = 1e-8, 0.37
"""These change how every number is rounded, and next to nothing else."""


class NoCrossCheck(MdflowError):
    """The potential is at fault, and no device."""


def excesses(found: Answers, expected: Answers) -> dict[str, float]:
    """Each quantity's worst error over its tolerance; infinite where it is not a number.

    Energies may differ by 5e-5 eV an atom, and the rest by 1e-4 of a system's largest component.
    """

    def excess(name: str, ours: np.ndarray, theirs: np.ndarray) -> float:
        largest = max(_FLOORS.get(name, 1e-30), abs(theirs).max())
        tolerance = _ENERGY_TOLERANCE_EV if name == "energies" else _RELATIVE_TOLERANCE * largest
        error = abs(ours - theirs).max()
        return float(error / tolerance) if np.isfinite(error) else np.inf

    return {
        name: max(excess(name, *pair) for pair in zip(found[name], expected[name], strict=True))
        for name in found
    }


def disagreement(found: Answers, expected: Answers, rounding: Mapping[str, float] = {}) -> str:
    """Words that complete 'because ...', or "". `rounding` is the reference's own excesses."""
    for name, excess in excesses(found, expected).items():
        if excess >= max(1, rounding.get(name, 0) / _ROUNDING_SHARE):
            return f"the {name} are off by {excess:.3g} times the tolerance"
    return ""


def static_answers(
    model: Model, systems: Sequence[System], backend: Backend, family: str | None = None
) -> Answers:
    field = ForceField(model, systems, backend)
    if family:
        field.use(field.variant._replace(family=family))
    evaluations = zip(*field.evaluate(), strict=True)
    return dict(zip(Evaluation._fields, map(np.array, evaluations), strict=True))


def _driven_answers(model: Model, systems: Sequence[System], backend: Backend) -> Answers:
    simulation = Simulation(systems, model, Protocol((_STAGE,)), range(len(systems)), backend)
    simulation.advance(_STAGE.steps)
    results = simulation.results()
    stages = [result.stages[0] for result in results]
    return {
        "velocities": np.array([result.final.velocities for result in results]),
        "positions": np.array([result.final.positions for result in results]),
        "temperatures": np.array([stage.temperature_K for stage in stages]),
        "pressures": np.array([stage.pressure_GPa for stage in stages]),
        "heat currents": np.array([stage.heat_current for stage in stages]),
    }


_TASKS = (static_answers, _driven_answers)


class _Reference(NamedTuple):
    systems: list[System]
    answers: Answers
    rounding: dict[str, float]
    """The excesses of the CPU against itself."""

    @property
    def flaws(self) -> tuple[bool, float]:
        """Whether the forces are too weak to tell, and then the worst rounding."""
        forces = np.median(np.linalg.norm(self.answers["forces"], axis=-1), axis=-1)
        return bool(forces.min() < _LEAST_FORCE_EV_A), max(self.rounding.values())


class CrossCheck:
    """Two disturbed crystals of these elements: their forces, and then a few HNEMD steps.

    Far from its training data a potential can magnify rounding beyond the tolerances, which is no
    fault of a device. So other sizes are tried, until the forces are telling and the CPU agrees
    with itself. If it never does, a device need only come within four times the CPU's rounding.
    """

    def __init__(self, model: Model, elements: Sequence[str]) -> None:
        self._model, cpu, references = model, CpuBackend(1), []
        try:
            crystal = stock_crystal(model, elements, cells_to_hold(elements), cpu)
        except InputError:
            raise NoCrossCheck(
                f"the potential cannot evaluate the trial crystals of {', '.join(elements)}, "
                "even on the CPU, so no GPU can be checked with it"
            ) from None
        first, second = (disturbed(crystal, seed) for seed in range(2))
        choices = [[first, pinched(second, distance_A)] for distance_A in _PINCHES_A]
        choices += [[_scaled(first, size), _scaled(second, size)] for size in _SIZES]
        for systems in choices:
            with suppress(BlowUp):
                references.append(self._reference_for(systems, cpu))
                if references[-1].flaws < (False, _ROUNDING_SHARE):
                    break
        if not references:
            raise NoCrossCheck(
                f"the potential blows up on every trial crystal of {', '.join(elements)}, "
                "even on the CPU, so no GPU can be checked with it"
            )
        self.reference = min(references, key=lambda each: each.flaws)

    def _reference_for(self, systems: list[System], cpu: Backend) -> _Reference:
        twins = [_scaled(system, 1 + _TWIN_STRAIN, _TWIN_SHIFT_A) for system in systems]
        answers, again = (
            {name: array for task in _TASKS for name, array in task(self._model, each, cpu).items()}
            for each in (systems, twins)
        )
        again["positions"] -= _TWIN_SHIFT_A
        return _Reference(systems, answers, excesses(again, answers))

    def fault(self, backend: Backend) -> str:
        """How this backend differs from the CPU, in words that complete 'because ...', or ""."""
        systems, expected, rounding = self.reference
        answers = (task(self._model, systems, backend) for task in _TASKS)
        return next(filter(None, (disagreement(each, expected, rounding) for each in answers)), "")


def _scaled(system: System, size: float, shift_A: float = 0.0) -> System:
    return replace(system, positions=size * system.positions + shift_A, cell=size * system.cell)
