"""Add to integer totals that many threads share, for traced functions."""

from collections.abc import Callable, Sequence

from mdflow.jit import lanes, warp
from mdflow.jit.flow import Carried, when
from mdflow.jit.lanes import WARP
from mdflow.jit.memory import Memory
from mdflow.jit.values import INT32, INT64, Value, call, current


def add_to_totals(
    totals: Memory, places: range, has_share: Value, share: Callable[[], Sequence[Value]]
) -> None:
    """Add this thread's int64 counts, if it has any, to at most WARP totals.

    A whole warp must call this. It sums its own counts first, which is exact, and then makes one
    atomic for each total.
    """
    if not current.get().on_gpu:
        with when(has_share):
            for place, count in zip(places, share(), strict=True):
                lanes.add_to(totals.at(place), count)
        return
    carried = Carried.zeros(len(places), INT64)
    with when(has_share):
        carried.set(share())
    counts = carried.get()
    lane = call("llvm.nvvm.read.ptx.sreg.laneid", INT32)
    shares = 1 << (len(counts) - 1).bit_length()
    padded = [*counts, *lanes.zeros_like(counts[0], shares - len(counts))]
    (own,), alike = warp.sum_shares(padded, lane, WARP), WARP // shares
    with when(((lane & alike - 1) < 1) & (lane < alike * len(counts))):
        lanes.add_to(totals.at(places.start + lane // alike), own)
