"""The same potential in the form that every GPUMD from 3.9 on, and calorine, reads."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.formats.nep_file import read_nep_with_form, write_nep
from mdflow.core.nep import INVARIANTS, MANY_ELEMENTS, NepModel
from mdflow.core.system import System

DENSEST_PER_A3 = 0.18
"""Atoms in diamond, the most crowded of ordinary solids."""
MAX_NEIGHBOUR_COUNT = 819
"""Newer GPUMD refuses a higher one."""
MAX_FLEXIBLE_KINDS = 10
"""GPUMD's table of flexible ZBL has room for this many elements, and it does not check."""
_ROOM_IN_3, _LATER_ROOM = (20, 140, 120), (17, 103, 90)
"""Likewise for the functions of one sort, all descriptors, and angular descriptors."""
_BY_ELEMENT = "cutoffs for each element"
_SHELL_A = 0.5
"""A crystal's neighbours come in shells, so a sphere may hold more than its share."""
_SMALLEST_FLOAT32 = 1.2e-38
_PARAMETERS = ("w0", "b0", "w1", "bias", "c_radial", "c_angular", "q_scaler")
_SATURATED = 20.0
"""An input at which tanh is 1, even in float64."""


def as_nep4(model: NepModel) -> NepModel:
    """The model as NEP4: NEP3's network is copied to each element; NEP5's biases get a neuron."""
    biases = model.element_bias
    model = replace(model, version=4, element_bias=np.zeros_like(biases))
    if np.ptp(biases) <= 1e-9:
        return replace(model, bias=model.bias + float(biases.mean()))
    return replace(
        model,
        w0=np.pad(model.w0, ((0, 0), (0, 1), (0, 0))),
        b0=np.pad(model.b0, ((0, 0), (0, 1)), constant_values=-_SATURATED),
        w1=np.column_stack([model.w1, -biases]),
    )


def portable(model: NepModel, system: System | None = None) -> NepModel:
    """NEP4, with neighbour counts that are also enough for `system`.

    GPUMD makes room for 1.25 times the counts, and does not check that they suffice.
    """
    is_large = len(model.elements) > MANY_ELEMENTS
    if system is not None and (is_large or model.has_cutoffs_by_pair or _overflows_zbl(model)):
        # Fewer elements are quicker, and may fit a form that the whole model does not.
        model = model.cut_to(np.unique(model.kinds_of(system.numbers)))
        if _overflows_zbl(model):
            raise InputError(
                f"GPUMD has room for this potential's ZBL for only {MAX_FLEXIBLE_KINDS} elements",
                "Use engine: native",
            )
    counts = model.neighbour_counts or (0, 0)
    density = 0.0 if all(counts) else DENSEST_PER_A3
    if system is not None and system.volume:
        density = max(density, len(system) / system.volume)
    radial, angular = (
        max(count, min(math.ceil(density * _sphere_A3(cutoffs.max())), MAX_NEIGHBOUR_COUNT))
        for count, cutoffs in zip(
            counts, (model.radial_cutoffs, model.angular_cutoffs), strict=True
        )
    )
    model = as_nep4(model)
    # GPUMD's parser stops at a number too small for float32.
    flushed: dict[str, Any] = {
        name: values * (abs(values) > _SMALLEST_FLOAT32)
        for name, values in vars(model).items()
        if name in _PARAMETERS
    }
    return replace(model, neighbour_counts=(radial, angular), **flushed)


def _overflows_zbl(model: NepModel) -> bool:
    is_flexible = model.zbl is not None and model.zbl.flexible is not None
    return is_flexible and len(model.elements) > MAX_FLEXIBLE_KINDS


def _sphere_A3(cutoff: float) -> float:
    return 4 / 3 * math.pi * (cutoff + _SHELL_A) ** 3


def beyond_gpumd_3_9(model: NepModel) -> list[str]:
    """What the model uses that GPUMD 3.9 lacks, and no conversion can remove."""
    vary = np.ptp(model.radial_cutoffs) or np.ptp(model.angular_cutoffs)
    uses = {
        _BY_ELEMENT: vary and not model.has_cutoffs_by_pair,
        "typewise ZBL": model.zbl and model.zbl.typewise_factor,
        "an l_max other than 4": model.l_max != 4,
        "newer many-body terms": model.invariants not in ((), INVARIANTS[:1], INVARIANTS[:2]),
    }
    return [feature for feature, is_used in uses.items() if is_used]


def _overflows(model: NepModel, room: tuple[int, int, int]) -> bool:
    descriptors = len(model.q_scaler)
    functions = max(*model.c_radial.shape[:2], *model.c_angular.shape[:2])
    sizes = (functions, descriptors, descriptors - len(model.c_radial))
    return bool(np.greater(sizes, room).any())


def beyond_gpumd(model: NepModel, version: tuple[int, ...]) -> list[str]:
    """What the model has that this version of GPUMD would refuse, or would run wrongly."""
    is_old, features = version < (4,), beyond_gpumd_3_9(model)
    has = {
        **dict.fromkeys(features, is_old),
        _BY_ELEMENT: _BY_ELEMENT in features and version < (4, 7),
        "typewise cutoffs": model.has_cutoffs_by_pair and not (3, 9, 5) <= version < (4, 7),
        "the invariant 123, which versions up to 5.3 lack or take for 1122": (
            (1, 2, 3) in model.invariants and version < (5, 4)
        ),
        "more functions or descriptors than there is room for": _overflows(
            model, _ROOM_IN_3 if is_old else _LATER_ROOM
        ),
    }
    return [feature for feature, is_beyond in has.items() if is_beyond]


def warnings_for_gpumd(model: NepModel) -> list[str]:
    """Why a recent GPUMD, or calorine, would refuse the written model or run it wrongly."""
    reasons = {
        "only GPUMD 3.9.5 to 4.6 has its typewise cutoffs": model.has_cutoffs_by_pair,
        f"GPUMD has room for its ZBL for {MAX_FLEXIBLE_KINDS} elements at most": (
            _overflows_zbl(model)
        ),
        "GPUMD from 4.3 on has no room for so many functions or descriptors": (
            _overflows(model, _LATER_ROOM)
        ),
    }
    return [
        f"Warning: mdflow runs this model, but {why}." for why, is_so in reasons.items() if is_so
    ]


def convert_file(source: Path, target: Path) -> str:
    """Write `source` as a portable NEP4 file, and return a description of what changed."""
    old, form = read_nep_with_form(source)
    if target.is_dir() or not target.parent.is_dir():
        raise InputError("no file can be written here", "Name one in a folder", path=target)
    if target.exists() and target.samefile(source):
        raise InputError("this would replace the original", "Name another file", path=target)
    new = portable(old)
    replaced = [f"Warning: this replaced the earlier {target}."] * target.exists()
    write_nep(target, new)
    lines = [f"Wrote {target}: the same potential, from {form} to NEP4."]
    if new.w1.shape != old.w1.shape:
        lines.append("One more neuron holds each element's zero of energy.")
    if (counts := new.neighbour_counts) and counts != old.neighbour_counts:
        lines.append(f"Supplied neighbour counts of {counts[0]} and {counts[1]}.")
    if features := beyond_gpumd_3_9(new):
        lines.append(f"GPUMD 3.9 cannot run it, as it has {' and '.join(features)}.")
    return "\n".join(lines + warnings_for_gpumd(new) + replaced)
