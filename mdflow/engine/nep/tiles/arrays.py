"""The tile kernels' own arrays. K counts kinds."""

from typing import NamedTuple

from mdflow.engine.kernels.arrays import Array, Box, Lists, Rows, Sums

BLOCK = 8
"""Outputs of a matrix product that are computed together."""


class Weights(NamedTuple):
    """A model in float32. Matrices are (centre kind, block, input, output in the block)."""

    reach: Array
    """(K, K) in Å: the longest of a pair's cutoffs."""
    radial_cutoff: Array
    angular_cutoff: Array
    zbl: Array
    """(K, K, 10)."""
    radial: Array
    """From the summed basis of every kind to the radial descriptors."""
    radial_slope: Array
    """(K, K, n, term): from ∂U/∂q_n to the series for a pair's ∂U/∂y."""
    angular: Array
    """(K, groups, k, n, CHOICES): the neighbour's kind is CHOICES·group + choice."""
    hidden: Array
    hidden_bias: Array
    """(K, block, BLOCK)."""
    output: Array
    backward: Array
    """From the neurons' slopes to ∂U/∂q."""


class Scratch(NamedTuple):
    """What one pass over a tile leaves for the next. Each is (tiles at once, ..., lanes)."""

    pair_rows: Array
    """(entries,): the listed pairs for which some lane is within the cutoff."""
    pair_vectors: Array
    """(3·entries,)."""
    pair_distances: Array
    """Which the last pass overwrites."""
    pair_ends: Array
    """(K,): where each kind's pairs end."""
    basis: Array
    """Radial basis summed over each kind, (K·terms)."""
    close: Array
    """(pairs,): rows of the neighbours within the angular cutoff."""
    close_kinds: Array
    close_geometry: Array
    """(pairs, 6): the unit vector, the distance, its inverse, and the cutoff's inverse."""
    close_count: Array
    """(1,)."""
    functions: Array
    """(pairs, 2n): g_n and dg_n/dr in turn."""
    harmonics: Array
    """(pairs, lm)."""
    working: Array
    """(threads an atom, ...): room for one pair's basis, or its weights of Y_lm."""
    moments: Array
    """(n, lm): A_nlm, and later ∂U/∂A_nlm."""
    descriptors: Array
    """Angular, then radial: q, and later ∂U/∂q."""
    neurons: Array
    """∂U/∂(each neuron's input)."""
    energies: Array
    """Of each block of neurons, then of ZBL."""


class Tiles(NamedTuple):
    """All that a pass is given."""

    per_replica: int
    nep: Weights
    box: Box
    rows: Rows
    lists: Lists
    sums: Sums
    scratch: Scratch
