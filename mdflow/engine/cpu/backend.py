"""Run kernels on the host's cores."""

import os
from concurrent.futures import ThreadPoolExecutor
from math import prod
from typing import Any, NamedTuple

import numba
import numpy as np

from mdflow.engine.backend import Launch
from mdflow.engine.cpu.loops import item_loop, tile_kernel
from mdflow.engine.jit.lanes import vector_width
from mdflow.engine.kernels.arrays import Box, Lists, Rows, Scratch, Shape, Sums, Weights

_ALIGNMENT = 64


class _Grain(NamedTuple):
    worth_a_thread: int
    """Items that repay waking one more thread."""
    chunk: int
    """Items that a thread claims at once."""


_LIGHT, _HEAVY = _Grain(4096, 512), _Grain(4, 2)
_TILES = _Grain(24, 2)
"""Each thread also costs a copy of the force sums, which every step must read."""


def allowed_cores() -> int:
    """The cores that this process may use, or fewer if the scheduler or the user says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS")]
    return min([cores or 1, *(int(text) for text in limits if text.isdecimal() and int(text))])


class CpuBackend:
    name = "cpu"
    xp: Any = np
    threads_per_atom = 1

    def __init__(self, threads: int | None = None, reason: str = "as asked") -> None:
        self.threads = self.total_copies = threads or allowed_cores()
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

    scratch_tiles = force_copies

    def _threads_for(self, items: int, grain: _Grain) -> int:
        return min(self.threads, -(-items // grain.worth_a_thread))

    def bind(
        self, kernel: Any, replicas: int, items: int, *arrays: Any, heavy: bool = False
    ) -> Launch:
        return self._bind(kernel, replicas, items, arrays, _HEAVY if heavy else _LIGHT)

    def _bind(self, kernel: Any, replicas: int, items: int, arrays: Any, grain: _Grain) -> Launch:
        helpers = range(1, self._threads_for(replicas * items, grain))
        claimed = np.zeros(1, np.int64)
        arguments = (claimed, grain.chunk, replicas, items, arrays)
        loop = item_loop(kernel).compile(tuple(map(numba.typeof, (0, *arguments))))

        def launch() -> None:
            claimed[0] = 0
            running = [self._pool.submit(loop, worker, *arguments) for worker in helpers]
            loop(0, *arguments)
            for future in running:
                # A helper that has not begun has nothing left to do, and after a fork never begins.
                if not future.cancel():
                    future.result()

        return launch

    def bind_forces(
        self,
        shape: Shape,
        weights: Weights,
        box: Box,
        rows: Rows,
        lists: Lists,
        sums: Sums,
        scratch: Scratch,
    ) -> Launch:
        replicas = len(box.cell)
        tiles = len(lists.tile_kind) // replicas
        arrays = (weights, box, rows, lists, sums, scratch)
        return self._bind(tile_kernel(shape), replicas, tiles, arrays, _TILES)
