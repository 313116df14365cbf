"""Numbers and lists as a reader wants them."""

import math
from collections.abc import Iterable, Sequence

from mdflow.stats.estimate import Estimate

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def exists(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def number(value: float | None, digits: int = 4) -> str:
    """With at most this many significant digits, but whole numbers under a million in full."""
    if value is None or not math.isfinite(value):
        return "–"
    if 10**digits <= abs(value) + 0.5 < 1e6:
        return _signed(f"{value:.0f}")
    if value == 0 or 1e-3 <= abs(value) < 10**digits - 0.5:
        return _signed(f"{value:.{digits}g}")
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return _signed(f"{float(mantissa):g}") + _power(int(exponent))


def with_error(value: float | None, error: float | None) -> str:
    """A value ± its error, both rounded to the error's second digit."""
    if value is None or error is None or not math.isfinite(value + error) or error <= 0:
        return number(value)
    last = _second_digit(error)
    first = math.floor(math.log10(max(abs(value), error)))
    if first - last > 9:
        return number(value, 8)
    if not -4 < first < 7:
        return f"({with_error(value / 10.0**first, error / 10.0**first)}){_power(first)}"
    value, error, decimals = round(value, -last), round(error, -last), max(0, -last)
    return f"{_signed(f'{value:.{decimals}f}')} ± {error:.{decimals}f}"


def plus_minus(value: Estimate) -> str:
    return with_error(value.mean, value.error)


def interval(value: Estimate | None) -> str:
    """The 95% interval, to as many digits as the value."""
    if value is None or not exists(value.low + value.high):
        return "–"
    if not (0 < value.error < math.inf and 1e-3 < max(abs(value.mean), value.error) < 1e7):
        return f"{number(value.low)} to {number(value.high)}"
    decimals = min(9, max(0, -_second_digit(value.error)))
    return " to ".join(_signed(f"{end:.{decimals}f}") for end in (value.low, value.high))


def _second_digit(error: float) -> int:
    """The power of ten of the error's second digit, once it is rounded."""
    return int(f"{error:.1e}".split("e")[1]) - 1


def _signed(text: str) -> str:
    return text.lstrip("-") if float(text) == 0 else text.replace("-", "−")


def _power(exponent: int) -> str:
    return f"×10{str(exponent).translate(_SUPERSCRIPTS)}"


def duration(time_ps: float) -> str:
    return f"{number(time_ps / 1000)} ns" if time_ps >= 1000 else f"{number(time_ps)} ps"


def count(how_many: int, noun: str) -> str:
    return f"{how_many} {noun}{'' if how_many == 1 else 's'}"


def listed(items: Iterable[str], most: int = 8, between: str = ", ", last: str = "and") -> str:
    """Each distinct item once, as in "a, b and c"."""
    distinct = list(dict.fromkeys(items))
    if len(distinct) > most:
        distinct[most - 1 :] = [f"{len(distinct) - most + 1} more"]
    return f" {last} ".join(filter(None, [between.join(distinct[:-1]), *distinct[-1:]]))


def span(values: Iterable[float], unit: str = "", last: str = "and") -> str:
    """A few values in full, or the range of many."""
    texts = list(dict.fromkeys(number(value) for value in sorted(values)))
    text = listed(texts, last=last) if len(texts) <= 4 else f"{texts[0]} to {texts[-1]}"
    return f"{text} {unit}".strip()


def printable(text: str) -> str:
    """On one line, without what would move a terminal's cursor or cannot be encoded."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def align(lines: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
