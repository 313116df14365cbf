"""Cut a cell into layers across the heat flow, and choose the slab that the spectra sum."""

import numpy as np

from mdflow.core.system import System

LAYOUT, SPECTRA = 0, 1
"""The two columns of `System.groups`: the method's own labels, and the spectra's slab."""
IN_SPECTRA = 1
_LAYER_A = 4.2
# In a steady state every slab carries the same flux. Summing all atoms would swell the checkpoints.
_SPECTRA_ATOMS = 2000


def count_layers(length_A: float, repeats: int) -> int:
    """Layers are about 4 Å thick, and a repeated cell holds a whole number of them."""
    return repeats * max(1, round(length_A / repeats / _LAYER_A))


def assign_groups(system: System, axis: int, labels: np.ndarray, usable: range) -> np.ndarray:
    """(N, 2): the label of each atom's layer, and whether the spectra sum the atom.

    `labels` has one for each layer. The spectra's slab lies in the middle of the `usable` layers.
    """
    layers = len(labels)
    fractional = system.positions @ np.linalg.inv(system.cell)[:, axis]
    # The eighth keeps the boundaries off the crystal's planes.
    layer = np.floor(fractional * layers + 1 / 8).astype(int) % layers
    summed = int(np.clip(_SPECTRA_ATOMS * layers // len(system), 1, len(usable)))
    first = usable.start + (len(usable) - summed) // 2
    in_spectra = (first <= layer) & (layer < first + summed)
    return np.column_stack([labels[layer], in_spectra * IN_SPECTRA])
