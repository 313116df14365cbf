"""A warning that knows how far its cause may move κ, and the order that this gives warnings."""

from collections.abc import Iterable
from typing import Self

WHOLLY = 1.0
"""The shift of a κ that means nothing."""
NOT_AT_ALL = 0.0
"""Of a warning about something beside κ, such as its spectrum."""
UNKNOWN_SHIFT = 0.1
"""Of plain text. It stands above a slight fault, and below one that is known to be grave."""


class Doubt(str):
    """A warning's sentence, with a rough `shift`: the share of κ by which κ may be wrong.

    The shift only ranks warnings. It is never shown or stored, and plain text is a warning too.
    """

    shift: float

    def __new__(cls, sentence: str, shift: float = UNKNOWN_SHIFT) -> Self:
        doubt = super().__new__(cls, sentence)
        # NaN counts as the worst.
        doubt.shift = abs(shift) if abs(shift) < WHOLLY else WHOLLY
        return doubt


def shift_of(warning: str) -> float:
    return warning.shift if isinstance(warning, Doubt) else UNKNOWN_SHIFT


def ranked(warnings: Iterable[str]) -> tuple[str, ...]:
    """Each sentence once, at its largest shift, the largest first. Equals keep their order."""
    return tuple(dict.fromkeys(sorted(warnings, key=shift_of, reverse=True)))
