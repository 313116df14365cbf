"""What any solid should be like, whatever its potential: its bonds and its fastest vibration."""

import math

import numpy as np

from mdflow.core.elements import ATOMIC_NUMBERS, SYMBOLS
from mdflow.core.system import System, periodic_images

LEAST_STEPS_PER_PERIOD = 10.0
"""With fewer, velocity Verlet is wrong in the frequency by (ωΔt)²/24, which is over 1.6%."""
MAX_BOND_MISFIT_A = 0.2

# The length of each element's bond to oxygen at a valence of 1, by atomic number; 0 if unknown.
# They follow from O'Keeffe and Brese's parameters of 1991, but Si fits quartz and Cu tenorite.
_UNIT_BONDS_PM = """
    94 0 150 139 138 139 135 126 121 0 184 174 170 162 170 165 162 0 215 198 186 181 177 174 175
    174 168 163 168 166 174 178 183 180 176 0 225 211 201 195 192 191 0 177 175 166 168 184 190
    196 200 203 195 0 243 232 219 216 214 212 0 209 208 207 205 203 202 200 200 197 197 194 193
    193 193 0 194 0 0 188 217 210 212 0 0 0 0 0 0 219 0 211
"""
_UNIT_BONDS_A = np.array([0, *_UNIT_BONDS_PM.split()], dtype=float) / 100
_UNIT_BONDS_A = np.pad(_UNIT_BONDS_A, (0, len(SYMBOLS) - len(_UNIT_BONDS_A)))
_UNIT_BONDS_A[_UNIT_BONDS_A == 0] = 2.0
_SOFTNESS_A, _REACH_A, _TYPICAL_BOND_A = 0.37, 5.0, 2.2
_SOFT_MODULUS_GPA = 50.0
_SAMPLED_ATOMS = 24
_OXYGEN_THZ, _OXYGEN_AMU = 20.0, 16.0


def bond_misfit_A(system: System, pressure_GPa: float = 0.0) -> float | None:
    """By how much bonds are longer than an oxide's; below zero if shorter. None with no oxygen.

    An oxygen's bond valences, exp((R − r)/0.37 Å), add up to 2 in any oxide. This is the change of
    every r that would make them. What `pressure_GPa` would do to a soft solid is excused.
    """
    oxygens = np.flatnonzero(system.numbers == ATOMIC_NUMBERS["O"])
    if not len(oxygens):
        return None
    wrapped = system.positions @ np.linalg.inv(system.cell)
    wrapped -= np.floor(wrapped) * system.periodic
    atoms, shifts = periodic_images(wrapped, system.cell, system.periodic, _REACH_A, half=False)
    images, unit_A = (wrapped[atoms] + shifts) @ system.cell, _UNIT_BONDS_A[system.numbers[atoms]]
    valences = []
    for centre in wrapped[np.random.default_rng(0).permutation(oxygens)[:_SAMPLED_ATOMS]]:
        distances = np.linalg.norm(images - centre @ system.cell, axis=1)
        bonded = (distances > 1e-6) & (distances < _REACH_A)
        valences.append(np.exp((unit_A[bonded] - distances[bonded]) / _SOFTNESS_A).sum())
    misfit = -_SOFTNESS_A * math.log(max(float(np.median(valences)), 1e-3) / 2)
    # Murnaghan's equation of state, with dB/dP = 4.
    squeeze = 1 - (1 + 4 * max(pressure_GPa, 0) / _SOFT_MODULUS_GPA) ** (-1 / 12)
    return misfit if misfit > 0 else min(misfit + _TYPICAL_BOND_A * squeeze, 0.0)


def odd_bonds(system: System, pressure_GPa: float = 0.0) -> str | None:
    """A clause on bonds that no oxide has, or None."""
    misfit = bond_misfit_A(system, pressure_GPa) or 0.0
    if not abs(misfit) > MAX_BOND_MISFIT_A:
        return None
    return f"bonds are {abs(misfit):.1f} Å {'longer' if misfit > 0 else 'shorter'} than an oxide's"


def guess_top_THz(masses_amu: np.ndarray) -> float:
    """The highest frequency, if the lightest atom is bound as oxygen is in MgO. 0 if unknown."""
    lightest = float(masses_amu.min())
    return _OXYGEN_THZ * math.sqrt(_OXYGEN_AMU / lightest) if lightest > 0 else 0.0


def longest_step_fs(top_THz: float) -> float:
    """The longest time step that follows this frequency, to two digits."""
    return float(f"{1000 / (LEAST_STEPS_PER_PERIOD * top_THz):.2g}") if top_THz else math.inf
