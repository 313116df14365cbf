"""Lay a model out as the kernels read it."""

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.engine.nep.physics import radial, zbl
from mdflow.engine.nep.shape import cutoffs_of
from mdflow.engine.nep.tiles.angular import padded_functions
from mdflow.engine.nep.tiles.arrays import BLOCK, Weights
from mdflow.jit.lanes import CHOICES


def in_blocks(array: np.ndarray, size: int = BLOCK) -> np.ndarray:
    """(kind, ..., outputs) becomes (kind, block, ..., size), padded with zeros."""
    padding = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % size)]
    return np.moveaxis(np.pad(array, padding).reshape(*array.shape[:-1], -1, size), -2, 1)


def host_weights(model: NepModel) -> Weights:
    c_radial, c_angular = (c.transpose(2, 3, 0, 1) for c in (model.c_radial, model.c_angular))
    kinds, _, radial_functions, _ = c_radial.shape
    # The radial descriptors go last, where their last block may spill over harmlessly.
    w0 = np.roll(model.w0 * model.q_scaler, -radial_functions, axis=-1)
    summed = radial.product_coefficients(c_radial).swapaxes(2, 3)
    cutoffs = cutoffs_of(model)
    spare_functions = padded_functions(c_angular.shape[2]) - c_angular.shape[2]
    angular = radial.chebyshev_coefficients(c_angular).swapaxes(1, 3)
    return Weights(
        reach=cutoffs.reach,
        radial_cutoff=cutoffs.radial,
        angular_cutoff=cutoffs.angular,
        zbl=zbl.pair_parameters(model),
        radial=in_blocks(summed.reshape(kinds, -1, radial_functions)),
        radial_slope=radial.slope_coefficients(c_radial),
        angular=in_blocks(np.pad(angular, [(0, 0), (0, 0), (0, spare_functions), (0, 0)]), CHOICES),
        hidden=in_blocks(w0.swapaxes(1, 2)),
        hidden_bias=in_blocks(model.b0),
        output=in_blocks(model.w1),
        backward=in_blocks(w0),
    )
