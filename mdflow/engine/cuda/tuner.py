"""Time the variants that survive pruning on the GPU, and remember the fastest."""

import json
from math import inf
from time import perf_counter
from typing import Any

import numpy as np

from mdflow.engine.backend import assign
from mdflow.engine.cpu import cache as disk
from mdflow.engine.cuda.compiler import Compiled
from mdflow.engine.cuda.gpu import DriverError
from mdflow.engine.cuda.variants import CANDIDATES, DEFAULTS, prune_tiles, prune_warps
from mdflow.engine.force_field import ForceField
from mdflow.engine.kernels.arrays import NO_ALARM
from mdflow.engine.variant import TILES, Variant

WORTH_TUNING = 1e9
"""Atom-steps. A shorter run is over before the variants could be compiled and timed."""
_ROUNDS, _EVALUATIONS = 3, 8


def known_variant(numbers: Any, family: str) -> Variant | None:
    variant = Variant(*numbers)._replace(family=family)
    return variant if variant._replace(graph=1) in CANDIDATES else None


def _default_of(family: str) -> Variant:
    return next(each for each in DEFAULTS if each.family == family)


def best_variant(field: ForceField, family: str, atom_steps: float) -> Variant:
    """For this GPU, this model and about this many atoms."""
    backend: Any = field.backend
    gpu, model = backend.gpu, (field.potential.digest, family)
    size_class = (field.replicas * field.count).bit_length() // 2
    name = repr(("variant", gpu.name, gpu.driver_version, model, size_class))
    if stored := disk.load(name):
        return Variant(*json.loads(stored))
    field.use(default := _default_of(family))
    if atom_steps < WORTH_TUNING or not (seconds := time_variants(field)):
        return default
    fastest = min(seconds, key=seconds.__getitem__)
    disk.save(name, json.dumps(fastest).encode())
    return fastest


def tile_kernels(field: ForceField) -> dict[int, list[Compiled]]:
    """For each fusion."""
    kernels = {}
    for fusion, variant in {v.fusion: v for v in CANDIDATES if v.family == TILES}.items():
        field.use(variant)
        field.rebuild()
        launches: list[Any] = field.bound.forces
        kernels[fusion] = [launch.compiled for launch in launches]
    return kernels


def time_variants(field: ForceField) -> dict[Variant, float]:
    """Seconds for one evaluation of the present frame; nothing if that frame is not sound.

    They are of the field's present family, and one that differs from that family's default in a
    single bit is left out.
    """
    backend: Any = field.backend
    default = _default_of(field.variant.family)
    if (expected := _answer(field, default)) is None:
        return {}
    seconds = {default: _seconds(field)}

    def attempt(variant: Variant) -> None:
        try:
            found = _answer(field, variant)
            if found is not None and all(map(np.array_equal, found, expected)):
                seconds[variant] = _seconds(field)
        except (DriverError, MemoryError):
            pass  # If the GPU is at fault, the run's own next launch says so.

    unit = backend.gpu.multiprocessor
    faults = prune_tiles(tile_kernels(field), unit) if default.family == TILES else prune_warps()
    for variant, fault in faults.items():
        if not fault and variant not in seconds:
            attempt(variant)
    attempt(min(seconds, key=seconds.__getitem__)._replace(graph=0))
    return seconds


def _answer(field: ForceField, variant: Variant) -> list[np.ndarray] | None:
    field.use(variant)
    assign(field.backend, field.whole_virial, 1)
    if field.compute()[0] != NO_ALARM:
        return None
    atoms = field.atoms
    return [field.backend.to_host(each) for each in (atoms.energies, atoms.forces, atoms.virials)]


def _seconds(field: ForceField) -> float:
    backend: Any = field.backend
    assign(backend, field.whole_virial, 0)
    evaluate, shortest = backend.chain(field.launches, field.variant.graph), inf
    evaluate(2)  # The second makes the graph.
    for _ in range(_ROUNDS):
        backend.gpu.wait()
        began = perf_counter()
        evaluate(_EVALUATIONS)
        backend.gpu.wait()
        shortest = min(shortest, perf_counter() - began)
    return shortest / _EVALUATIONS
