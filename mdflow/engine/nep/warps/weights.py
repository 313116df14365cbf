"""Lay a model out as the warp kernels read it."""

from dataclasses import replace

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.engine.nep.physics import radial, zbl
from mdflow.engine.nep.shape import cutoffs_of
from mdflow.engine.nep.warps.arrays import KINDS_IN_A_LINE, Sizes, Weights
from mdflow.jit.quads import QUAD


def with_angular_part(model: NepModel) -> NepModel:
    """ZBL rides on the angular kernels, so a model with no l gets l = 1, with zero weights."""
    if model.l_max:
        return model
    extra = (0, len(model.c_angular))
    w0, q_scaler = np.pad(model.w0, [(0, 0), (0, 0), extra]), np.pad(model.q_scaler, extra)
    return replace(model, l_max=1, w0=w0, q_scaler=q_scaler)


def sizes_of(model: NepModel) -> Sizes:
    (radial_n, radial_k), (angular_n, angular_k) = (
        model.c_radial.shape[:2],
        model.c_angular.shape[:2],
    )
    has_zbl = model.zbl is not None
    return Sizes(radial_k, radial_n, angular_k, angular_n, model.l_max, model.invariants, has_zbl)


def _in_quads(array: np.ndarray) -> np.ndarray:
    """Flatten all but the first two axes, and pad the result with zeros."""
    flat = array.reshape(*array.shape[:2], -1)
    return np.pad(flat, [(0, 0), (0, 0), (0, -flat.shape[2] % QUAD)])


def host_weights(model: NepModel) -> Weights:
    c_radial, c_angular = (c.transpose(2, 3, 0, 1) for c in (model.c_radial, model.c_angular))
    kinds = len(c_radial)
    angular = _in_quads(radial.chebyshev_coefficients(c_angular))
    angular = np.pad(angular, [(0, 0), (0, -kinds % KINDS_IN_A_LINE), (0, 0)])
    in_lines = angular.reshape(kinds, -1, KINDS_IN_A_LINE, angular.shape[2] // QUAD, QUAD)
    return Weights(
        radial=_in_quads(radial.product_coefficients(c_radial)),
        radial_series=_in_quads(radial.chebyshev_coefficients(c_radial).swapaxes(2, 3)),
        angular=in_lines.swapaxes(2, 3),
        inverse_angular_cutoff=1 / cutoffs_of(model).angular,
        network=_in_quads(np.dstack([model.w0 * model.q_scaler, model.b0, model.w1])),
        zbl=_in_quads(zbl.pair_parameters(model)),
    )
