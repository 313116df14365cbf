"""The Ziegler–Biersack–Littmark repulsion: U = K Z_i Z_j φ(r) s(r)/r.

φ is a sum of four exponentials, and s a cosine switch from the inner to the outer radius.
"""

from typing import Any

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS, ZBL_RADII_A
from mdflow.core.nep import UNIVERSAL_ZBL, NepModel
from mdflow.engine.nep.physics.elementary import dot, exp
from mdflow.engine.nep.physics.radial import cutoff_function, cutoff_slope

COULOMB_EV_A = 14.399645
PARAMETERS = 10


def pair_parameters(model: NepModel) -> np.ndarray:
    """(kinds, kinds, 10): outer radius, 1/switch width, four strengths and four decay rates.

    Without ZBL the outer radius is zero.
    """
    kinds, zbl = len(model.elements), model.zbl
    if zbl is None:
        return np.zeros((kinds, kinds, PARAMETERS))
    z = np.array([ATOMIC_NUMBERS[symbol] for symbol in model.elements])
    table = np.tile([zbl.inner, zbl.outer, *UNIVERSAL_ZBL], (kinds, kinds, 1)).astype(float)
    if zbl.flexible is not None:
        first, second = np.triu_indices(kinds)
        table[first, second] = table[second, first] = zbl.flexible
    elif zbl.typewise_factor:
        table[..., 0] = 0
        reach = zbl.typewise_factor * np.add.outer(ZBL_RADII_A[z], ZBL_RADII_A[z])
        table[..., 1] = np.minimum(zbl.outer, reach)
    inner, outer = table[..., :1], table[..., 1:2]
    strengths = COULOMB_EV_A * np.outer(z, z)[..., None] * table[..., 2::2]
    rates = 2.134563 * np.add.outer(z**0.23, z**0.23)[..., None] * table[..., 3::2]
    return np.concatenate([outer, 1 / (outer - inner), strengths, rates], axis=-1)


def repulsion(distance: Any, parameters: Any) -> tuple[Any, Any]:
    """The pair's energy in eV and its derivative by r."""
    (outer, inverse_width), strengths, rates = parameters[:2], parameters[2:6], parameters[6:]
    terms = [a * exp(-b * distance) for a, b in zip(strengths, rates, strict=True)]
    inverse = 1 / distance
    bare = sum(terms) * inverse
    bare_slope = -(dot(terms, rates) + bare) * inverse
    w = np.maximum((outer - distance) * inverse_width, 0.0)
    switch = np.where(w < 1, cutoff_function(w * w), 1.0)
    switch_slope = np.where(w < 1, -2 * w * inverse_width * cutoff_slope(w * w), 0.0)
    return bare * switch, bare_slope * switch + bare * switch_slope
