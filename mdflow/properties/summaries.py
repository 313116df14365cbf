"""Each property of a state point, pooled over its runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from mdflow.core.elements import SYMBOLS
from mdflow.core.units import GPA_PER_EV_A3
from mdflow.properties import elastic, tensile
from mdflow.properties.estimates import (
    by_arrangement,
    column,
    pool_samples,
    pool_series,
    pooled,
    sampled_ps,
)
from mdflow.properties.point import Arrays, PropertyPoint
from mdflow.stats.estimate import UNKNOWN, Curve, Estimate

ALL = "all"
"""Stands for every element together."""


_STEP_GPA = 1e-5


def elements_of(point: PropertyPoint) -> list[str]:
    return [SYMBOLS[number] for number in point.runs[0].arrays["numbers"]]


def atoms_of(point: PropertyPoint) -> int:
    return int(point.runs[0].arrays["counts"].sum())


def lattice_constant_A(point: PropertyPoint) -> Estimate:
    """The cube root of a unit cell's volume. A lattice that is not cubic has no one constant."""
    if not (cells := point.unit_cells) or (
        point.lattice and not point.runs[0].arrays["is_cubic"][0]
    ):
        return UNKNOWN
    return pooled(point, lambda arrays: np.cbrt(arrays["volume_A3"] / cells))


def volume_A3(point: PropertyPoint) -> Estimate:
    """Of an atom."""
    return pooled(point, lambda arrays: arrays["volume_A3"] / atoms_of(point))


def expansion_per_K(points: Sequence[PropertyPoint]) -> Estimate:
    """The least-squares slope of (ln V)/3 against temperature.

    It is taken within each arrangement, since their volumes differ by more than their slopes do.
    """
    kelvin = np.array([point.temperature_K for point in points])
    weights = (kelvin - kelvin.mean()) / (kelvin.var() * len(kelvin))
    groups = [by_arrangement(point.runs) for point in points]
    slopes: list[list[Any]] = []
    for arrangement in sorted(set(groups[0]).intersection(*groups)):
        runs = [group[arrangement] for group in groups]
        replicas = min(len(each) for each, t in zip(runs, kelvin, strict=True) if t)
        slopes.append(
            [
                sum(
                    weight * np.log(each[replica % len(each)]["volume_A3"]) / 3
                    for weight, each in zip(weights, runs, strict=True)
                )
                for replica in range(replicas)
            ]
        )
    return pool_series(slopes, sampled_ps(points[-1]))


def _root_mean_squares(point: PropertyPoint, name: str, weights: np.ndarray) -> dict[str, Estimate]:
    """By element and together, of those that have a weight."""
    used = weights > 0
    values = {
        element: column(point, name, index).root()
        for index, element in enumerate(elements_of(point))
        if used[index]
    }
    shares = weights[used] / weights[used].sum()
    together = pooled(point, lambda arrays: arrays[name][:, used] @ shares)
    return values | {ALL: together.root()}


def displacements_A(point: PropertyPoint) -> dict[str, Estimate]:
    """Root mean square, of each atom from its own mean position."""
    return _root_mean_squares(point, "thermal_square_A2", point.runs[0].arrays["counts"])


def distortions_A(point: PropertyPoint) -> dict[str, Estimate]:
    """Root mean square, of each atom's mean position from the average structure."""
    return _root_mean_squares(point, "static_square_A2", point.runs[0].arrays["counts"])


@dataclass(frozen=True)
class Bonds:
    coordination: float
    length_A: Estimate
    spread_A: Estimate
    """The standard deviation of the lengths at an instant."""
    instant_split_A: Estimate
    lasting_split_A: Estimate


def bonds_of(point: PropertyPoint) -> dict[str, Bonds]:
    """For each cation."""
    return {
        element: Bonds(
            coordination,
            column(point, "bond_A", index),
            column(point, "bond_variance_A2", index).root(),
            column(point, "instant_split_A", index),
            column(point, "lasting_split_A", index),
        )
        for index, element in enumerate(elements_of(point))
        if math.isfinite(coordination := column(point, "coordination", index).mean)
    }


def radial_distributions(point: PropertyPoint) -> dict[tuple[str, str], Curve]:
    blocks = [
        [block for arrays in replicas for block in arrays["rdf"]]
        for replicas in by_arrangement(point.runs).values()
    ]
    pairs = combinations_with_replacement(elements_of(point), 2)
    radii = point.runs[0].arrays["rdf_radii_A"]
    return {
        pair: Curve(radii, mean, error)
        for pair, mean, error in zip(pairs, *pool_samples(blocks), strict=True)
    }


def warren_cowley(point: PropertyPoint) -> dict[tuple[str, int, str, str], Estimate]:
    """By sublattices, shell and the two elements."""
    lines = point.runs[0].arrays["order_names"].tobytes().decode().splitlines()
    return {
        (sites, int(shell), first, second): column(point, "order", index)
        for index, (sites, shell, first, second) in enumerate(line.split("\t") for line in lines)
    }


