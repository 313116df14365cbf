"""Run kernels on the host's cores."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mdflow.core.cores import allowed_threads
from mdflow.engine.backend import Launch
from mdflow.engine.cpu.loops import SCRATCH_SPACING, Items, item_loop, pass_call, tile_loop
from mdflow.engine.cpu.native import Arguments, Call
from mdflow.engine.cpu.team import Program, Task
from mdflow.engine.variant import STREAMS, TILES, Variant
from mdflow.jit.lanes import vector_width

_ALIGNMENT = 64


class _Grain(NamedTuple):
    worth_a_thread: int
    """Items that repay one more thread."""
    chunk: int
    """Items that a thread claims at once."""


_LIGHT, _HEAVY = _Grain(128, 64), _Grain(4, 2)
_TILES = _Grain(8, 1)
"""Each thread also costs a copy of the force sums, which every step must read."""


class CpuBackend:
    name = "cpu"
    xp: Any = np
    families: tuple[str, ...] = (STREAMS, TILES)
    memory_bytes = float("inf")

    def __init__(self, threads: int | None = None, reason: str = "as asked") -> None:
        self.threads = self.total_copies = threads or allowed_threads()
        self.lanes = vector_width()
        plural = "s" if self.threads > 1 else ""
        self.description = f"Using the CPU with {self.threads} thread{plural}, {reason}"
        self._pool = ThreadPoolExecutor(max(1, self.threads - 1))

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        size = prod(shape) * np.dtype(dtype).itemsize
        room = np.zeros(size + _ALIGNMENT, np.uint8)
        return room[-room.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)

    def to_host(self, array: Any) -> np.ndarray:
        return np.array(array)

    def force_copies(self, tiles: int) -> int:
        return self._threads_for(tiles, _TILES)

    def scratch_tiles(self, tiles: int) -> int:
        return SCRATCH_SPACING * self.force_copies(tiles)

    def _threads_for(self, items: int, grain: _Grain) -> int:
        return min(self.threads, -(-items // grain.worth_a_thread))

    def fuse(self, first: Any, second: Any) -> Any:
        # Each takes a whole chunk in turn, since a core overlaps the items of a short loop better.
        return first, second

    def bind(
        self, kernel: Any, replicas: int, items: int, *arrays: Any, heavy: bool = False
    ) -> Launch:
        arguments = Arguments(Items(items, arrays))
        kernels = kernel if isinstance(kernel, tuple) else (kernel,)
        calls = [Call(item_loop(each), arguments) for each in kernels]
        return self._program(calls, replicas * items, _HEAVY if heavy else _LIGHT)

    def bind_totalling(
        self, kernel: Any, then: Any, replicas: int, items: int, *arrays: Any
    ) -> Launch:
        each_item = self.bind(kernel, replicas, items, *arrays)
        return self.chain([each_item, self.bind(then, replicas, 1, *arrays)])

    def bind_tiles(self, kernel: Any, tiles: int, *arrays: Any) -> Launch:
        call = Call(tile_loop(kernel), Arguments(Items(tiles, arrays)))
        return self._program([call], tiles, _HEAVY)

    def _program(self, calls: list[Call], items: int, grain: _Grain) -> Program:
        threads = max(1, self._threads_for(items, grain))
        return Program([Task(tuple(calls), items, grain.chunk, threads)], self._pool)

    def bind_passes(
        self, passes: Sequence[tuple[Any, int]], tiles: int, block: int, arrays: Any
    ) -> list[Launch]:
        arguments = Arguments(arrays)
        # One tile at a time goes through every pass, while it is in cache.
        calls = [Call(pass_call(each), arguments) for each, _ in passes]
        return [self._program(calls, tiles, _TILES._replace(chunk=1))]

    def chain(self, launches: Sequence[Any], as_graph: bool = True) -> Program:
        return Program([task for program in launches for task in program.tasks], self._pool)

    def default_variant(self, field: Any) -> Variant:
        family = next(name for name in self.families if name in field.potential.families)
        return Variant(threads_per_atom=1, block=0, family=family)

    def choose_variant(
        self, field: Any, family: str | None, saved: Sequence[int], atom_steps: float
    ) -> Variant:
        variant = self.default_variant(field)
        return variant._replace(family=family or variant.family)
