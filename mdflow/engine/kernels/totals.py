"""Sums over a replica's atoms. They are kept as integers, so they do not depend on the order."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mdflow.engine.kernels.dynamics import TOTAL_SCALE, Control
from mdflow.jit import device, traced
from mdflow.jit.reduction import add_to_totals
from mdflow.jit.values import FLOAT64, INT64, convert


class Totalling(NamedTuple):
    add: Any
    """(replica, atom, worker, md, has_share). On a GPU, every lane of the warp must call it."""
    gather: Any
    """(control, replica): move the totals to `control.gathered`, and clear them."""


def totalling(first: int, end: int, share_of: Callable[[Any, Any, Any], Any]) -> Totalling:
    """For this range of a replica's totals. `share_of` gives them for (replica, atom, md)."""

    @traced
    def add(replica: Any, atom: Any, worker: Any, md: Any, has_share: Any) -> None:
        def counts() -> Any:
            return [convert(value * TOTAL_SCALE, INT64) for value in share_of(replica, atom, md)]

        add_to_totals(md.control.totals[worker, replica], range(first, end), has_share, counts)

    @traced
    def no_counts() -> Any:
        return [convert(0, INT64)] * (end - first)

    @traced
    def with_copy(counts: Any, control: Any, copy: Any, replica: Any) -> Any:
        return counts + control.totals[copy, replica, first:end]

    @traced
    def keep(control: Any, replica: Any, counts: Any) -> None:
        totals = [convert(count, FLOAT64) / TOTAL_SCALE for count in counts]
        control.gathered[replica, first:end] = totals

    @traced
    def clear(control: Any, copy: Any, replica: Any) -> None:
        control.totals[copy, replica, first:end] = 0

    @device
    def gather(control: Control, replica: int) -> None:
        counts = no_counts()
        for copy in range(len(control.totals)):
            counts = with_copy(counts, control, copy, replica)
        keep(control, replica, counts)
        for copy in range(len(control.totals)):
            clear(control, copy, replica)

    return Totalling(add, gather)