def end_member_fractions(point: PropertyPoint) -> np.ndarray:
    """The nearest to the formula's that hold exactly the atoms of the cell.

    A cell may round the composition, and an atom's energy is eV where ΔH is meV.
    """

    def shares(arrays: Arrays) -> np.ndarray:
        return (
            np.bincount(arrays["numbers"], arrays["counts"], len(SYMBOLS)) / arrays["counts"].sum()
        )

    nominal = np.array([end.fraction for end in point.end_members])
    if not point.end_members or not all(end.runs for end in point.end_members):
        return nominal
    members = np.transpose([shares(end.runs[0].arrays) for end in point.end_members])
    return nominal + np.linalg.lstsq(members, shares(point.runs[0].arrays) - members @ nominal)[0]


def mixing_enthalpy_meV(point: PropertyPoint) -> Estimate:
    """For each atom: H − Σ x H_end, where H = U + K + PV.

    K has the same mean in every cell, so U − K serves as well. That is far less noisy, as the
    thermostat moves U and K together, and it does not feel the three modes that a cell lacks.
    """
    if point.pressure_GPa is None:
        return UNKNOWN
    if not point.end_members:
        return Estimate(0.0, 0.0) if point.runs[0].arrays["is_pure"][0] else UNKNOWN
    pressure = point.pressure_GPa / GPA_PER_EV_A3

    def enthalpy(arrays: Arrays) -> np.ndarray:
        whole = arrays["potential_eV"] - arrays["kinetic_eV"] + pressure * arrays["volume_A3"]
        return 1000 * whole / arrays["counts"].sum()

    own = pooled(point, enthalpy)
    ends = [
        pooled(point, enthalpy, end.runs).times(x)
        for end, x in zip(point.end_members, end_member_fractions(point), strict=True)
    ]
    variance = own.error**2 + np.nansum([end.error**2 for end in ends])
    return Estimate(own.mean - sum(end.mean for end in ends), math.sqrt(variance))


@dataclass(frozen=True)
class Elasticity:
    constants_GPa: dict[tuple[int, int], Estimate]
    """C_ij for 1 ≤ i ≤ j ≤ 6."""
    cubic_GPa: list[Estimate]
    """C11, C12 and C44 over their three directions; unknown unless the lattice is cubic."""
    moduli: list[Estimate]
    """As `elastic.moduli`."""


def mean_stiffness_GPa(point: PropertyPoint) -> np.ndarray:
    groups = by_arrangement(point.runs).values()
    means = [[arrays["stiffness_GPa"].mean(axis=0) for arrays in each] for each in groups]
    return elastic.symmetric(pool_samples(means)[0])


def elasticity(point: PropertyPoint) -> Elasticity:
    """A modulus is that of the mean tensor, with the error of its first-order change."""
    mean, units = mean_stiffness_GPa(point), np.eye(36).reshape(36, 6, 6)

    def linear(value: float, gradient: np.ndarray) -> Estimate:
        return pooled(
            point,
            lambda arrays: (
                value
                + (elastic.symmetric(arrays["stiffness_GPa"]) - mean).reshape(-1, 36) @ gradient
            ),
        )

    constants = {
        (i + 1, j + 1): linear(mean[i, j], units[6 * i + j].ravel())
        for i, j in combinations_with_replacement(range(6), 2)
    }
    cubic = [UNKNOWN] * 3
    if is_cubic := point.runs[0].arrays["is_cubic"][0]:
        gradients = np.array([elastic.cubic_averages(unit) for unit in units]).T
        cubic = list(map(linear, elastic.cubic_averages(mean), gradients))
    with_symmetry = elastic.as_cubic if is_cubic else elastic.symmetric
    values = elastic.moduli(with_symmetry(mean))
    changes = [elastic.moduli(with_symmetry(mean + _STEP_GPA * unit)) - values for unit in units]
    moduli = list(map(linear, values, np.transpose(changes) / _STEP_GPA))
    return Elasticity(constants, cubic, moduli)


@dataclass(frozen=True)
class Tension:
    strength_GPa: Estimate
    strain: Estimate
    modulus_GPa: Estimate


def strength_of(arrays: Arrays) -> tensile.Strength:
    return tensile.find_strength(arrays["strain"], arrays["stress_GPa"])


def tension(point: PropertyPoint) -> Tension:
    """Over each run's own peak, since the peak of a mean curve is too low."""
    return Tension(
        pooled(point, lambda arrays: np.array(strength_of(arrays).stress_GPa)),
        pooled(point, lambda arrays: np.array(strength_of(arrays).strain)),
        pooled(point, lambda arrays: np.array(strength_of(arrays).modulus_GPa)),
    )


def stress_strain(point: PropertyPoint) -> Curve:
    """The mean curve, as far as every run went."""
    size = min(len(run.arrays["strain"]) for run in point.runs)
    groups = by_arrangement(point.runs).values()
    mean, error = pool_samples([[arrays["stress_GPa"][:size] for arrays in g] for g in groups])
    return Curve(point.runs[0].arrays["strain"][:size], mean, error)
