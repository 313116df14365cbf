"""Read and write GPUMD's `nep.txt`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS, ZBL_RADII_A
from mdflow.core.errors import InputError
from mdflow.core.nep import INVARIANTS, NepModel, Zbl
from mdflow.core.textfile import numbered_words, parse_integer, parse_number, read_text, write_text

MAX_BYTES = 256 * 1024**2
MAX_CUTOFF_A = 20.0
MAX_ORDER = 24
"""Of `n_max` and `basis_size`."""
MAX_L = 8
MAX_NEURONS = 1000
MAX_PARAMETERS = 10_000_000

_REMEDY = "Use the nep.txt as the trainer wrote it"
_Value = TypeVar("_Value", int, float)


class _Lines:
    """The file's lines in order, remembering the last one for error messages."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = read_text(path, MAX_BYTES)
        self.remaining = numbered_words(self.text)
        self.line = 1
        self.unterminated_line = 0 if self.text.endswith("\n") else self.text.count("\n") + 1

    def truncated(self, detail: str) -> InputError:
        return self.error(f"the file is truncated: {detail}", "Copy it again")

    def error(self, problem: str, remedy: str = _REMEDY) -> InputError:
        return InputError(problem, remedy, path=self.path, line=self.line)

    def words(self, wanted: str) -> list[str]:
        try:
            self.line, words = next(self.remaining)
        except StopIteration:
            raise self.truncated(f"it ends before its '{wanted}' line") from None
        if self.line == self.unterminated_line and wanted.lower().startswith(words[0].lower()[:3]):
            raise self.truncated(f"it ends in its '{wanted}' line")
        return words

    def parse(self, parser: Callable[[str], _Value], word: str) -> _Value:
        try:
            return parser(word)
        except ValueError as error:
            raise self.error(str(error)) from None

    def header(
        self, keyword: str, parser: Callable[[str], _Value], counts: set[int]
    ) -> list[_Value]:
        found, *words = self.words(keyword)
        if found.lower() != keyword.lower():
            raise self.error(f"expected '{keyword}' but found {found[:40]!r}")
        if len(words) not in counts:
            allowed = " or ".join(map(str, sorted(counts)))
            raise self.error(f"'{keyword}' takes {allowed} numbers, not {len(words)}")
        return [self.parse(parser, word) for word in words]

    def orders(self, keyword: str) -> list[int]:
        """How many functions a header asks for: its indices run from 0."""
        largest = self.header(keyword, parse_integer, {2})
        if not all(0 <= order <= MAX_ORDER for order in largest):
            raise self.error(f"'{keyword}' must be between 0 and {MAX_ORDER}")
        return [order + 1 for order in largest]

    def parameters(self, sizes: list[int]) -> list[np.ndarray]:
        values: list[float] = []
        total, previous = sum(sizes), ""
        if total > MAX_PARAMETERS:
            raise self.error(f"{total:,} parameters are over the limit of {MAX_PARAMETERS:,}")
        for self.line, words in self.remaining:  # noqa: B020
            if len(words) > 1:
                raise self.error(f"expected one number but found {len(words)} words")
            if len(values) == total:
                raise self.error(f"the header describes {total} parameters, but more follow")
            if self.line == self.unterminated_line and _is_cut_short(words[0], previous):
                raise self.truncated(f"it ends inside parameter {len(values) + 1} of {total}")
            values.append(self.parse(parse_number, words[0]))
            if abs(values[-1]) > 1e30:
                raise self.error(f"{words[0][:40]} is too large for a parameter")
            previous = words[0]
        if len(values) < total:
            raise self.truncated(f"it holds {len(values)} of its {total} parameters")
        return np.split(np.array(values), np.cumsum(sizes)[:-1])


def _is_cut_short(word: str, previous: str) -> bool:
    """Whether the last number was cut: trainers write one fixed format, with an exponent."""
    if re.fullmatch(r"[+-]|[+-]?[0-9.]++[eEdD][+-]?", word):
        return True
    exponent = re.compile(r"\.[0-9]{6,}[eEdD][+-][0-9]{2,}$")
    cut = re.fullmatch(r"[+-]?[0-9](\.[0-9]*([eEdD][+-][0-9])?)?", word)
    return bool(exponent.search(previous) and cut)


