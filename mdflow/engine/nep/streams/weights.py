"""Lay out the weights that the streams read otherwise than the tiles do."""

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.engine.nep.physics import doubled, radial
from mdflow.engine.nep.tiles.angular import padded_functions
from mdflow.engine.nep.tiles.arrays import Weights
from mdflow.engine.nep.tiles.weights import host_weights, in_blocks

WINDOW = 4
"""Consecutive kinds among which a lane picks at once."""


def series_block(terms: int) -> int:
    """How many terms of a radial series are summed at once: even shares of at most twelve."""
    return -(-terms // -(-terms // 12))


def stream_weights(model: NepModel) -> Weights:
    """The tiles' weights, but for these. Radial coefficients are those of the `doubled` basis.

    `radial_slope` gives −∂U/∂r over the depth w. `angular` is (K, the window's first kind, n·k,
    WINDOW).
    """
    weights, kinds = host_weights(model), len(model.elements)
    c_radial, c_angular = (c.transpose(2, 3, 0, 1) for c in (model.c_radial, model.c_angular))
    summed = _doubled(radial.product_coefficients(c_radial)).swapaxes(2, 3)
    slopes = _doubled(weights.radial_slope) * (2 / weights.radial_cutoff[..., None, None])
    spare_terms = -slopes.shape[-1] % series_block(slopes.shape[-1])
    spare_functions = padded_functions(c_angular.shape[2]) - c_angular.shape[2]
    padding = [(0, 0), (0, WINDOW - 1), (0, spare_functions), (0, 0)]
    padded = np.pad(radial.chebyshev_coefficients(c_angular), padding)
    padded = padded.reshape(*padded.shape[:2], -1)
    return weights._replace(
        radial=in_blocks(summed.reshape(kinds, -1, summed.shape[-1])),
        radial_slope=np.pad(slopes, [(0, 0)] * 3 + [(0, spare_terms)]),
        angular=np.lib.stride_tricks.sliding_window_view(padded, WINDOW, axis=1),
    )


def _doubled(coefficients: np.ndarray) -> np.ndarray:
    return np.asarray(coefficients @ doubled.from_products(coefficients.shape[-1]))
