"""The same potential in the form that every GPUMD from 3.9 on, and calorine, reads."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.core.errors import InputError
from mdflow.core.formats.nep_file import read_nep, write_nep
from mdflow.core.nep import INVARIANTS, NepModel
from mdflow.core.system import System

DENSEST_PER_A3 = 0.18
"""Atoms in diamond, the most crowded of ordinary solids."""
MAX_NEIGHBOUR_COUNT = 819
"""Newer GPUMD refuses a higher one."""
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


def _sphere_A3(cutoff: float) -> float:
    return 4 / 3 * math.pi * (cutoff + _SHELL_A) ** 3


def beyond_gpumd_3_9(model: NepModel) -> list[str]:
    """What the model uses that GPUMD 3.9 lacks, and no conversion can remove."""
    uses = {
        "cutoffs for each element": np.ptp(model.radial_cutoffs) or np.ptp(model.angular_cutoffs),
        "typewise ZBL": model.zbl and model.zbl.typewise_factor,
        "an l_max other than 4": model.l_max != 4,
        "newer many-body terms": model.invariants not in ((), INVARIANTS[:1], INVARIANTS[:2]),
    }
    return [feature for feature, is_used in uses.items() if is_used]


def convert_file(source: Path, target: Path) -> str:
    """Write `source` as a portable NEP4 file, and return a description of what changed."""
    old = read_nep(source)
    if target.is_dir() or not target.parent.is_dir():
        raise InputError("no file can be written here", "Name one in a folder", path=target)
    if target.exists() and target.samefile(source):
        raise InputError("this would replace the original", "Name another file", path=target)
    new = portable(old)
    replaced = [f"Warning: this replaced the earlier {target}."] * target.exists()
    write_nep(target, new)
    lines = [f"Wrote {target}: the same potential, from NEP{old.version} to NEP4."]
    if new.w1.shape != old.w1.shape:
        lines.append("One more neuron holds each element's zero of energy.")
    if (counts := new.neighbour_counts) and counts != old.neighbour_counts:
        lines.append(f"Supplied neighbour counts of {counts[0]} and {counts[1]}.")
    if features := beyond_gpumd_3_9(new):
        lines.append(f"GPUMD 3.9 cannot run it, as it has {' and '.join(features)}.")
    return "\n".join(lines + replaced)
