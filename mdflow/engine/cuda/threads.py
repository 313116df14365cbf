"""Wrap kernels and force passes in the functions that GPU threads run."""

from functools import cache
from typing import Any

import numpy as np

from mdflow.engine.cuda.toolkit import cuda
from mdflow.jit import device
from mdflow.jit.device import named_apart
from mdflow.jit.lanes import WARP

_ALL_LANES = 0xFFFFFFFF


@cache
def item_thread(kernel: Any) -> Any:
    """One thread an item; the grid's y is the replica."""

    def run_item(items: int, arrays: Any) -> None:
        item = np.int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
        if item < items:
            kernel(np.int64(cuda.blockIdx.y), item, 0, *arrays)

    return named_apart(run_item)


@cache
def totalling_thread(kernel: Any, then: Any) -> Any:
    """Likewise, but with every thread of the grid. The last warp to end runs `then`.

    That saves a launch. It does so for every replica, and no sooner, since any may raise the alarm.
    """

    def run_totalling(arrived: Any, arrays: Any) -> None:
        item = np.int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
        kernel(np.int64(cuda.blockIdx.y), item, 0, *arrays)
        lane, earlier = item & (WARP - 1), np.int32(0)
        cuda.threadfence()
        cuda.syncwarp(_ALL_LANES)
        if lane == 0:
            earlier = np.int32(cuda.atomic.add(arrived, 0, 1))
        warps = cuda.gridDim.x * cuda.gridDim.y * (cuda.blockDim.x // WARP)
        if cuda.any_sync(_ALL_LANES, lane == 0 and earlier == warps - 1):
            cuda.threadfence()
            cuda.syncwarp(_ALL_LANES)
            if lane == 0:
                arrived[0] = 0
            for replica in range(lane, cuda.gridDim.y, WARP):
                then(replica, 0, 0, *arrays)

    return named_apart(run_totalling)


@cache
def in_turn(first: Any, second: Any) -> Any:
    def both(replica: int, item: int, worker: int, a: Any, b: Any, c: Any) -> None:
        first(replica, item, worker, a, b, c)
        second(replica, item, worker, a, b, c)

    both.__name__ = f"{first.__name__}_and_{second.__name__}"
    return device(both)


@cache
def lane_by_lane(kernel: Any) -> Any:
    """Turn a kernel of (tile, lane, three arrays) into one of items."""

    def one_lane(replica: int, item: int, worker: int, a: Any, b: Any, c: Any) -> None:
        kernel(item // WARP, item % WARP, a, b, c)

    one_lane.__name__ = kernel.__name__
    return device(one_lane)


@cache
def pass_thread(force_pass: Any) -> Any:
    """One warp a tile, among `tiles` from `first`; the grid's y shares out each atom's work."""

    def run_pass(first: int, tiles: int, arrays: Any) -> None:
        thread = np.int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
        warp, lane = thread >> 5, thread & (WARP - 1)
        if warp < tiles:
            part, parts = np.int64(cuda.blockIdx.y), np.int64(cuda.gridDim.y)
            force_pass(first + warp, lane, 0, warp, part, parts, arrays)

    return named_apart(run_pass)


@cache
def warp_thread(kernel: Any) -> Any:
    """The grid's y is the replica."""

    def run_warp(arrays: Any) -> None:
        thread = np.int32(cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x)
        kernel(np.int32(cuda.blockIdx.y), thread, arrays)

    run_warp.registers = kernel.registers  # type: ignore[attr-defined]
    return named_apart(run_warp)
