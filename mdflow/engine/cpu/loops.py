"""Wrap kernels in the loops that CPU threads run."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mdflow.engine.cpu.native import prepare
from mdflow.jit import device

SCRATCH_SPACING = 2
"""Threads use every other tile of the scratch, so that they share no cache line."""


class Items(NamedTuple):
    per_replica: int
    arrays: tuple[Any, ...]


def _named_after(kernel: Any, loop: Any) -> Any:
    loop.__name__ = kernel.__name__
    return device(loop)


@cache
def item_loop(kernel: Any) -> Any:
    """Runs a kernel of (replica, item, worker, arrays...) on consecutive items."""

    def run_items(items: Items, worker: int, first: int, count: int) -> None:
        prepare(items)
        replica, item = first // items.per_replica, first % items.per_replica
        for _ in range(count):
            kernel(replica, item, worker, *items.arrays)
            item += 1
            if item == items.per_replica:
                replica, item = replica + 1, 0

    return _named_after(kernel, run_items)


@cache
def tile_loop(kernel: Any) -> Any:
    """Runs a kernel of (tile, lane, arrays...) on consecutive tiles, with all lanes at once."""

    def run_tiles(items: Items, worker: int, first: int, count: int) -> None:
        prepare(items)
        for tile in range(first, first + count):
            kernel(tile, None, *items.arrays)

    return _named_after(kernel, run_tiles)


@cache
def pass_call(force_pass: Any) -> Any:
    """Runs the whole of a force pass on one tile, in the thread's own scratch."""

    def run_pass(arrays: Any, worker: int, tile: int, count: int) -> None:
        prepare(arrays)
        force_pass(tile, None, worker, SCRATCH_SPACING * worker, np.int64(0), np.int64(1), arrays)

    return _named_after(force_pass, run_pass)
