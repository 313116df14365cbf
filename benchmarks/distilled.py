"""Judge a shipped potential against its teacher, Nequix, on what κ depends on.

python benchmarks/distilled.py magnesia [NEP]    elastic constants, TO(Γ) and κ; needs phono3py
python benchmarks/distilled.py frames NAME [NEP] errors on new MD frames of mixed cells at 900 K
python benchmarks/distilled.py cost DATA         an atom-step, beside the published J14 potential
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.build import bulk
from scipy.optimize import brentq

from mdflow import NepCalculator
from mdflow.core.formats.nep_file import read_nep
from mdflow.core.shipped import shipped_potentials
from mdflow.core.system import System, strain_tensor
from mdflow.core.units import GPA_PER_EV_A3
from mdflow.engine import select_backend
from mdflow.study.study_file import read_study
from mdflow.training.data.frames import LabelledFrame
from mdflow.training.data.starting_frames import UnitCell, cube
from mdflow.training.exploration import MdConditions, run_md
from mdflow.training.sweep import md_speeds
from mdflow.training.teachers.calculators import Nequix
from mdflow.training.validation import compare
from mdflow.workflow.training.materials import describe_crystal


def _stress(atoms: Atoms, calculator: Any, strain: Any = 0) -> np.ndarray:
    atoms = atoms.copy()
    atoms.set_cell(atoms.cell @ (np.eye(3) + strain), scale_atoms=True)
    return calculator.get_stress(atoms) * GPA_PER_EV_A3


def magnesia(calculator: Any, mesh: int = 15) -> dict[str, float]:
    """At the calculator's own lattice constant, with isotopes, and with no LO–TO splitting."""
    from phono3py import Phono3py
    from phonopy.structure.atoms import PhonopyAtoms

    constant = brentq(lambda a: _stress(bulk("MgO", "rocksalt", a), calculator)[0], 4.1, 4.4)
    atoms = bulk("MgO", "rocksalt", constant, cubic=True)
    normal, shear = (
        np.subtract(*(_stress(atoms, calculator, strain_tensor(k, e)) for e in (0.005, -0.005)))
        / 0.01
        for k in (0, 3)
    )
    cell = PhonopyAtoms(atoms.get_chemical_symbols(), cell=atoms.cell, positions=atoms.positions)
    phonons = Phono3py(cell, [2, 2, 2], "F", phonon_supercell_matrix=[4, 4, 4])
    phonons.generate_displacements(distance=0.03)
    phonons.generate_fc2_displacements(distance=0.03)

    def forces(cells: Any) -> np.ndarray:
        frames = (Atoms(c.symbols, c.positions, cell=c.cell, pbc=True) for c in cells)
        return np.array(list(map(calculator.get_forces, frames)))

    phonons.forces = forces(phonons.supercells_with_displacements)
    phonons.phonon_forces = forces(phonons.phonon_supercells_with_displacements)
    phonons.produce_fc3()
    phonons.produce_fc2()
    phonons.symmetrize_fc3()
    phonons.symmetrize_fc2()
    phonons.mesh_numbers = [mesh] * 3
    phonons.init_phph_interaction()
    phonons.run_thermal_conductivity(temperatures=[300], is_isotope=True)
    return {
        "a (Å)": constant,
        "C11 (GPa)": normal[0],
        "C12 (GPa)": normal[1],
        "C44 (GPa)": shear[3],
        "TO (THz)": phonons.thermal_conductivity.frequencies[0, 3],
        "κ (W/m/K)": phonons.thermal_conductivity.kappa[0, 0, 0],
    }


def _mixed_crystals(name: str) -> Iterator[tuple[str, UnitCell]]:
    study, document = read_study(
        shipped_potentials().get(name, Path(name)).with_name("recipe.yaml")
    )
    for material in study.materials:
        described = describe_crystal(study.settings_of(material), study.training, document)
        if (crystal := UnitCell.from_sites(**described)).variety > 1:
            yield material, crystal


def frames(name: str, nep: Path) -> None:
    """The cells are over twice as large as any in training, and their seed is not the recipe's."""
    model, teacher, backend, every = read_nep(nep), Nequix(), select_backend("cpu", 1), []
    for material, crystal in _mixed_crystals(name):
        own, rng = [], np.random.default_rng(900)
        for _ in range(4):
            run = run_md(
                cube(crystal, 170, rng), model, MdConditions(900, 0, 2, 4), 4, rng, backend
            )
            own += [_labelled(system, teacher) for system in run.snapshots[2:]]
        every += own
        print(material, len(own), compare(model, own, backend).errors())
    print("All", len(every), compare(model, every, backend).errors())


def _labelled(system: System, teacher: Any) -> LabelledFrame:
    atoms = Atoms(system.numbers, system.positions, cell=system.cell, pbc=True, calculator=teacher)
    labels = (atoms.get_potential_energy(), atoms.get_forces(), atoms.get_stress())
    return LabelledFrame.from_stress(system, *labels)


def cost(data: Path) -> None:
    backend, rng = select_backend("cpu", 1), np.random.default_rng(0)
    cases = {"published": (data / "j14" / "nep.txt", "rocksalt-oxides", "J14")}
    for name, material in (("rocksalt-oxides", "J14"), ("fluorite-oxides", "Five")):
        cases[name] = (shipped_potentials()[name], name, material)
    speeds: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(3):
        for name, (path, recipe, material) in cases.items():
            cell = cube(dict(_mixed_crystals(recipe))[material], 2000, rng)
            speeds[name] += md_speeds([read_nep(path)], cell, backend)
    for name, own in speeds.items():
        ratio = np.median(np.divide(speeds["published"], own))
        print(f"{name}: {np.median(own):.3g} atom-steps/s, {ratio:.2f} of the published cost")


if __name__ == "__main__":
    task, *given = sys.argv[1:]
    if task == "magnesia":
        path = given[0] if given else shipped_potentials()["rocksalt-oxides"]
        for label, each in (("Potential", NepCalculator(path)), ("Teacher", Nequix())):
            print(label, *(f"{key} {value:.4g}" for key, value in magnesia(each).items()), sep="; ")
    elif task == "frames":
        frames(given[0], Path(given[1]) if given[1:] else shipped_potentials()[given[0]])
    else:
        cost(Path(given[0]))
