"""Run kernels on a GPU."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mdflow.engine.backend import Launch
from mdflow.engine.cuda import tuner
from mdflow.engine.cuda.gpu import Gpu, Kernel, LaunchGraph
from mdflow.engine.cuda.threads import (
    in_turn,
    item_thread,
    lane_by_lane,
    pass_thread,
    totalling_thread,
    warp_thread,
)
from mdflow.engine.cuda.variants import DEFAULTS
from mdflow.engine.variant import Variant
from mdflow.jit.lanes import WARP

_ITEM_BLOCK = 128
WAVE_TILES = 2048
"""Tiles in flight at once: enough to fill a large GPU, and few enough for their scratch to fit."""


class CudaBackend:
    name = "cuda"
    families = tuple(variant.family for variant in DEFAULTS)
    lanes, total_copies = WARP, 1

    def __init__(self, gpu: Gpu, reason: str = "as asked", variant: Variant | None = None) -> None:
        """A variant that is given here is used for every run, with no tuning."""
        self._pinned = variant
        self.gpu, self.xp, self.memory_bytes = gpu, gpu.xp, gpu.memory_bytes
        self.description = f"Using the GPU ({gpu.name}), {reason}"

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return self.xp.zeros(shape, dtype)

    def to_host(self, array: Any) -> np.ndarray:
        return self.gpu.to_host(array)

    def force_copies(self, tiles: int) -> int:
        return 1

    def scratch_tiles(self, tiles: int) -> int:
        return min(tiles, WAVE_TILES)

    def _bind(
        self, function: Any, threads: int, copies: int, block: int, *arguments: Any
    ) -> Kernel:
        return self.gpu.bind(function, (-(-threads // block), copies), block, *arguments)

    def fuse(self, first: Any, second: Any) -> Any:
        return in_turn(first, second)

    def bind(
        self, kernel: Any, replicas: int, items: int, *arrays: Any, heavy: bool = False
    ) -> Launch:
        return self._bind(item_thread(kernel), items, replicas, _ITEM_BLOCK, items, arrays)

    def bind_totalling(
        self, kernel: Any, then: Any, replicas: int, items: int, *arrays: Any
    ) -> Launch:
        thread, arrived = totalling_thread(kernel, then), self.zeros((1,), np.int32)
        return self._bind(thread, items, replicas, _ITEM_BLOCK, arrived, arrays)

    def bind_tiles(self, kernel: Any, tiles: int, *arrays: Any) -> Launch:
        return self.bind(lane_by_lane(kernel), 1, tiles * WARP, *arrays)

    def bind_passes(
        self, passes: Sequence[tuple[Any, int]], tiles: int, block: int, arrays: Any
    ) -> list[Launch]:
        waves = [(first, min(WAVE_TILES, tiles - first)) for first in range(0, tiles, WAVE_TILES)]
        return [
            self._bind(pass_thread(each), count * WARP, parts, block, first, count, arrays)
            for first, count in waves
            for each, parts in passes
        ]

    def bind_warps(
        self, kernel: Any, replicas: int, threads: int, block: int, arrays: Any
    ) -> Kernel:
        """A kernel of (replica, thread, arrays) whose threads cooperate, in whole blocks."""
        assert threads % block == 0
        return self._bind(warp_thread(kernel), threads, replicas, block, arrays)

    def chain(self, launches: Sequence[Launch], as_graph: bool = True) -> Callable[[int], None]:
        return LaunchGraph(self.gpu, launches, as_graph)

    def default_variant(self, field: Any) -> Variant:
        fitting = (each for each in DEFAULTS if each.family in field.potential.families)
        return self._pinned or next(fitting)

    def choose_variant(
        self, field: Any, family: str | None, saved: Sequence[int], atom_steps: float
    ) -> Variant:
        if self._pinned:
            return self._pinned
        if family is None or family not in field.potential.families:
            family = self.default_variant(field).family
        return tuner.known_variant(saved, family) or tuner.best_variant(field, family, atom_steps)
