"""Elastic constants and phonons, against ASE and phonopy with calorine's forces."""

import re
from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms, units
from ase.optimize import BFGS
from calorine.calculators import CPUNEP
from models import rock_salt, toy_model

from mdflow.core.errors import InputError
from mdflow.core.formats.extxyz import write_system
from mdflow.core.formats.nep_file import write_nep
from mdflow.core.system import System
from mdflow.gpumd.formats.finished_run_in import read_finished_run_in
from mdflow.gpumd.replay.native_run import run_folder

# The oxygen is off its site, so that the dynamical matrices are complex.
PRIMITIVE = System(
    np.array([12, 8]), np.array([[0, 0, 0], [2.2, 0.05, -0.03]]), 2.1 * (1 - np.eye(3))
)
PATHS = "# high symmetry\n0 0 0 G\n0.5 0 0.5 X # edge\n\n.375 .375 .75 K\n#\n0.5 0.5 0.5 L\n"
OLDER = {"kpoints.in": "2\n0 0 0\n0.1 0.2 0.3\n", "basis.in": "2\n0 24\n1 16\n0\n1\n"}


@pytest.fixture
def md(tmp_path):
    def md(script, system, files=()):
        write_nep(tmp_path / "nep.txt", toy_model())
        write_system(tmp_path / "model.xyz", system)
        for name, text in {"run.in": f"potential nep.txt\n{script}\n", **dict(files)}.items():
            (tmp_path / name).write_text(text)
        said = []
        run_folder(tmp_path, "cpu", 1, 1, said.append)
        return "\n".join(said)

    return md


def test_elastic_constants_are_the_curvature_of_the_energy_that_ase_relaxes(tmp_path, md):
    system, strain = rock_salt((2, 1, 1), rattle_A=0.02, seed=1), 0.004
    md(f"compute_elastic {strain}", system)
    matrix = np.loadtxt(tmp_path / "elastic.out")
    md(f"compute_elastic {strain} cubic", system)
    cubic = np.loadtxt(tmp_path / "elastic.out", usecols=2)

    start = Atoms(system.numbers, system.positions, cell=system.cell, pbc=True)
    calculator = CPUNEP(str(tmp_path / "nep.txt"))

    def relaxed(change):
        atoms = start.copy()
        atoms.set_cell(start.cell @ (np.eye(3) + strain * change).T, scale_atoms=True)
        atoms.calc = calculator
        BFGS(atoms, logfile=None).run(1e-4)
        return atoms

    start = relaxed(0 * np.eye(3))
    zero = start.get_potential_energy()

    def energy_GPa(change):
        return (
            (relaxed(change).get_potential_energy() - zero) / system.volume / units.GPa / strain**2
        )

    xx, yy, yz, xy = (np.outer(*np.eye(3)[[a, b]]) for a, b in ((0, 0), (1, 1), (1, 2), (0, 1)))
    c11, c22, c44, c66, both = (energy_GPa(e) + energy_GPa(-e) for e in (xx, yy, yz, xy, xx + yy))
    expected = [c11, c22, c44, c66, (both - c11 - c22) / 2]
    assert matrix[[0, 1, 3, 5, 0], [0, 1, 3, 5, 1]] == pytest.approx(expected, abs=0.2)

    keeping_volume = np.diag([0, 0, strain / (1 - strain**2)])
    bulk = (energy_GPa(np.eye(3)) + energy_GPa(-np.eye(3))) / 9
    shear = energy_GPa(xx - yy + keeping_volume)
    c44 = energy_GPa(xy + xy.T + keeping_volume) / 2
    assert cubic == pytest.approx([bulk + 2 * shear / 3, bulk - shear / 3, c44], abs=0.2)


def phonopy_matrices(folder, fractions, masses=None):
    """In eV/Å²/amu, from a cell so small that many images are equally near."""
    phonopy = pytest.importorskip("phonopy")
    unit = phonopy.structure.atoms.PhonopyAtoms(
        PRIMITIVE.symbols,
        cell=PRIMITIVE.cell,
        positions=PRIMITIVE.positions,
        masses=PRIMITIVE.masses if masses is None else masses,
    )
    peer = phonopy.Phonopy(unit, np.diag([4, 3, 2]), primitive_matrix=np.eye(3))
    peer.generate_displacements(0.005, is_plusminus=True, is_diagonal=False)
    calculator = CPUNEP(str(folder / "nep.txt"))
    peer.forces = [
        calculator.get_forces(Atoms(one.numbers, one.positions, cell=one.cell, pbc=True))
        for one in peer.supercells_with_displacements
    ]
    peer.produce_force_constants()
    peer.run_qpoints(fractions, with_dynamical_matrices=True)
    return peer.qpoints.dynamical_matrices


def omega_squared(matrices):
    return np.linalg.eigvalsh(matrices) * (1000 * units.fs) ** 2


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=5e-4 * abs(expected).max())


def test_a_dispersion_along_two_paths_is_phonopys(tmp_path, md):
    said = md("replicate 4 3 2\ncompute_phonon 0.005", PRIMITIVE, {"kpoints.in": PATHS})
    assert "thinner than twice" in said
    x, k, last = np.array([[0.5, 0, 0.5], [0.375, 0.375, 0.75], [0.5, 0.5, 0.5]])
    fractions = np.r_[np.linspace(0, x, 101), np.linspace(k, last, 101)[1:]]
    expected = phonopy_matrices(tmp_path, fractions)
    real, imaginary = np.hsplit(np.loadtxt(tmp_path / "D.out"), 2)
    assert_close((real + 1j * imaginary).reshape(-1, 6, 6), expected)
    assert abs(expected.imag).max() > 0.01 * abs(expected).max()
    table = np.loadtxt(tmp_path / "omega2.out")
    assert_close(table[:, 1:], omega_squared(expected))
    corners = 2 * np.pi / 4.2 * np.cumsum([0, 1, 0.375**0.5])
    assert table[::50, 0] == pytest.approx(np.interp(np.arange(5) / 2, range(3), corners))
    heading = (tmp_path / "omega2.out").read_text().splitlines()[0]
    assert heading == "# {:.6f} {:.6f} {:.6f} G X|K L".format(*corners)


