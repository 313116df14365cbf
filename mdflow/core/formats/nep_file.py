"""Read and write GPUMD's `nep.txt`."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdflow.core import typewise
from mdflow.core.elements import ATOMIC_NUMBERS
from mdflow.core.errors import InputError, located
from mdflow.core.formats.nep_lines import REMEDY, NepLines, NepRecords
from mdflow.core.nep import INVARIANTS, NepModel, Zbl
from mdflow.core.textfile import parse_integer, parse_number, read_text, write_text

MAX_BYTES = 256 * 1024**2
MAX_CUTOFF_A = 20.0
MAX_ORDER = 24
"""Of `n_max` and `basis_size`."""
MAX_L = 8
MAX_NEURONS = 1000

_PLAIN = "Use a plain potential, which gives energies from positions alone"
_UNSTATED_TERMS = 9
"""The size of the basis in NEP3 files of GPUMD 3.1 and 3.2, which have no line for it."""


class AmbiguousNepWarning(UserWarning):
    """Versions of GPUMD would read this file as different potentials."""


def read_nep(path: Path) -> NepModel:
    """A plain potential, in any form that GPUMD has written. Raises InputError for the rest."""
    return read_nep_with_form(path)[0]


def read_nep_with_form(path: Path) -> tuple[NepModel, str]:
    """The model, and the name of the file's form."""
    lines = NepLines(path, read_text(path, MAX_BYTES))
    if is_named := lines.has("format_version"):
        lines = NepRecords(path, lines.text)
    version, has_zbl, elements = _read_title(lines)
    kinds = len(elements)
    if is_named:
        _check_kind(lines)
        version, has_zbl = 4, lines.has("zbl")
    zbl = _read_zbl(lines, elements) if has_zbl else None
    cutoffs, neighbour_counts, factors = _read_cutoffs(lines, elements)
    n_radial, n_angular = _read_orders(lines, "n_max")
    if version == 2:
        k_radial = k_angular = int(kinds > 1)
    elif version == 3 and not lines.has("basis_size") and lines.has("l_max"):
        k_radial = k_angular = _UNSTATED_TERMS
    else:
        k_radial, k_angular = _read_orders(lines, "basis_size")
    l_max, invariants = _read_l_max(lines)
    neurons, *more_layers = lines.header("ANN", parse_integer, {2, 3})
    if not 1 <= neurons <= MAX_NEURONS or any(more_layers):
        raise lines.error(
            f"the network must have one hidden layer of 1 to {MAX_NEURONS} neurons",
            "Use a potential with such a network",
        )
    references = lines.header("energy_reference", lines.parameter, {kinds}) if is_named else [0.0]

    descriptors = n_radial + n_angular * (l_max + len(invariants))
    network_size = (descriptors + 2) * neurons + (version == 5)
    is_flexible = zbl is not None and zbl.outer == 0
    networks, bias, c_radial, c_angular, q_scaler, flexible = lines.parameters(
        [
            network_size * (1 if version <= 3 else kinds),
            1,
            n_radial * k_radial * kinds**2,
            n_angular * k_angular * kinds**2,
            descriptors,
            5 * kinds * (kinds + 1) * is_flexible,
        ]
    )
    if is_flexible:
        zbl = _flexible_zbl(flexible, path)
    elif zbl and factors[2] > 0:
        zbl = typewise.halved_zbl(replace(zbl, typewise_factor=factors[2]), elements)
    radial, angular = cutoffs.T
    if factors[0] > 0:
        radial, angular = typewise.capped_cutoffs(cutoffs[0], factors[:2], elements)
    networks = np.broadcast_to(networks.reshape(-1, network_size), (kinds, network_size)).copy()
    w0, b0, w1, own_bias = np.split(networks, neurons * (descriptors + np.arange(3)), axis=1)

    def coefficients(values: np.ndarray, functions: int) -> np.ndarray:
        if is_named:
            return values.reshape(kinds, kinds, functions, -1).transpose(2, 3, 0, 1).copy()
        if version == 2:  # Function n is basis function n, times a factor for each pair.
            values = values if kinds > 1 else np.ones(functions)
            return values.reshape(-1, 1, kinds, kinds) * np.eye(functions)[..., None, None]
        return values.reshape(functions, -1, kinds, kinds)

    model = NepModel(
        version=5 if any(references) else max(version, 3),
        elements=elements,
        radial_cutoffs=radial,
        angular_cutoffs=angular,
        l_max=l_max,
        invariants=invariants,
        w0=w0.reshape(kinds, neurons, descriptors),
        b0=b0,
        w1=w1,
        element_bias=own_bias.sum(axis=1) - references,
        bias=float(bias[0]),
        c_radial=coefficients(c_radial, n_radial),
        c_angular=coefficients(c_angular, n_angular),
        q_scaler=q_scaler,
        zbl=zbl,
        neighbour_counts=neighbour_counts,
    )
    return model, "format_version 1" if is_named else f"NEP{version}"


