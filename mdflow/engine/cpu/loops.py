"""Wrap kernels in the loops that CPU threads run."""

from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir

from mdflow.engine.cpu.cache import KernelCache
from mdflow.engine.jit import device, lanes, traced
from mdflow.engine.jit.device import OPTIONS, named_apart
from mdflow.engine.jit.values import INT32, builder
from mdflow.engine.kernels.arrays import CALM, Box, Lists, Rows, Scratch, Shape, Sums, Weights
from mdflow.engine.kernels.passes import force_passes
from mdflow.engine.kernels.tiles import open_scratch, open_tile


@traced
def _claim(claimed: Any, count: Any) -> Any:
    return lanes.fetch_and_add(claimed.at(0), count)


@traced
def _align_stack() -> None:
    """LLVM spills vectors to wherever the stack happens to be, unless a variable needs more."""
    emit = builder()
    with emit.goto_entry_block():
        slot = emit.alloca(INT32)
        slot.align = 64
    keep = ir.FunctionType(ir.VoidType(), [slot.type])
    emit.asm(keep, "", "r", [slot], side_effect=True)


@cache
def item_loop(kernel: Any) -> Any:
    """A compiled function in which a thread claims items, a chunk at a time, until none is left."""

    def run(worker: int, claimed: Any, chunk: int, replicas: int, items: int, arrays: Any) -> None:
        _align_stack()
        while True:
            first = _claim(claimed, chunk)
            if first >= replicas * items:
                return
            replica, item = divmod(first, items)
            for _ in range(min(chunk, replicas * items - first)):
                kernel(replica, item, worker, *arrays)
                replica, item = (replica, item + 1) if item + 1 < items else (replica + 1, 0)

    loop = numba.njit(nogil=True, **OPTIONS)(named_apart(run))
    loop._cache = KernelCache(run.__qualname__)
    return loop


@cache
def tile_kernel(shape: Shape) -> Any:
    """A kernel whose item is a tile, which it takes through every pass."""
    pairs, basis, contract, close, expand, moments, forward, backward, weigh, angular, radial = (
        force_passes(shape)
    )

    @device
    def evaluate_tile(
        replica: int,
        item: int,
        worker: int,
        nep: Weights,
        box: Box,
        rows: Rows,
        lists: Lists,
        sums: Sums,
        scratch: Scratch,
    ) -> None:
        index = replica * (len(lists.tile_kind) // len(box.cell)) + item
        if box.alarm[0] == CALM and lists.tile_kind[index] >= 0:
            tile = open_tile(replica, index, None, worker, box, rows, lists, sums)
            whole = (np.int64(0), np.int64(1), nep, tile, open_scratch(scratch, worker, None))
            pairs(*whole)
            basis(*whole)
            contract(*whole)
            close(*whole)
            expand(*whole)
            moments(*whole)
            forward(*whole)
            backward(*whole)
            weigh(*whole)
            angular(*whole)
            radial(*whole)

    return evaluate_tile
