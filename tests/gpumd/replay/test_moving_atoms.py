"""`mdflow md` with the keywords that move atoms and the box."""

import re
from dataclasses import replace

import numpy as np
import pytest
from ase import units
from ase.filters import FrechetCellFilter
from ase.io import read
from ase.optimize import BFGS
from calorine.calculators import CPUNEP
from models import rock_salt, toy_model

from benchmarks.real_run_ins import survey
from mdflow.core.formats.extxyz import read_frame, write_system
from mdflow.core.formats.nep_file import write_nep
from mdflow.core.system import System
from mdflow.core.units import BOLTZMANN, EV_PER_AMU_A2_FS2
from mdflow.engine import Devices
from mdflow.gpumd.replay.native_run import run_folder

CRYSTAL = replace(rock_salt(2), groups=np.repeat(np.arange(4), 16)[:, None])
RATTLED = replace(rock_salt(1, 0.05), groups=np.arange(8)[:, None] // 4)
DUMP = "ensemble nve\ntime_step 0\ndump_restart 1\nrun 1"


@pytest.fixture
def md(tmp_path):
    """Runs a script, and gives what was said."""

    def md(script, system=CRYSTAL):
        write_nep(tmp_path / "nep.txt", toy_model())
        write_system(tmp_path / "model.xyz", system)
        (tmp_path / "run.in").write_text(f"potential nep.txt\n{script}\n")
        said = []
        run_folder(tmp_path, "cpu", 1, 1, said.append)
        return "\n".join(said)

    return md


def final(folder):
    return read_frame(folder / "restart.xyz").system


def moves(after, before):
    """In Å, to the nearest image."""
    fractional = (after.positions - before.positions) @ np.linalg.inv(after.cell)
    return (fractional - fractional.round()) @ after.cell


def in_calorine(folder, name):
    atoms = read(folder / name)
    atoms.cell[~atoms.pbc] *= 3  # calorine takes every direction to be periodic.
    atoms.calc = CPUNEP(str(folder / "nep.txt"))
    return atoms


@pytest.mark.parametrize("line", ["sd 1e-4 500", "fire -1 500", "fire 1e-5 500 1", "fire 0 99 1 1"])
def test_minimize_finds_what_ase_finds_with_calorine(md, tmp_path, line):
    said = md(f"minimize {line}\n{DUMP}", RATTLED)
    ours, theirs = in_calorine(tmp_path, "restart.xyz"), in_calorine(tmp_path, "model.xyz")
    switches = len(line.split()) - 3
    moved = FrechetCellFilter(theirs, hydrostatic_strain=switches == 2) if switches else theirs
    BFGS(moved, logfile=None).run(fmax=1e-4)
    assert ours.get_potential_energy() == pytest.approx(theirs.get_potential_energy(), abs=1e-5)
    np.testing.assert_allclose(ours.cell, theirs.cell, atol=1e-3)
    assert abs(ours.get_forces()).max() < 2e-4
    assert float(said.split("The energy is ")[1].split()[0]) == pytest.approx(
        theirs.get_potential_energy(), abs=1e-4
    )


def test_steepest_descent_holds_a_fixed_group_and_tells_when_it_falls_short(md, tmp_path):
    assert "above the tolerance" in md("minimize sd 1e-4 2", RATTLED)
    assert "above the tolerance" not in md(f"fix 0\nminimize sd 1e-3 200\n{DUMP}", RATTLED)
    moved = np.linalg.norm(moves(final(tmp_path), RATTLED), axis=1)
    assert moved[:4].max() < 1e-9 and moved[4:].min() > 0.01


def test_replicate_orders_atoms_as_ase_and_takes_a_cell_of_one_atom(md, tmp_path):
    velocities = np.arange(24).reshape(8, 3) * 1e-4
    md(f"replicate 2 1 3\n{DUMP}", replace(RATTLED, velocities=velocities))
    ours, theirs = final(tmp_path), read(tmp_path / "model.xyz").repeat((2, 1, 3))
    assert abs(moves(ours, theirs)).max() < 1e-9 and (ours.cell == theirs.cell).all()
    assert (ours.groups.ravel() == theirs.arrays["group"]).all()
    np.testing.assert_allclose(ours.velocities, theirs.arrays["vel"])
    md(f"replicate 2 2 2\n{DUMP}", System(np.array([28]), np.zeros((1, 3)), 2.1 * (1 - np.eye(3))))
    assert len(final(tmp_path)) == 8


@pytest.mark.parametrize("periodic", [(True, True, True), (True, True, False)])
def test_change_box_between_runs_strains_cell_and_atoms(md, tmp_path, periodic):
    single_point = "dump_thermo 1\ndump_restart 1\nrun 1"
    changes = "change_box 0.2\nrun 0\nchange_box -0.6 0 0.1 0.01 0.02 0.03"
    md(f"{DUMP}\n{changes}\n{single_point}", replace(CRYSTAL, periodic=periodic))
    stretch = np.array([[8 / 8.6, 0.03, 0.02], [0.03, 1, 0.01], [0.02, 0.01, 8.7 / 8.6]])
    stretch *= 8.6 / 8.4
    np.testing.assert_allclose(final(tmp_path).cell, 8.4 * stretch, atol=1e-9)
    expected = replace(CRYSTAL, positions=CRYSTAL.positions @ stretch)
    assert abs(moves(final(tmp_path), expected)).max() < 1e-9
    energy = in_calorine(tmp_path, "restart.xyz").get_potential_energy()
    assert np.loadtxt(tmp_path / "thermo.out")[2] == pytest.approx(energy, abs=1e-3)


def test_deform_adds_a_length_each_step_from_wherever_the_barostat_left_the_cell(md, tmp_path):
    ensemble = "ensemble npt_ber 300 300 100 0 0 0 100 100 100 100\ndump_thermo 1"
    md(f"{ensemble}\nrun 10\n{ensemble}\ndeform 0.003 -0.002 0.1 1 1 0\nrun 10")
    steps = np.diff(np.loadtxt(tmp_path / "thermo.out")[9:, [9, 13, 17]], axis=0)
    np.testing.assert_allclose(steps[:, :2], [[0.003, -0.002]] * 10, atol=1e-8)
    assert 0 < abs(steps[:, 2]).max() < 0.01


def test_move_carries_a_group_that_counts_for_no_temperature(md, tmp_path):
    md("ensemble nve\ntime_step 2\nfix 0\nmove 2 0 0.01 0\ndump_thermo 5\ndump_restart 5\nrun 5")
    moved = moves(final(tmp_path), CRYSTAL).reshape(4, 16, 3)
    np.testing.assert_allclose(moved[::2], [[[0, 0, 0]] * 16, [[0, 0.1, 0]] * 16], atol=1e-9)
    kelvin, kinetic = np.loadtxt(tmp_path / "thermo.out")[:2]
    assert kinetic == pytest.approx(1.5 * 32 * BOLTZMANN * kelvin)


def test_correct_velocity_stops_a_cluster_from_drifting_and_spinning(md, tmp_path):
    """Langevin baths give it new momentum all the time."""
    cluster = replace(CRYSTAL, positions=CRYSTAL.positions + 9, cell=30 * np.eye(3))
    momenta = []
    for line in ("", "correct_velocity 10"):
        md(f"ensemble heat_lan 300 400 10 0 3\n{line}\ndump_restart 401\nrun 401", cluster)
        end = final(tmp_path)
        each = end.masses[:, None] * end.velocities
        arms = end.positions - end.masses @ end.positions / end.masses.sum()
        momenta.append(np.linalg.norm([each.sum(0), np.cross(arms, each).sum(0)], axis=1))
    assert (momenta[1] < momenta[0] / 3).all()


def test_mttk_and_then_rescaling_baths_write_gpumd_s_tables(md, tmp_path):
    baths = "ensemble heat_nhc 300 20 100 1 3\nfix 0\ncompute 0 1 100 temperature\nrun 400"
    md(f"ensemble npt_mttk temp 300 300 iso 0 0\ndump_thermo 5\nrun 10\n{baths}")
    thermo, compute = np.loadtxt(tmp_path / "thermo.out"), np.loadtxt(tmp_path / "compute.out")
    assert thermo.shape == (2, 18) and thermo[1, 9] == thermo[1, 13] != 8.4
    assert compute.shape == (4, 6) and compute[1:, [1, 3]].mean(0) == pytest.approx([400, 200], 0.2)
    assert compute[-1, 4] < 0 < compute[-1, 5]


def test_the_gpu_goes_on_from_a_minimised_and_changed_box_as_the_cpu(md, tmp_path, monkeypatch):
    pytest.importorskip("numba_cuda")
    from gpus import gpu_backend

    steps = "dump_thermo 1\nrun 2"
    between = "change_box -0.5 0 0.1 0 0 0.05\nminimize fire 0 2 1"
    script = f"replicate 2 1 1\nensemble nve\n{steps}\n{between}\n{steps}"
    md(script, RATTLED)
    on_cpu, gpu = np.loadtxt(tmp_path / "thermo.out"), gpu_backend()
    monkeypatch.setattr(Devices, "backend_for", lambda *_: gpu)
    assert gpu.description in md(script, RATTLED) and on_cpu[2, 9] < on_cpu[1, 9] - 0.5
    np.testing.assert_allclose(np.loadtxt(tmp_path / "thermo.out"), on_cpu, rtol=1e-4, atol=1e-3)


def test_the_survey_counts_plain_neps_alone_and_shortens_their_runs(md, tmp_path):
    md(DUMP)
    (tmp_path / "tersoff.txt").write_text("tersoff_1989 1 Si\n")
    for name, lines in {
        "long": "potential ../nep.txt\nensemble nve\nrun 1000000000",
        "lacking": "potential ../nep.txt\nensemble msst x 1\nrun 1",
        "incomplete": "potential nep89.txt\nensemble nve\nrun 1",
        "other": "potential ../tersoff.txt\nensemble nve\nrun 1",
    }.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "run.in").write_text(lines)
        write_system(tmp_path / name / "model.xyz", CRYSTAL)
    assert survey([tmp_path], runs=True) == {"ran": 2, "refused": 1, "accepted": 1}