def _read_title(lines: NepLines) -> tuple[int, bool, tuple[str, ...]]:
    title, *words = lines.words("nep")
    match = re.fullmatch(r"nep([345])?(_zbl)?(_\w{1,30})?", title.lower())
    if not match:
        raise lines.error(f"expected nep3, nep4 or nep5, or nep alone, but found {title[:40]!r}")
    if match[3]:
        raise lines.error(f"this is a {match[3][1:]} model, which mdflow does not run", _PLAIN)
    if not match[1] and len(words) == 1:
        raise lines.error(
            "this is a NEP1 or NEP2 model of GPUMD 2.7 or before, which names no elements",
            "Train it again",
        )
    elements = tuple(word.capitalize() for word in words[1:])
    if not elements or lines.parse(parse_integer, words[0]) != len(elements):
        raise lines.error("expected the number of elements, then that many symbols")
    for index, symbol in enumerate(elements):
        if symbol not in ATOMIC_NUMBERS:
            raise lines.error(f"{symbol[:40]!r} is not an element")
        if symbol in elements[:index]:
            raise lines.error(f"{symbol} is listed twice")
    return int(match[1] or 2), bool(match[2]), elements


def _check_kind(lines: NepLines) -> None:
    if lines.header("format_version", parse_integer, {1}) != [1]:
        raise lines.error("mdflow reads only format_version 1", "Use a newer mdflow")
    if (kind := " ".join(lines.words("model")[1:]).lower()) != "nep":
        raise lines.error(f"this is a {kind[:40]} model, which mdflow does not run", _PLAIN)


def _read_orders(lines: NepLines, keyword: str) -> list[int]:
    """How many functions a header asks for: its indices run from 0."""
    largest = lines.header(keyword, parse_integer, {2})
    if not all(0 <= order <= MAX_ORDER for order in largest):
        raise lines.error(f"'{keyword}' must be between 0 and {MAX_ORDER}")
    return [order + 1 for order in largest]


def _read_zbl(lines: NepLines, elements: tuple[str, ...]) -> Zbl:
    inner, outer, *factor = lines.header("zbl", parse_number, {2, 3})
    if inner == outer == 0:
        return Zbl(0.0, 0.0)
    if not 0 <= inner < outer <= MAX_CUTOFF_A or (factor and factor[0] <= 0):
        raise lines.error(f"ZBL needs 0 ≤ inner < outer ≤ {MAX_CUTOFF_A:g} Å and a positive factor")
    if factor:
        with located(lines.path, lines.line):
            typewise.radius_sums(elements)
    return Zbl(inner, outer, factor[0] if factor else None)


def _flexible_zbl(values: np.ndarray, path: Path) -> Zbl:
    inner, outer = values[0::10], values[1::10]
    valid = (inner >= 0) & (inner < outer) & (outer <= MAX_CUTOFF_A)
    if not valid.all():
        raise InputError(
            f"flexible ZBL needs 0 ≤ inner < outer ≤ {MAX_CUTOFF_A:g} Å, "
            f"which element pair {valid.argmin() + 1} at the file's end breaks",
            REMEDY,
            path=path,
        )
    return Zbl(0.0, 0.0, flexible=values.reshape(-1, 10))