def test_the_older_form_takes_its_unit_cell_masses_and_cutoff_from_the_user(tmp_path, md):
    order = np.random.default_rng(0).permutation(48)
    repeated = PRIMITIVE.repeated((4, 3, 2))
    system = replace(repeated, numbers=repeated.numbers[order], positions=repeated.positions[order])
    labels = order % 2
    basis = f"2\n{labels.argmin()} 30\n{labels.argmax()} 10\n" + "\n".join(map(str, labels))
    md("compute_phonon 1e5 0.005", system, OLDER | {"basis.in": basis})
    fractions = np.array([[0, 0, 0], [0.1, 0.2, 0.3]]) @ PRIMITIVE.cell.T / (2 * np.pi)
    expected = phonopy_matrices(tmp_path, fractions, [30, 10])
    assert_close(np.loadtxt(tmp_path / "omega2.out"), omega_squared(expected))

    md("compute_phonon 1 0.005", system)
    at_zero, elsewhere = np.loadtxt(tmp_path / "omega2.out")
    assert at_zero.tolist() == elsewhere.tolist() and at_zero.min() > 0

    md("compute_phonon 9 0.005", system, {"kpoints.in": "1\n0 0 0\n"})
    squares, *modes = np.fromfile(tmp_path / "eigenvector.out", "<f4").reshape(7, 6)
    vectors = np.reshape(modes, (6, 3, 2)).swapaxes(1, 2).reshape(6, 6)
    assert_close(vectors.T * squares @ vectors, expected[0].real * (1000 * units.fs) ** 2)
    assert not (tmp_path / "omega2.out").exists()


def test_they_see_the_structure_where_they_stand_and_leave_it_alone(tmp_path, md):
    steps = "velocity 300\nensemble nve\ndump_thermo 5\nrun 5\n"
    md(f"change_box 0.1\n{steps}{steps}", rock_salt(1))
    alone = (tmp_path / "thermo.out").read_text()
    measuring = "compute_elastic 0.01\ncompute_phonon 0.01\n"
    md(f"change_box 0.1\n{steps}{measuring}{steps}", rock_salt(1), {"kpoints.in": PATHS})
    assert (tmp_path / "thermo.out").read_text() == alone
    swollen = np.loadtxt(tmp_path / "elastic.out")[0, 0]
    md("compute_elastic 0.01\nchange_box 0.1", rock_salt(1))
    assert np.loadtxt(tmp_path / "elastic.out")[0, 0] > 1.05 * swollen


@pytest.mark.parametrize(
    ("line", "files", "message"),
    [
        ("compute_elastic 0.2", {}, "run.in, line 2: the strain cannot be 0.2"),
        ("compute_elastic 0.01 hexagonal", {}, "run.in, line 2: there is no symmetry 'hexagonal'"),
        ("compute_phonon 0.01", {}, "run.in, line 2: this form of compute_phonon needs kpoints.in"),
        ("compute_phonon 5 0.01", {"kpoints.in": PATHS}, "needs basis.in"),
        ("compute_phonon 5 0.01", OLDER | {"kpoints.in": PATHS}, "a cutoff goes with the older"),
        ("compute_phonon 0.01", {"kpoints.in": "#\n"}, "there are no points"),
        ("compute_phonon 0.01", {"kpoints.in": "0 0 0 G\n1/2 0 0 X"}, "line 2: cannot take this"),
        (
            "compute_phonon 0.01",
            {"kpoints.in": "0 0 0 G\n\n1 0 0 X"},
            "line 1: this point is alone",
        ),
        ("compute_phonon 0.01", {"kpoints.in": "0 0 0 G\n" * 2000}, "line 1001: cannot take this"),
        ("compute_phonon 5 0.01", OLDER | {"kpoints.in": "1e9\n"}, "line 1: the number of wave"),
        ("compute_phonon 5 0.01", OLDER | {"kpoints.in": "2\n0 0 0\n"}, "line 2: the file ends"),
        ("compute_phonon 5 0.01", OLDER | {"kpoints.in": "1\n0 0 0\n1"}, "line 3: there are more"),
        ("compute_phonon 5 0.01", OLDER | {"basis.in": "2 0 24 0 16"}, "unit cell twice"),
        ("compute_phonon 5 0.01", OLDER | {"basis.in": "2 0 24 1 16 1 0"}, "so its label is 0"),
        ("compute_phonon 5 0.01", OLDER | {"basis.in": "2 0 24 1 16 0"}, "label of atom 1 should"),
    ],
)
def test_bad_input_is_refused_but_does_not_stop_an_import(tmp_path, md, line, files, message):
    with pytest.raises(InputError, match=re.escape(message)):
        md(f"{line}\nensemble nve\nrun 1", PRIMITIVE, files)
    (run,) = read_finished_run_in(tmp_path / "run.in").runs
    assert not (run.disturbed_by or run.before)


def test_a_supercell_given_as_the_unit_cell_is_refused_for_its_size(md):
    with pytest.raises(InputError, match="201 dynamical matrices of 512 atoms pass the limit"):
        md("compute_phonon 0.01", rock_salt(4), {"kpoints.in": PATHS})
