"""The physics as plain NumPy, in float64, against its definitions."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import eval_chebyt, eval_legendre

from mdflow.core.nep import INVARIANTS
from mdflow.engine.nep.physics import elementary, harmonics, invariants, radial


def directions(count, seed=0):
    vectors = np.random.default_rng(seed).standard_normal((3, count))
    return vectors / np.linalg.norm(vectors, axis=0)


def test_exp_and_tanh_have_float32_accuracy():
    x = np.linspace(-40, 40, 20001)
    assert abs(elementary.exp(x) / np.exp(x) - 1).max() < 1e-8
    assert abs(elementary.tanh(100 * x) - np.tanh(100 * x)).max() < 1e-8


@pytest.mark.parametrize("terms", [1, 2, 5, 13, 25])
def test_every_form_of_the_radial_function_is_the_defined_one(terms):
    c, cutoff = np.random.default_rng(terms).standard_normal(terms), 5.0

    def defined(r):
        x, switch = 2 * (r / cutoff - 1) ** 2 - 1, (1 + np.cos(np.pi * r / cutoff)) / 2
        return (r < cutoff) * switch * sum(c[k] * (eval_chebyt(k, x) + 1) / 2 for k in range(terms))

    r = np.linspace(0.5, 6, 300)
    slope = (defined(r + 1e-6) - defined(r - 1e-6)) / 2e-6
    values, slopes = radial.basis_with_slopes(r, 1 / cutoff, terms)
    w = radial.depth(r, 1 / cutoff)
    products = radial.product_basis(w * w, terms, radial.cutoff_function(w * w))
    series = radial.product_series(w * w, radial.slope_coefficients(c))
    assert radial.chebyshev_coefficients(c) @ values == pytest.approx(defined(r), abs=2e-7)
    assert radial.product_coefficients(c) @ products == pytest.approx(defined(r), abs=2e-7)
    assert radial.chebyshev_coefficients(c) @ slopes == pytest.approx(slope, abs=5e-6)
    assert series * (-2 * w / cutoff) == pytest.approx(slope, abs=5e-6)


def test_harmonics_obey_the_addition_theorem():
    u, v = directions(20, 1), directions(20, 2)
    products = np.array(harmonics.harmonics(u, 8)) * harmonics.harmonics(v, 8)
    for degree in range(1, 9):
        expected = (2 * degree + 1) / (4 * np.pi) * eval_legendre(degree, (u * v).sum(axis=0))
        assert products[harmonics.indices_of(degree)].sum(axis=0) == pytest.approx(expected)


def test_invariants_do_not_change_under_rotation():
    u = directions(7)
    turned = Rotation.from_rotvec([0.3, -1.1, 0.7]).as_matrix() @ u
    before, after = (
        invariants.invariants(np.sum(harmonics.harmonics(x, 4), axis=1), 4, INVARIANTS)
        for x in (u, turned)
    )
    assert min(map(abs, before)) > 1e-4
    assert after == pytest.approx(before)