def _read_cutoffs(
    lines: NepLines, elements: tuple[str, ...]
) -> tuple[np.ndarray, tuple[int, int] | None, list[float]]:
    """Each kind's two cutoffs, the neighbour counts, and the radial, angular and ZBL factors."""
    kinds, factors = len(elements), [-1.0] * 3
    values = lines.header("cutoff", parse_number, {2, 4, 7, 2 * kinds + 2})
    if len(values) == 7:
        values, factors = values[:4], values[4:]
        if any(0 < factor < 0.1 or factor > 100 for factor in factors):
            raise lines.error("a typewise factor must be from 0.1 to 100, or -1 if it is not used")
        if factors[0] > 0 and not 0 < factors[1] <= factors[0]:
            raise lines.error("the angular factor must be above 0, and at most the radial one")
        if max(factors) > 0:
            with located(lines.path, lines.line):
                typewise.radius_sums(elements)
    radii, counts = (values, None) if len(values) == 2 else (values[:-2], values[-2:])
    if not all(0 < radius <= MAX_CUTOFF_A for radius in radii):
        raise lines.error(f"cutoffs must be above 0 and at most {MAX_CUTOFF_A:g} Å")
    if counts and not all(count >= 0 and count.is_integer() for count in counts):
        raise lines.error("the line must end in two whole numbers, the neighbour counts")
    cutoffs = np.broadcast_to(np.reshape(radii, (-1, 2)), (kinds, 2)).copy()
    if (cutoffs[:, 1] > cutoffs[:, 0]).any():
        raise lines.error("an angular cutoff is above its radial cutoff, which comes first")
    return cutoffs, (int(counts[0]), int(counts[1])) if counts else None, factors


def _read_l_max(lines: NepLines) -> tuple[int, tuple[tuple[int, ...], ...]]:
    l_max, *flags = lines.header("l_max", parse_integer, set(range(1, 2 + len(INVARIANTS))))
    if len(flags) == 4 and flags[3] and not isinstance(lines, NepRecords):
        _check_fifth_number(lines, l_max, flags[0])
    invariants = tuple(degrees for degrees, on in zip(INVARIANTS, flags, strict=False) if on)
    needed = max((max(degrees) for degrees in invariants), default=0)
    if not needed <= l_max <= MAX_L:
        raise lines.error(f"with these invariants l_max must be between {needed} and {MAX_L}")
    return l_max, invariants


def _check_fifth_number(lines: NepLines, l_max: int, first_flag: int) -> None:
    """GPUMD 5.3 means the invariant 1122 by it, and later versions 123.

    Those write the first flag as 0 or 2, and end the line with a space, which 5.3 does not.
    """
    settle = "If a later GPUMD or mdflow trained it, add a 0 to the line"
    if l_max < 3 or first_flag not in (0, 2):
        raise lines.error(
            "the fifth number asks for the invariant 1122, which GPUMD 5.3 alone has",
            f"Run it in GPUMD 5.3, or train it again without that term. {settle}",
        )
    if not re.search(r"(?m)^l_max( [0-9]++){5} $", lines.text):
        warnings.warn(
            f"{lines.path}, line {lines.line}: the fifth number is read as the invariant 123. "
            f"If GPUMD 5.3 trained this, it means 1122 and every result is wrong. {settle}",
            AmbiguousNepWarning,
            stacklevel=1,
        )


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
    factors: list[float] = []
    if model.has_cutoffs_by_pair:
        cutoffs = np.array([[model.radial_cutoffs.max(), model.angular_cutoffs.max()]])
        factors = [*typewise.cutoff_factors(model), -1]
    elif (cutoffs == cutoffs[0]).all():
        cutoffs = cutoffs[:1]
    if (factors or len(cutoffs) > 1) and model.neighbour_counts is None:
        raise ValueError("cutoffs that vary need neighbour counts after them")
    flags = [int(degrees in model.invariants) for degrees in INVARIANTS]
    flags[0] *= 2  # Old GPUMD wants 2 here, and new GPUMD takes anything but 0.
    while len(flags) > 2 and not flags[-1]:
        flags.pop()
    flags += [0] * (len(flags) == 4)  # GPUMD 5.3's lines, which mean another term, end here.
    zbl = model.zbl
    rows: list[list[object]] = [
        [f"nep{model.version}{'_zbl' if zbl else ''}", len(model.elements), *model.elements],
        ["zbl", zbl.inner, zbl.outer, *filter(None, [zbl.typewise_factor])] if zbl else [],
        ["cutoff", *cutoffs.flat, *(model.neighbour_counts or ()), *factors],
        ["n_max", model.c_radial.shape[0] - 1, model.c_angular.shape[0] - 1],
        ["basis_size", model.c_radial.shape[1] - 1, model.c_angular.shape[1] - 1],
        ["l_max", model.l_max, *flags],
        ["ANN", neurons, 0],
    ]
    return [" ".join(str(word).removesuffix(".0") for word in row) for row in rows if row]
