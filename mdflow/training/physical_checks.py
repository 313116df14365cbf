"""The equation of state, elastic constants, phonons and expansion of a small cell, from any labels.

The labeller relaxes the cell and labels `probes` of it once. A potential then labels the same
frames, and `static_properties` treats both sets alike, so that only the labels differ.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.filters import FrechetCellFilter
from ase.optimize import LBFGS

from mdflow.core.system import System
from mdflow.core.units import BOLTZMANN, GPA_PER_EV_A3
from mdflow.minimiser import Relaxer
from mdflow.training.data.frames import LabelledFrame
from mdflow.training.data.labelling import LabelFailure
from mdflow.training.data.starting_frames import UnitCell, rounded, supercell

STRETCHES = np.linspace(-0.02, 0.03, 6)
"""Linear strains of the equation of state."""
STRAIN = 0.005
DISPLACEMENT_A = 0.02
RELAXED_EV_A = 0.02
MAX_RELAXATION_STEPS = 60
SETTLED_EV_A, MAX_SETTLING_STEPS = 0.001, 500
"""Likewise where imaginary modes are sought, since the soft modes settle last."""
SWELLING = 0.01
"""The linear strain of the second set of phonons."""
SOFT_THZ = 2.0
"""A mode that is softer for the labeller has a Grüneisen parameter that says little."""
_NUDGE_A = 0.03
_VOIGT = ([0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1])


class NoStress(LabelFailure):
    """The labeller gives no stress, so trying again is of no use."""


@dataclass(frozen=True, eq=False)
class StaticProperties:
    """The equation of state, clamped-ion elastic constants and phonons of a cell at 0 K."""

    volumes_A3_atom: np.ndarray
    energies_eV_atom: np.ndarray
    volume_A3_atom: float
    """At the minimum of a third-order Birch–Murnaghan fit; NaN if it has none."""
    bulk_modulus_GPa: float
    elastic_GPa: np.ndarray
    """(6, 6) in Voigt order."""
    phonons_THz: np.ndarray | None
    """Sorted, at the wave vectors that fit the cell, less the three translations.

    An imaginary frequency is negative.
    """
    swollen_THz: np.ndarray | None = None
    """The same, with the cell stretched by SWELLING."""

    def gruneisen(self, labeller: "StaticProperties") -> float:
        """The mean of γ = −d ln ν/d ln V over the modes that are stiff for the labeller."""
        own, theirs = (np.array([p.phonons_THz, p.swollen_THz]) for p in (self, labeller))
        before, after = own[:, theirs.min(axis=0) > SOFT_THZ]
        return float(np.mean(2 * (before - after) / (before + after)) / (3 * np.log1p(SWELLING)))

    def expansion_per_K(self, labeller: "StaticProperties") -> float:
        """The classical, quasi-harmonic α = γ k_B/(B v), of a length."""
        stiffness_eV = self.bulk_modulus_GPa / GPA_PER_EV_A3 * self.volume_A3_atom
        return self.gruneisen(labeller) * BOLTZMANN / stiffness_eV


def check_cell(crystal: UnitCell, atoms: tuple[int, int], seed: Sequence[int]) -> System:
    """The largest n × n × n cell in the range if the crystal is ordered, else the smallest.

    Without symmetry, phonons need six frames for each atom.
    """
    edges = np.cbrt(np.array(atoms) / len(crystal.sites)).round(9)
    edge = min(np.floor(edges[1]), np.inf if crystal.variety == 1 else np.ceil(edges[0]))
    shape = max(1, int(edge)) * np.eye(3, dtype=int)
    return rounded(supercell(crystal, shape, np.random.default_rng(seed)))


def most_probes(crystal: UnitCell, cell: System, phonon_sets: int) -> int:
    """At most how many `probes` its check cell has. An ordered one repeats its unit cell."""
    displaced = len(cell) if crystal.variety > 1 else len(crystal.sites)
    return len(STRETCHES) + 12 + 6 * displaced * phonon_sets


def nudged(system: System, seed: Sequence[int]) -> System:
    """Off the ideal sites, whose symmetry can hold a relaxation on a saddle."""
    moves = np.random.default_rng([*seed, 1]).normal(0, _NUDGE_A, (len(system), 3))
    return rounded(System(system.numbers, system.positions + moves, system.cell))


class _LabelCalculator(Calculator):
    implemented_properties = ["energy", "free_energy", "forces", "stress"]  # noqa: RUF012

    def __init__(self, label: Callable[[System], LabelledFrame]) -> None:
        super().__init__()
        self.label_of = label

    def calculate(self, atoms: Any = None, *arguments: Any) -> None:
        super().calculate(atoms, *arguments)
        frame = self.label_of(rounded(System.from_atoms(atoms)))
        self.results = {"energy": frame.energy, "free_energy": frame.energy}
        self.results |= {"forces": frame.forces, "stress": stress_of(frame)}


def stress_of(frame: LabelledFrame) -> np.ndarray:
    if frame.virial is None:
        raise NoStress("it gives no stress")
    return -frame.virial[_VOIGT] / frame.system.volume


class _LabelRelaxer(Relaxer):
    def __init__(self, label: Callable[[System], LabelledFrame]) -> None:
        self._label = label

    def _evaluate(self, system: System) -> tuple[float, np.ndarray, np.ndarray]:
        frame = self._label(rounded(system))
        stress_of(frame)
        return frame.energy, frame.forces, np.asarray(frame.virial)


def settle(system: System, label: Callable[[System], LabelledFrame]) -> System:
    """As `relax`, but to a true minimum: ASE's optimiser can stall beside a saddle."""
    ends: Any = {"tolerance_eV_A": SETTLED_EV_A, "iterations": MAX_SETTLING_STEPS}
    return rounded(_LabelRelaxer(label).relax(system, 0.0, keeps_shape=True, **ends).system)


