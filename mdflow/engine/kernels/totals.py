"""Sums over a replica's atoms. They are kept as integers, so they do not depend on the order."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from mdflow.engine.jit import device, traced
from mdflow.engine.jit.totals import add_to_totals
from mdflow.engine.jit.values import FLOAT64, INT64, Value, convert
from mdflow.engine.kernels.state import TOTAL_SCALE, Control


def in_counts(values: Iterable[Any]) -> list[Value]:
    return [convert(value * TOTAL_SCALE, INT64) for value in values]


class Totalling(NamedTuple):
    no_share: Any
    """() → the counts of an atom that takes no part."""
    add: Any
    """(control, worker, replica, counts). On a GPU, every lane of the warp must call it."""
    gather: Any
    """(control, replica): move the totals to `control.gathered`, and clear them."""


def totalling(first: int, end: int) -> Totalling:
    """The functions for this range of a replica's totals."""

    @traced
    def no_share() -> Any:
        return in_counts([0] * (end - first))

    @traced
    def add(control: Any, worker: Any, replica: Any, counts: Any) -> None:
        add_to_totals(control.totals[worker, replica], first, counts)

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
        counts = no_share()
        for copy in range(len(control.totals)):
            counts = with_copy(counts, control, copy, replica)
        keep(control, replica, counts)
        for copy in range(len(control.totals)):
            clear(control, copy, replica)

    return Totalling(no_share, add, gather)
