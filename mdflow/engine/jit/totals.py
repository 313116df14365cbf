"""Add to integer totals that many threads share, for traced functions."""

from collections.abc import Sequence

from mdflow.engine.jit import lanes, warp
from mdflow.engine.jit.flow import when
from mdflow.engine.jit.lanes import WARP
from mdflow.engine.jit.memory import Memory
from mdflow.engine.jit.values import INT32, Value, call, current


def add_to_totals(totals: Memory, first: int, counts: Sequence[Value]) -> None:
    """Add at most WARP counts to the totals from `first` on. A whole warp must call this.

    A warp first sums its own counts, which is exact, and then makes one atomic for each total.
    """
    if not current.get().on_gpu:
        for place, count in enumerate(counts, start=first):
            lanes.add_to(totals.at(place), count)
        return
    lane = call("llvm.nvvm.read.ptx.sreg.laneid", INT32)
    shares = 1 << (len(counts) - 1).bit_length()
    padded = [*counts, *lanes.zeros_like(counts[0], shares - len(counts))]
    (own,), alike = warp.sum_shares(padded, lane, WARP), WARP // shares
    with when(((lane & alike - 1) < 1) & (lane < alike * len(counts))):
        lanes.add_to(totals.at(first + lane // alike), own)