def read_nep(path: Path) -> NepModel:
    """A NEP3, NEP4 or NEP5 potential. Raises InputError for anything else."""
    lines = _Lines(path)
    version, has_zbl, elements = _read_title(lines)
    kinds = len(elements)
    zbl = _read_zbl(lines, elements) if has_zbl else None
    cutoffs, neighbour_counts = _read_cutoffs(lines, kinds)
    n_radial, n_angular = lines.orders("n_max")
    k_radial, k_angular = lines.orders("basis_size")
    l_max, invariants = _read_l_max(lines)
    neurons, second_layer = lines.header("ANN", parse_integer, {2})
    if not 1 <= neurons <= MAX_NEURONS or second_layer:
        raise lines.error(f"the network must have one hidden layer of 1 to {MAX_NEURONS} neurons")

    descriptors = n_radial + n_angular * (l_max + len(invariants))
    network_size = (descriptors + 2) * neurons + (version == 5)
    is_flexible = zbl is not None and zbl.outer == 0
    networks, bias, c_radial, c_angular, q_scaler, flexible = lines.parameters(
        [
            network_size * (1 if version == 3 else kinds),
            1,
            n_radial * k_radial * kinds**2,
            n_angular * k_angular * kinds**2,
            descriptors,
            5 * kinds * (kinds + 1) * is_flexible,
        ]
    )
    if is_flexible:
        zbl = Zbl(0.0, 0.0, flexible=flexible.reshape(-1, 10))
        inner, outer = flexible[0::10], flexible[1::10]
        valid = (inner >= 0) & (inner < outer) & (outer <= MAX_CUTOFF_A)
        if not valid.all():
            raise InputError(
                f"flexible ZBL needs 0 ≤ inner < outer ≤ {MAX_CUTOFF_A:g} Å, "
                f"which element pair {valid.argmin() + 1} at the file's end breaks",
                _REMEDY,
                path=path,
            )
    networks = np.broadcast_to(networks.reshape(-1, network_size), (kinds, network_size)).copy()
    w0, b0, w1, own_bias = np.split(networks, neurons * (descriptors + np.arange(3)), axis=1)
    return NepModel(
        version=version,
        elements=elements,
        radial_cutoffs=cutoffs[:, 0],
        angular_cutoffs=cutoffs[:, 1],
        l_max=l_max,
        invariants=invariants,
        w0=w0.reshape(kinds, neurons, descriptors),
        b0=b0,
        w1=w1,
        element_bias=own_bias.sum(axis=1),
        bias=float(bias[0]),
        c_radial=c_radial.reshape(n_radial, k_radial, kinds, kinds),
        c_angular=c_angular.reshape(n_angular, k_angular, kinds, kinds),
        q_scaler=q_scaler,
        zbl=zbl,
        neighbour_counts=neighbour_counts,
    )


def _read_title(lines: _Lines) -> tuple[int, bool, tuple[str, ...]]:
    title, *words = lines.words("nep")
    match = re.fullmatch(r"nep([345])(_zbl)?(_\w{1,30})?", title.lower())
    if not match:
        raise lines.error(f"expected nep3, nep4 or nep5 but found {title[:40]!r}")
    if match[3]:
        raise lines.error(
            f"this is a {match[3][1:]} model, which mdflow does not run",
            "Use a plain potential: nep3, nep4 or nep5, with or without _zbl",
        )
    elements = tuple(word.capitalize() for word in words[1:])
    if not elements or lines.parse(parse_integer, words[0]) != len(elements):
        raise lines.error("expected the number of elements, then that many symbols")
    for index, symbol in enumerate(elements):
        if symbol not in ATOMIC_NUMBERS:
            raise lines.error(f"{symbol[:40]!r} is not an element")
        if symbol in elements[:index]:
            raise lines.error(f"{symbol} is listed twice")
    return int(match[1]), bool(match[2]), elements


def _read_zbl(lines: _Lines, elements: tuple[str, ...]) -> Zbl:
    inner, outer, *factor = lines.header("zbl", parse_number, {2, 3})
    if inner == outer == 0:
        return Zbl(0.0, 0.0)
    if not 0 <= inner < outer <= MAX_CUTOFF_A or (factor and factor[0] <= 0):
        raise lines.error(f"ZBL needs 0 ≤ inner < outer ≤ {MAX_CUTOFF_A:g} Å and a positive factor")
    if factor and max(ATOMIC_NUMBERS[symbol] for symbol in elements) >= len(ZBL_RADII_A):
        raise lines.error("typewise ZBL has no radii for elements beyond Pu")
    return Zbl(inner, outer, factor[0] if factor else None)