def at(kelvin, factor=1.0):
    spread = np.sqrt(BOLTZMANN * kelvin / EV_PER_AMU_A2_FS2 / CRYSTAL.masses[:, None])
    signs = np.random.default_rng(0).choice([-1, 1], (64, 3))
    return replace(CRYSTAL, velocities=signs * spread * factor)


@pytest.mark.parametrize(
    ("system", "script", "words"),
    [
        (at(700, 1 / units.fs), "ensemble nvt_nhc 700 700 100", "ASE's units.* gives 700 K"),
        (at(700, 1 / units.fs), "velocity 700\nensemble nve", "ASE's units"),
        (at(20, 1 / units.fs), f"velocity 20\n{DUMP}", "ASE's units"),
        (at(300, 1 / units.fs), "ensemble nve", "ASE's units"),
        (at(500, 1 / units.Bohr), "ensemble heat_lan 500 100 10 0 2", "bohr/fs"),
        (at(500, 0.1), "ensemble nvt_ber 500 500 100", "amount to 5 K.*nm/fs"),
        (at(500, 1 / 21.877), "ensemble nvt_ber 500 500 100", "atomic units"),
        (at(5, 1000), "ensemble nvt_ber 5 5 100", "Å/ps"),
        (at(50, 100), "ensemble nvt_ber 50 50 100", "nm/ps"),
        (at(0), "velocity 300\nensemble nve", "amount to 0 K.*remove the column"),
        (at(300), "ensemble nvt_ber 2000 2000 100", None),
        (at(2000), "velocity 300\nensemble nvt_ber 2000 300 100", None),
        (at(2000), "ensemble nve", None),
    ],
    ids=range(13),
)
def test_velocities_in_a_wrong_unit_are_warned_of(md, system, script, words):
    said = md(f"{script}\ntime_step 0.01\nrun 1", system)
    assert re.search(f"Warning: the velocities .*{words}", said) if words else "Warn" not in said
