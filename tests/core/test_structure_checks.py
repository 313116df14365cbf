import ase
import ase.build
import numpy as np
import pytest
from ase.collections import g2
from ase.geometry import minkowski_reduce
from ase.neighborlist import neighbor_list

from mdflow.core.errors import InputError, located
from mdflow.core.formats.extxyz import read_frames
from mdflow.core.structure_checks import check_system
from mdflow.core.system import System


def check(atoms, path=None):
    with located(path):
        check_system(System(atoms.numbers, atoms.positions, atoms.cell.array, tuple(atoms.pbc)))


def magnesia(repeats=2):
    return ase.build.bulk("MgO", "rocksalt", 4.2, cubic=True).repeat(repeats)


def test_every_reference_structure_is_accepted(reference_data):
    frames = [frame for path in reference_data.rglob("*.xyz") for frame in read_frames(path)]
    assert len(frames) > 300
    for frame in frames:
        check_system(frame.system)


@pytest.mark.parametrize("boxed", [False, True])
def test_molecules_at_the_origin_are_accepted(boxed):
    for molecule in g2:
        if boxed:
            molecule.cell, molecule.pbc = [15, 15, 15], True
        check(molecule)


def test_slabs_wires_and_unwrapped_crystals_are_accepted():
    check(ase.build.fcc111("Cu", (2, 2, 3)))
    check(ase.build.graphene())
    check(ase.build.nanotube(6, 0, length=1))
    check(ase.build.bulk("C"))
    crystal = magnesia()
    crystal.positions += np.random.default_rng(0).integers(-99, 99, (64, 3)) @ crystal.cell.array
    check(crystal)
    crystal.cell = np.array([[1, 0, 0], [300, 1, 0], [-40, 70, -1]]) @ crystal.cell.array
    check(crystal)


def test_overlapping_atoms_are_named(tmp_path):
    crystal = magnesia()
    crystal.positions[9] = crystal.positions[0] + [0.3, 0, 0]
    with pytest.raises(InputError, match=r"a.xyz: atoms 1 \(Mg\) and 10 \(O\).* 0.300 Å apart\."):
        check(crystal, tmp_path / "a.xyz")
    crystal.positions[9] = [8.3, 8.3, 8.3]
    with pytest.raises(InputError, match=r"1 \(Mg\) and 10 \(O\).* 0.173 Å apart across"):
        check(crystal)
    crystal.pbc = [True, True, False]
    check(crystal)


def test_overlaps_agree_with_ase_in_sheared_and_partly_open_cells():
    random = np.random.default_rng(1)
    verdicts = []
    for _ in range(200):
        cell = random.normal(0, 3, (3, 3))
        atoms = ase.Atoms("Cu3", random.normal(0, 9, (3, 3)), cell=cell)
        atoms.pbc = random.random(3) < 0.85
        compact = atoms.copy()
        compact.cell = minkowski_reduce(cell, atoms.pbc)[0]
        compact.wrap()
        overlaps = len(neighbor_list("d", compact, 0.45 * 2 * 1.01)) > 0
        verdicts.append(overlaps)
        if overlaps:
            with pytest.raises(InputError, match=r"overlap|flat"):
                check(atoms)
        else:
            check(atoms)
    assert 30 < sum(verdicts) < 170


@pytest.mark.parametrize(
    "crystal",
    [
        magnesia(1),
        magnesia(12),
        ase.build.bulk("MgO", "rocksalt", 4.2),
        ase.build.bulk("Fe", cubic=True),
        ase.build.bulk("Mg"),
    ],
    ids=len,
)
def test_fractional_coordinates_are_recognised(crystal):
    check(crystal)
    crystal.positions = crystal.get_scaled_positions()
    with pytest.raises(InputError, match="fractional coordinates"):
        check(crystal)


def test_a_heap_of_atoms_at_one_point_is_an_overlap():
    with pytest.raises(InputError, match=r"^atoms 1 \(H\) and 2 \(H\)"):
        check_system(System(np.ones(200_000, int), np.zeros((200_000, 3)), np.eye(3) * 50))


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (np.zeros((3, 3)), "no such vector"),
        (np.diag([9, 9, 0]), "periodic along c"),
        ([[9, 0, 0], [0, 9, 0], [9, 9, 0]], "flat"),
        ([[9, 0, 0], [0, 9, 0], [np.pi, np.e, 1e-9]], "flat"),
        ([[9, 0, 0], [18, 0, 0], [0, 0, 9]], "flat"),
        (np.diag([9, 9, 0.8]), "its own periodic image"),
        (np.diag([9, 9, np.nan]), "not finite"),
        (np.diag([9, 9, 1e200]), "beyond"),
    ],
)
def test_bad_cells_are_refused(cell, message):
    with pytest.raises(InputError, match=message):
        check_system(System(np.array([29]), np.zeros((1, 3)), np.array(cell)))