def _read_cutoffs(lines: _Lines, kinds: int) -> tuple[np.ndarray, tuple[int, int] | None]:
    values = lines.header("cutoff", parse_number, {2, 4, 2 * kinds + 2})
    radii, counts = (values, None) if len(values) == 2 else (values[:-2], values[-2:])
    if not all(0 < radius <= MAX_CUTOFF_A for radius in radii):
        raise lines.error(f"cutoffs must be above 0 and at most {MAX_CUTOFF_A:g} Å")
    if counts and not all(count >= 0 and count.is_integer() for count in counts):
        raise lines.error("the line must end in two whole numbers, the neighbour counts")
    cutoffs = np.broadcast_to(np.reshape(radii, (-1, 2)), (kinds, 2)).copy()
    if (cutoffs[:, 1] > cutoffs[:, 0]).any():
        raise lines.error("an angular cutoff is above its radial cutoff, which comes first")
    return cutoffs, (int(counts[0]), int(counts[1])) if counts else None


def _read_l_max(lines: _Lines) -> tuple[int, tuple[tuple[int, ...], ...]]:
    l_max, *flags = lines.header("l_max", parse_integer, set(range(1, 2 + len(INVARIANTS))))
    invariants = tuple(degrees for degrees, on in zip(INVARIANTS, flags, strict=False) if on)
    needed = max((max(degrees) for degrees in invariants), default=0)
    if not needed <= l_max <= MAX_L:
        raise lines.error(f"with these invariants l_max must be between {needed} and {MAX_L}")
    return l_max, invariants


def write_nep(path: Path, model: NepModel) -> None:
    """Write the model in its own version, with every digit that it holds."""
    kinds, neurons, _ = model.w0.shape
    networks = np.hstack([model.w0.reshape(kinds, -1), model.b0, model.w1])
    if model.version < 5 and model.element_bias.any():
        raise ValueError("only NEP5 has a bias for each element")
    if model.version == 5:
        networks = np.column_stack([networks, model.element_bias])
    elif model.version == 3:
        if (networks != networks[0]).any():
            raise ValueError("NEP3 has one network for all elements")
        networks = networks[:1]
    blocks = [networks, np.array(model.bias), model.c_radial, model.c_angular, model.q_scaler]
    if model.zbl and model.zbl.flexible is not None:
        blocks.append(model.zbl.flexible)
    values = (
        np.format_float_scientific(value, min_digits=7) for block in blocks for value in block.flat
    )
    write_text(path, "\n".join([*_header_lines(model, neurons), *values, ""]))


def _header_lines(model: NepModel, neurons: int) -> list[str]:
    cutoffs = np.column_stack([model.radial_cutoffs, model.angular_cutoffs])
    if (cutoffs == cutoffs[0]).all():
        cutoffs = cutoffs[:1]
    elif model.neighbour_counts is None:
        raise ValueError("cutoffs for each element need neighbour counts after them")
    flags = [int(degrees in model.invariants) for degrees in INVARIANTS]
    flags[0] *= 2  # Old GPUMD wants 2 here, and new GPUMD takes anything but 0.
    while len(flags) > 2 and not flags[-1]:
        flags.pop()
    zbl = model.zbl
    rows: list[list[object]] = [
        [f"nep{model.version}{'_zbl' if zbl else ''}", len(model.elements), *model.elements],
        ["zbl", zbl.inner, zbl.outer, *filter(None, [zbl.typewise_factor])] if zbl else [],
        ["cutoff", *cutoffs.flat, *(model.neighbour_counts or ())],
        ["n_max", model.c_radial.shape[0] - 1, model.c_angular.shape[0] - 1],
        ["basis_size", model.c_radial.shape[1] - 1, model.c_angular.shape[1] - 1],
        ["l_max", model.l_max, *flags],
        ["ANN", neurons, 0],
    ]
    return [" ".join(str(word).removesuffix(".0") for word in row) for row in rows if row]
