"""A small potential and crystal for tests that need no reference data."""

from dataclasses import replace
from functools import cache

import numpy as np

from mdflow.core.elements import SYMBOLS
from mdflow.core.nep import NepModel, Zbl
from mdflow.core.system import System

LATTICE_CONSTANT_A = 4.2
_CUTOFF_A, _TERMS, _FUNCTIONS, _NEURONS = 4.0, 9, 5, 8
_LINEAR = 0.02


def _morse_coefficients(depth_eV, stiffness_per_A, bond_A):
    r = np.linspace(1.5, _CUTOFF_A, 200)
    decay = np.exp(-stiffness_per_A * (r - bond_A))
    fading = np.cos(np.pi / 2 * np.clip((r - 3.2) / (_CUTOFF_A - 3.2), 0, 1)) ** 2
    chebyshev = np.polynomial.chebyshev.chebvander(2 * (r / _CUTOFF_A - 1) ** 2 - 1, _TERMS - 1)
    basis = np.cos(np.pi * r / 2 / _CUTOFF_A)[:, None] ** 2 * (chebyshev + 1) / 2
    energy = depth_eV * decay * (decay - 2) * fading
    return np.linalg.solve(basis.T @ basis + 1e-3 * np.eye(_TERMS), basis.T @ energy)


@cache
def toy_model():
    """Morse bonds through one nearly linear neuron, and weak random many-body terms besides."""
    rng = np.random.default_rng(0)
    c_radial = 0.3 * rng.standard_normal((_FUNCTIONS, _TERMS, 3, 3))
    c_radial[0] = _morse_coefficients(0.12, 1.3, 3.05)[:, None, None] / 2
    for cation, depth in enumerate((0.9, 1.0)):
        bond = _morse_coefficients(depth, 1.5, 2.1) / 2
        c_radial[0, :, cation, 2] = c_radial[0, :, 2, cation] = bond
    w0 = 0.3 * rng.standard_normal((3, _NEURONS, 6 * _FUNCTIONS))
    w1 = 0.05 * rng.standard_normal((3, _NEURONS))
    w0[:, 0] = 0
    w0[:, 0, 0], w1[:, 0] = _LINEAR, 1 / _LINEAR
    b0 = 0.3 * rng.standard_normal((3, _NEURONS))
    b0[:, 0] = -3.5 * _LINEAR
    return NepModel(
        version=4,
        elements=("Mg", "Ni", "O"),
        radial_cutoffs=np.full(3, _CUTOFF_A),
        angular_cutoffs=np.full(3, 3.3),
        l_max=4,
        invariants=((2, 2, 2),),
        w0=w0,
        b0=b0,
        w1=w1,
        element_bias=np.zeros(3),
        bias=3.5,
        c_radial=c_radial,
        c_angular=rng.standard_normal((_FUNCTIONS, _TERMS, 3, 3)),
        q_scaler=np.ones(6 * _FUNCTIONS),
        zbl=Zbl(1.0, 1.8),
        neighbour_counts=(60, 40),
    )


def rock_salt(repeats=(2, 2, 2), rattle_A=0.0, seed=0):
    """(Mg,Ni)O with randomly placed cations."""
    rng = np.random.default_rng(seed)
    sides = 2 * np.broadcast_to(repeats, 3)
    sites = np.indices(sides).reshape(3, -1).T
    numbers = np.full(len(sites), 8)
    is_cation = sites.sum(axis=1) % 2 == 0
    numbers[is_cation] = rng.permutation(np.resize([12, 28], is_cation.sum()))
    positions = sites * LATTICE_CONSTANT_A / 2 + rattle_A * rng.standard_normal(sites.shape)
    return System(numbers, positions, np.diag(sides * LATTICE_CONSTANT_A / 2))


def without_angular_part(model):
    w0, q_scaler = model.w0[..., :_FUNCTIONS], model.q_scaler[:_FUNCTIONS]
    return replace(model, l_max=0, invariants=(), w0=w0, q_scaler=q_scaler)


def many_elements(system):
    """The toy model with nineteen elements that copy its three, and the system made of them."""
    three, original = replace(toy_model(), zbl=None), np.arange(19) % 3
    per_kind = ("radial_cutoffs", "angular_cutoffs", "w0", "b0", "w1", "element_bias")
    many = replace(
        three,
        elements=tuple(SYMBOLS[21:40]),
        c_radial=three.c_radial[:, :, original][..., original],
        c_angular=three.c_angular[:, :, original][..., original],
        **{name: getattr(three, name)[original] for name in per_kind},
    )
    rng = np.random.default_rng(0)
    kinds = [rng.choice(np.flatnonzero(original == k)) for k in three.kinds_of(system.numbers)]
    return many, replace(system, numbers=21 + np.array(kinds))
