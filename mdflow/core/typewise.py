"""Typewise radii: a pair's is a factor times the sum of its covalent radii, up to a cap."""

from collections.abc import Iterable, Sequence

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS, ZBL_RADII_A
from mdflow.core.errors import InputError
from mdflow.core.nep import UNIVERSAL_ZBL, NepModel, Zbl, by_kind_if_possible


def radius_sums(elements: Sequence[str]) -> np.ndarray:
    """(kinds, kinds) in Å, from the six digits of each radius that GPUMD keeps."""
    numbers = [ATOMIC_NUMBERS[symbol] for symbol in elements]
    if max(numbers) >= len(ZBL_RADII_A):
        raise InputError("there are no typewise radii for elements beyond Pu", "Do without them")
    radii = [float(f"{radius:.6g}") for radius in ZBL_RADII_A[numbers]]
    return np.add.outer(radii, radii)


def capped_cutoffs(
    caps: Iterable[float], factors: Iterable[float], elements: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The radial and angular cutoffs of GPUMD 3.9.5 to 4.6, as `NepModel` holds them."""
    sums = radius_sums(elements)
    radial, angular = (np.minimum(cap, f * sums) for cap, f in zip(caps, factors, strict=True))
    return by_kind_if_possible(radial, angular)


def cutoff_factors(model: NepModel) -> list[float]:
    """Factors that give the model's cutoffs again, with the longest of each sort as its cap."""
    sums = radius_sums(model.elements)
    radial, angular = (round(float((own / sums).max()), 12) for own in model.pair_cutoffs())
    # The radial one may come out low where every pair is capped, and then any higher one serves.
    return [max(radial, angular), angular]


def halved_zbl(zbl: Zbl, elements: Sequence[str]) -> Zbl:
    """The typewise ZBL of GPUMD 3.9.5 to 4.6, whose inner radius is half the outer and not 0."""
    assert zbl.typewise_factor
    sums = radius_sums(elements)[np.triu_indices(len(elements))]
    outer = np.minimum(zbl.outer, zbl.typewise_factor * sums)
    screening = np.tile(UNIVERSAL_ZBL, (len(outer), 1))
    return Zbl(0.0, 0.0, flexible=np.column_stack([outer / 2, outer, screening]))
