"""Helpers that the CPU and GPU tests share. They need only NumPy."""

from dataclasses import is_dataclass

import numpy as np

from mdflow.core.formats.extxyz import read_frames
from mdflow.core.formats.nep_file import read_nep
from mdflow.engine import Simulation, evaluate

CASES = [
    "all-invariants",
    "batio3-zbl",
    "carbon-5body",
    "flexible-zbl",
    "j14",
    "l-max-8",
    "nep3-zbl",
    "nep5",
    "per-type-cutoffs",
    "typewise-zbl",
    "unep-16-metals",
    "wide-basis",
]


def assert_same_answer(found, energies, forces, virials):
    """Energies to 5e-5 eV; the rest to 1e-4 of the largest component, or of 1."""
    assert abs(found.energies - energies).max() < 5e-5
    for ours, theirs in ((found.forces, forces), (found.virials, np.reshape(virials, (-1, 3, 3)))):
        assert abs(ours - theirs).max() < 1e-4 * max(1, abs(theirs).max())


def check_reference_case(reference_data, case, backend):
    folder = reference_data / "nep-cases" / case
    model = read_nep((reference_data / "j14" if case == "j14" else folder) / "nep.txt")
    for frame in read_frames(folder / "frames.xyz"):
        expected = (frame.columns[f"ref_{name}"] for name in ("energies", "forces", "virials"))
        assert_same_answer(evaluate(model, frame.system, backend), *expected)


def finish(simulation, steps_at_once=10**9):
    while not simulation.finished:
        simulation.advance(steps_at_once)
    return simulation.results()


def run(systems, model, protocol, backend, seeds=None):
    seeds = range(len(systems)) if seeds is None else seeds
    return finish(Simulation(systems, model, protocol, list(seeds), backend))


def _arrays_in(record):
    for part in vars(record).values():
        if is_dataclass(part):
            yield from _arrays_in(part)
        elif part is not None:
            yield part


def arrays_of(result):
    """Everything that a run gave."""
    arrays = [array for stage in result.stages for array in _arrays_in(stage)]
    return [*arrays, result.final.positions, result.final.velocities, result.final.cell]


def numbers_of(result):
    return np.concatenate([array.ravel() for array in arrays_of(result)])
