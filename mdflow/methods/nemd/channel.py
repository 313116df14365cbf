"""Divide a cell along the heat flow into a fixed wall, a source, a channel and a sink."""

import math
from collections.abc import Sequence

import numpy as np

from mdflow.analysis.runs import AXES
from mdflow.core.errors import InputError
from mdflow.core.system import System, cell_widths
from mdflow.methods.layers import assign_groups, count_layers
from mdflow.methods.method import Request

WALL, SOURCE = 0, 1
"""Labels of the layout. The channel's slabs follow, and then the sink."""
MIN_CHANNEL_LAYERS = 4
_MIN_BATH_A = 8.0
_MAX_SLABS = 12
# The cell may shrink as it relaxes.
_WALL_MARGIN = 1.05


def _layers(length_A: float, repeats: int, cutoff_A: float) -> list[int]:
    """The layers of the wall, source, channel and sink. Too short a cell has a channel below zero.

    Two atoms exert forces on each other through a third from twice the cutoff apart, so heat would
    leak through a thinner wall.
    """
    layers = count_layers(length_A, repeats)
    thickness = length_A / layers
    wall = math.ceil(2 * cutoff_A * _WALL_MARGIN / thickness)
    bath = math.ceil(max(cutoff_A, _MIN_BATH_A) / thickness)
    return [wall, bath, layers - wall - 2 * bath, bath]


def sink_label(layers: Sequence[int]) -> int:
    return SOURCE + min(layers[2], _MAX_SLABS) + 1


def channel_groups(system: System, axis: int, layers: Sequence[int]) -> np.ndarray:
    """The spectra sum atoms in the middle half of the channel, away from the baths."""
    wall, bath, channel, _ = layers
    slabs = SOURCE + 1 + np.arange(channel) * min(channel, _MAX_SLABS) // channel
    labels = np.r_[[WALL] * wall, [SOURCE] * bath, slabs, [sink_label(layers)] * bath]
    first, margin = wall + bath, channel // 4
    return assign_groups(system, axis, labels, range(first + margin, first + channel - margin))


def with_channel(
    request: Request, least_layers: int, least_repeats: int
) -> tuple[list[int], list[int]]:
    """The repeats and layers of the shortest cell of this cross-section with such a channel."""
    axis, vectors, repeats = AXES[request.direction], request.vectors_A, list(request.repeats)
    if not np.allclose(np.delete(vectors, axis, 0)[:, axis], 0, atol=1e-6):
        raise InputError(
            f"NEMD along {request.direction} needs the other two cell vectors at right angles "
            "to it",
            "Give a rectangular cell, or use hnemd",
        )
    period_A = cell_widths(vectors)[axis] / repeats[axis]
    repeats[axis] = least_repeats - 1
    while True:
        repeats[axis] += 1
        layers = _layers(period_A * repeats[axis], repeats[axis], request.cutoff_A)
        try:
            if layers[2] >= least_layers:
                request.check_cell(*repeats)
                return repeats, layers
        except InputError:
            # A cell shorter than the study's may be too small to hold a dilute element.
            if repeats[axis] >= request.repeats[axis]:
                raise
