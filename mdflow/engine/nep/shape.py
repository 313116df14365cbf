"""The sizes of a model that are compiled into its kernels, and its cutoffs by pair."""

from typing import NamedTuple

import numpy as np

from mdflow.core.nep import NepModel
from mdflow.engine.nep.physics import zbl


class Shape(NamedTuple):
    radial_terms: int
    angular_terms: int
    angular_functions: int
    l_max: int
    couplings: tuple[tuple[int, ...], ...]


def shape_of(model: NepModel) -> Shape:
    functions, terms = model.c_angular.shape[:2]
    return Shape(model.c_radial.shape[1], terms, functions, model.l_max, model.invariants)


class Cutoffs(NamedTuple):
    """Each is (kinds, kinds), in Å."""

    radial: np.ndarray
    angular: np.ndarray
    close: np.ndarray
    """The longer of the angular cutoff and ZBL's."""
    reach: np.ndarray
    """The longest of all."""


def cutoffs_of(model: NepModel) -> Cutoffs:
    radial, angular = model.pair_cutoffs()
    close = np.maximum(angular, zbl.pair_parameters(model)[..., 0])
    return Cutoffs(radial, angular, close, np.maximum(radial, close))