def relax(system: System, label: Callable[[System], LabelledFrame]) -> System:
    """Relax the positions and the volume, keeping the cell's shape."""
    atoms = Atoms(system.numbers, system.positions, cell=system.cell, pbc=True)
    atoms.calc = _LabelCalculator(label)
    with_volume: Any = FrechetCellFilter(atoms, hydrostatic_strain=True)
    LBFGS(with_volume, logfile=None).run(RELAXED_EV_A, MAX_RELAXATION_STEPS)
    return rounded(System.from_atoms(atoms))


def probes(system: System, phonon_sets: int) -> list[System]:
    """The stretched, strained and displaced copies that `static_properties` needs labels for."""
    strains = [stretch * np.eye(3) for stretch in STRETCHES]
    for row, column in zip(*_VOIGT, strict=True):
        strain = np.zeros((3, 3))
        strain[row, column] += STRAIN / 2
        strain[column, row] += STRAIN / 2
        strains += [strain, -strain]
    moves = [(system.positions @ strain, system.cell @ strain) for strain in strains]
    for stretch in (0, SWELLING)[:phonon_sets]:
        for atom, *vector in _phonopy(system).displacements:
            push = np.outer(np.arange(len(system)) == atom, vector)
            moves.append((stretch * system.positions + push, stretch * system.cell))
    return [
        rounded(System(system.numbers, system.positions + shift, system.cell + growth))
        for shift, growth in moves
    ]


def _phonopy(system: System) -> Any:
    from phonopy import Phonopy
    from phonopy.structure.atoms import PhonopyAtoms

    cell = PhonopyAtoms(system.symbols, cell=system.cell, positions=system.positions)
    phonopy = Phonopy(cell, np.eye(3, dtype=int), primitive_matrix=np.eye(3), symprec=1e-3)
    phonopy.generate_displacements(DISPLACEMENT_A, is_plusminus=True)
    return phonopy


def static_properties(system: System, frames: Sequence[LabelledFrame]) -> StaticProperties:
    """The properties of `system`, from its labelled `probes`."""
    strained, displaced = len(STRETCHES), len(STRETCHES) + 12
    volumes = np.array([frame.system.volume for frame in frames[:strained]]) / len(system)
    energies = np.array([frame.energy for frame in frames[:strained]]) / len(system)
    stresses = np.array([stress_of(frame) for frame in frames[strained:displaced]])
    elastic = (stresses[0::2] - stresses[1::2]) / (2 * STRAIN) * GPA_PER_EV_A3
    spectra: list[np.ndarray | None] = [None, None]
    if rest := frames[displaced:]:
        phonopy = _phonopy(system)
        count = len(phonopy.displacements)
        for index in range(len(rest) // count):
            # At Γ the frequencies need only the forces, so the swollen cell can use this one.
            phonopy.forces = [frame.forces for frame in rest[index * count :][:count]]
            phonopy.produce_force_constants()
            phonopy.symmetrize_force_constants()
            phonopy.run_qpoints([[0, 0, 0]])
            modes = phonopy.qpoints.frequencies[0]
            spectra[index] = np.sort(modes[np.argsort(abs(modes))[3:]])
    minimum = _birch_murnaghan(volumes, energies)
    return StaticProperties(volumes, energies, *minimum, (elastic + elastic.T) / 2, *spectra)


def _birch_murnaghan(volumes: np.ndarray, energies: np.ndarray) -> tuple[float, float]:
    """V0 and B = V E''(V) of the Birch–Murnaghan form, which is a cubic in x = V^(−2/3)."""
    energy = np.polynomial.Polynomial.fit(volumes ** (-2 / 3), energies, 3)
    roots = energy.deriv().roots().astype(complex)
    for x in roots[np.isreal(roots)].real.tolist():
        if x > 0 and (curvature := float(energy.deriv(2)(x))) > 0:
            return x**-1.5, 4 / 9 * curvature * x**3.5 * GPA_PER_EV_A3
    return np.nan, np.nan


def differences(
    potential: StaticProperties, labeller: StaticProperties, is_mixed: bool = False
) -> dict[str, float]:
    """How far the potential is from the labeller, under the names of the gate's thresholds."""
    elastic = np.linalg.norm(potential.elastic_GPa - labeller.elastic_GPa)
    found = {
        "lattice_percent": abs(np.cbrt(potential.volume_A3_atom / labeller.volume_A3_atom) - 1),
        "bulk_modulus_percent": abs(potential.bulk_modulus_GPa / labeller.bulk_modulus_GPa - 1),
        "elastic_percent": elastic / np.linalg.norm(labeller.elastic_GPa),
    }
    found = {name: 100 * float(value) for name, value in found.items()}
    if potential.phonons_THz is not None and labeller.phonons_THz is not None:
        squares = (potential.phonons_THz - labeller.phonons_THz) ** 2
        found["phonon_THz"] = float(np.sqrt(squares.mean()))
        if is_mixed:  # An ordered cell keeps its symmetry, and so may be on a saddle for both.
            lowest = min(0, labeller.phonons_THz[0])
            found["imaginary_THz"] = float(max(0, lowest - potential.phonons_THz[0]))
    if labeller.swollen_THz is not None:
        for name, of in (
            ("gruneisen_percent", StaticProperties.gruneisen),
            ("expansion_percent", StaticProperties.expansion_per_K),
        ):
            found[name] = 100 * abs(of(potential, labeller) / of(labeller, labeller) - 1)
    return found
