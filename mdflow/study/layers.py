"""Cut a cell into layers across the heat flow: NEMD's wall and baths, and the spectra's slab."""

import math
from collections.abc import Sequence

import numpy as np

from mdflow.core.system import System, cell_widths

LAYOUT, SPECTRA = 0, 1
"""The two grouping methods."""
WALL, SOURCE = 0, 1
"""Labels of the layout. The channel's slabs follow, and then the sink."""
IN_SPECTRA = 1
MIN_CHANNEL_LAYERS = 4
_LAYER_A = 4.2
_MIN_BATH_A = 8.0
_MAX_SLABS = 12
# The cell may shrink as it relaxes.
_WALL_MARGIN = 1.05
# In a steady state every slab carries the same flux. Summing all atoms would swell the checkpoints.
_SPECTRA_ATOMS = 2000


def _count_layers(length_A: float, repeats: int) -> int:
    """Layers are about 4 Å thick, and a repeated cell holds a whole number of them."""
    return repeats * max(1, round(length_A / repeats / _LAYER_A))


def nemd_layers(length_A: float, repeats: int, cutoff_A: float) -> list[int]:
    """The layers of the wall, source, channel and sink. Too short a cell has a channel below zero.

    Two atoms exert forces on each other through a third from twice the cutoff apart, so heat would
    leak through a thinner wall.
    """
    layers = _count_layers(length_A, repeats)
    thickness = length_A / layers
    wall = math.ceil(2 * cutoff_A * _WALL_MARGIN / thickness)
    bath = math.ceil(max(cutoff_A, _MIN_BATH_A) / thickness)
    return [wall, bath, layers - wall - 2 * bath, bath]


def sink_label(layers: Sequence[int]) -> int:
    return SOURCE + min(layers[2], _MAX_SLABS) + 1


def assign_groups(
    system: System, axis: int, repeats: int, nemd: Sequence[int] | None
) -> np.ndarray:
    """(N, 2): each atom's label in the layout, and whether the spectra sum it."""
    layers = sum(nemd) if nemd else _count_layers(cell_widths(system.cell)[axis], repeats)
    fractional = system.positions @ np.linalg.inv(system.cell)[:, axis]
    # The eighth keeps the boundaries off the crystal's planes.
    layer = np.floor(fractional * layers + 1 / 8).astype(int) % layers
    labels, first, span = np.full(layers, WALL), 0, layers
    if nemd:
        wall, source, channel, _ = nemd
        slabs = SOURCE + 1 + np.arange(channel) * min(channel, _MAX_SLABS) // channel
        labels[wall:] = np.r_[[SOURCE] * source, slabs, [sink_label(nemd)] * source]
        first, span = wall + source + channel // 4, channel - 2 * (channel // 4)
    summed = int(np.clip(_SPECTRA_ATOMS * layers // len(system), 1, span))
    first += (span - summed) // 2
    in_spectra = (first <= layer) & (layer < first + summed)
    return np.column_stack([labels[layer], in_spectra * IN_SPECTRA])
