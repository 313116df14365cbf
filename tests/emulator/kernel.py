"""A kernel that is loaded on the emulated card: launch it, and say what it did."""

import inspect
from dataclasses import dataclass
from functools import cache

import numba
import numpy as np

from emulator.faults import fault_of
from emulator.interpreter import run_grid
from emulator.program import Program
from emulator.regions import ADDRESSES, LOCAL, SHARED
from emulator.state import COUNTERS, LAUNCH, WARP, WARP_STATE
from mdflow.jit.stored import words_in

_LAUNCH = np.zeros(1, LAUNCH)
"""One for all cards, because the stamps in the shadows must come from one clock."""
_TALLY = _LAUNCH.view(np.int64)[LAUNCH.fields[COUNTERS[0]][1] // 8 :][: len(COUNTERS)]
_ADDRESS_WORD = 4
_program = cache(Program)


@dataclass(frozen=True)
class Counts:
    """Instructions and accesses are counted once for a warp, but atomics for each thread."""

    launches: int = 0
    warp_instructions: int = 0
    global_loads: int = 0
    global_stores: int = 0
    global_atomics: int = 0
    load_sectors: int = 0
    store_sectors: int = 0
    atomic_sectors: int = 0
    local_accesses: int = 0
    shared_accesses: int = 0
    shared_wavefronts: int = 0
    bank_conflicts: int = 0
    """Wavefronts beyond those that accesses of that width need at best."""

    @property
    def sectors(self):
        """Of 32 bytes, summed over the accesses to global memory, as if there were no cache."""
        return self.load_sectors + self.store_sectors + self.atomic_sectors

    def __add__(self, other):
        return Counts(*map(sum, zip(vars(self).values(), vars(other).values(), strict=True)))


def _wrapped(thread_function):
    """The kernel or pass that a thread function was made for, or else itself."""
    cells = [cell.cell_contents for cell in thread_function.__closure__ or ()]
    return cells[0] if cells and hasattr(cells[0], "__wrapped__") else thread_function


def kernel_name(thread_function):
    return _wrapped(thread_function).__name__


def _alarm_words(names, types, inner_names=(), first=0):
    """Which parameters hold the address of something called `alarm`."""
    for name, kind in zip(names, types, strict=False):
        if isinstance(kind, numba.types.BaseTuple):
            # A plain tuple is spread over the last arguments of the kernel within.
            unnamed = [*[""] * len(kind), *inner_names][-len(kind) :]
            yield from _alarm_words(getattr(kind, "fields", unnamed), kind, first=first)
        elif name == "alarm":
            yield first + (_ADDRESS_WORD if isinstance(kind, numba.types.Array) else 0)
        first += words_in(kind)


class EmulatedKernel:
    def __init__(self, function, types, compiled):
        self.function, self.types, self.compiled = function, types, compiled
        self.parameters, self.latest = compiled.parameters, Counts()
        """`latest` has the counts of its last launch."""
        if isinstance(function, str):
            self.name, self._alarms = compiled.entry, []
        else:
            self.name = kernel_name(function)
            outer, inner = (inspect.signature(f).parameters for f in (function, _wrapped(function)))
            self._alarms = list(_alarm_words(outer, types, inner))
        self._blocks = {}

    def _block_of(self, program, threads):
        if threads not in self._blocks:
            warps = np.zeros(-(-threads // WARP), WARP_STATE)
            memories = program.memory("shared", 1), program.memory("local", threads)
            self._blocks[threads] = warps, program.registers(len(warps)), *memories
        return self._blocks[threads]

    def run(self, grid, threads, words, is_reversed):
        program, launch = _program(self.name, self.compiled.ptx), _LAUNCH[0]
        warps, registers, shared, local = self._block_of(program, threads)
        ADDRESSES.table[SHARED], ADDRESSES.table[LOCAL] = shared[1], local[1]
        launch["parameters"][: self.parameters] = np.frombuffer(words, np.int64)
        for word in self._alarms:
            ADDRESSES.allow_races(launch["parameters"][word])
        launch["width"], launch["height"] = grid
        launch["threads"], launch["reverse"] = threads, is_reversed
        launch["fault"] = launch["votes"] = _TALLY[:] = 0
        history = np.zeros((grid[0] * grid[1], threads + 1), np.int64)
        run_grid(_LAUNCH, warps, program.code, program.outputs, registers, ADDRESSES.table, history)
        if launch["fault"]:
            raise fault_of(self.name, program.texts, launch)
        self.latest = Counts(1, **dict(zip(COUNTERS, _TALLY.tolist(), strict=True)))
        return self.latest
