"""What every warp kernel does first and last: find its atom, and guard its sums."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mdflow.engine.kernels.arrays import ALARM_KINDS, FORCE_LIMIT, FORCE_OVERFLOW, NO_ALARM
from mdflow.engine.kernels.geometry import separation
from mdflow.jit import quads, traced, warp
from mdflow.jit.device import named_apart
from mdflow.jit.flow import when
from mdflow.jit.lanes import WARP
from mdflow.jit.quads import QUAD, reinterpret
from mdflow.jit.values import INT32, INT64, Value, convert


class Atom:
    """A thread's view of the atom that it shares with `threads` − 1 others."""

    def __init__(self, replica: Value, thread: Value, threads: int, at: Any) -> None:
        self.replica, self.lane, self._threads, self._at = replica, thread & WARP - 1, threads, at
        self.slot = replica * convert(at.slots, INT32) + thread // threads
        self.row = self.slot * convert(at.images, INT32)
        self.kind = self.fetch(self.row)[3]

    def fetch(self, row: Value) -> Any:
        """A row's position and kind."""
        return quads.read(quads.with_sizes(self._at.positions, QUAD).at(row), QUAD)

    def measurer(self) -> Callable[[Any], Any]:
        """A function from a position in fixed point to the vector to it, in Å.

        It holds twelve registers for as long as it is used.
        """
        here, rows = self.fetch(self.row)[:3], quads.with_sizes(self._at.metric, 3, QUAD)
        metric = np.array([quads.read(rows.at(self.replica, axis), 3) for axis in range(3)])
        return lambda there: separation([reinterpret(x, INT32) for x in there[:3]] - here, metric)

    def raise_alarm_unless(self, is_sound: Value) -> None:
        with when(~is_sound):
            self._at.alarm[0] = FORCE_OVERFLOW + ALARM_KINDS * convert(self.row, INT64)

    def check_load(self, load: Value) -> None:
        """`load` is the sum of the squares of a thread's counts. A NaN raises the alarm too."""
        (total,) = warp.sum_shares([load], self.lane, self._threads)
        self.raise_alarm_unless(total < FORCE_LIMIT**2)


def kernel(threads: int, registers: int = 255) -> Callable[[Callable[[Atom, Any], None]], Any]:
    """Make a kernel of a function of (atom, arrays), which so many threads run for each slot.

    With no more than `registers`, enough warps run at once to hide one another's loads.
    """

    def wrap(body: Callable[[Atom, Any], None]) -> Any:
        named_apart(body)

        def run(replica: Value, thread: Value, at: Any) -> None:
            # By a vote, since another warp may raise the alarm just as this one reads it.
            with when(warp.count_bits(warp.ballot(at.alarm[0] > NO_ALARM)) < 1):
                body(Atom(replica, thread, threads, at), at)

        run.__name__ = body.__name__
        compiled = traced(run)
        compiled.registers = registers
        return compiled

    return wrap
