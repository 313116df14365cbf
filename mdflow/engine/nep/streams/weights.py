"""Lay out the weights that the streams read otherwise than the tiles do."""

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.engine.nep.physics import doubled, radial
from mdflow.engine.nep.tiles.arrays import Weights
from mdflow.engine.nep.tiles.weights import host_weights, in_blocks

WINDOW = 4
"""Consecutive kinds among which a lane picks at once."""


def stream_weights(model: NepModel) -> Weights:
    """The tiles' weights, but for these. Radial coefficients are those of the `doubled` basis.

    `radial_slope` gives −∂U/∂r over the depth w. `angular` is (K, the window's first kind, n·k,
    WINDOW).
    """
    weights, kinds = host_weights(model), len(model.elements)
    c_radial, c_angular = (c.transpose(2, 3, 0, 1) for c in (model.c_radial, model.c_angular))
    summed = _doubled(radial.product_coefficients(c_radial)).swapaxes(2, 3)
    angular = radial.chebyshev_coefficients(c_angular).reshape(kinds, kinds, -1)
    padded = np.pad(angular, [(0, 0), (0, WINDOW - 1), (0, 0)])
    return weights._replace(
        radial=in_blocks(summed.reshape(kinds, -1, summed.shape[-1])),
        radial_slope=_doubled(weights.radial_slope) * (2 / weights.radial_cutoff[..., None, None]),
        angular=np.lib.stride_tricks.sliding_window_view(padded, WINDOW, axis=1),
    )


def _doubled(coefficients: np.ndarray) -> np.ndarray:
    return np.asarray(coefficients @ doubled.from_products(coefficients.shape[-1]))
