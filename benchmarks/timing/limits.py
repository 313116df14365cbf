"""The most arithmetic and the most reading that one core can do, as measured."""

import time
from typing import Any

import numpy as np

from mdflow.engine import select_backend
from mdflow.engine.nep.tiles.tile import store_run
from mdflow.jit import device, lanes, traced

_SUMS = 12
"""Independent of one another, so that no unit waits for a result."""


@traced
def _vectors(array: Any) -> Any:
    return lanes.lanes_of(array, None)


@traced
def _first_row(rows: Any) -> Any:
    return rows[0, :_SUMS]


@traced
def _multiply_and_add(sums: Any, rows: Any) -> Any:
    factor = rows[1, 0]
    return sums * factor + factor


@traced
def _add_row(sums: Any, rows: Any, index: Any) -> Any:
    return sums + rows[index, :_SUMS]


@device
def _calculate(replica: int, item: int, worker: int, array: Any, repeats: int) -> None:
    rows = _vectors(array)
    sums = _first_row(rows)
    for _ in range(repeats):
        sums = _multiply_and_add(sums, rows)
    store_run(_vectors(array[0]), 0, sums)


@device
def _read(replica: int, item: int, worker: int, array: Any, repeats: int) -> None:
    rows = _vectors(array)
    sums = _first_row(rows)
    for _ in range(repeats):
        for index in range(len(rows)):
            sums = _add_row(sums, rows, index)
    store_run(_vectors(array[0]), 0, sums)


def _least_seconds(kernel: Any, size: int, repeats: int) -> float:
    backend = select_backend("cpu", 1)
    array = backend.zeros((size // (4 * _SUMS * backend.lanes), _SUMS, backend.lanes), np.float32)
    array[...] = 0  # Pages that were never written would all be one.
    launch, times = backend.bind(kernel, 1, 1, array, repeats), []
    for _ in range(10):
        began = time.perf_counter()
        launch()
        times.append(time.perf_counter() - began)
    return min(times)


def flops_per_second() -> float:
    """In float32, with a fused multiply-add as two."""
    repeats = 10**6
    return 2 * _SUMS * lanes.vector_width() * repeats / _least_seconds(_calculate, 1536, repeats)


def bytes_per_second(kilobytes: int) -> float:
    """Read from an array of this size, which is to be a multiple of three."""
    size = 1024 * kilobytes
    repeats = max(1, 2**27 // size)
    return size * repeats / _least_seconds(_read, size, repeats)
