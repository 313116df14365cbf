"""Diffusion, viscosity, g(r) and every group's spectrum, against closed forms, ASE and calorine."""

from dataclasses import replace

import numpy as np
import pytest
from ase import units
from ase.geometry.rdf import get_rdf
from ase.io import read
from calorine.calculators import CPUNEP
from models import rock_salt, toy_model

from mdflow.core.errors import InputError
from mdflow.core.formats.extxyz import write_system
from mdflow.core.formats.nep_file import write_nep
from mdflow.core.system import System
from mdflow.gpumd.formats.finished_run_in import read_finished_run_in
from mdflow.gpumd.formats.run_in import read_run_in
from mdflow.gpumd.replay import radial_distribution
from mdflow.gpumd.replay.native_run import run_folder

NVT = "velocity 900\ntime_step 2\nensemble nvt_nhc 900 900 100\n"
CRYSTAL = rock_salt((2, 2, 2))
# Group 2 of the first grouping method is empty, and the second has only group 0.
LABELS = np.resize([0, 1, 3, 3, 1, 3, 3], len(CRYSTAL))
CRYSTAL = replace(CRYSTAL, groups=np.column_stack([LABELS, 0 * LABELS]))


@pytest.fixture
def md(tmp_path):
    def md(script, system=CRYSTAL):
        write_nep(tmp_path / "nep.txt", toy_model())
        write_system(tmp_path / "model.xyz", system)
        (tmp_path / "run.in").write_text(f"potential nep.txt\n{script}\n")
        said = []
        run_folder(tmp_path, "cpu", 1, 1, said.append)
        return "\n".join(said)

    return md


def heading(path):
    lines = [line[1:].split() for line in path.read_text().splitlines() if line.startswith("#")]
    return {key: values for key, *values in lines}


def test_atoms_in_free_flight_across_the_boundary_follow_the_closed_forms(tmp_path, md):
    velocities = np.array([[0.11, 0.02, -0.03], [0.09, 0.01, -0.04]])
    gas = System(np.array([12, 8]), np.array([[0, 0, 0], [9.0, 9, 9]]), 18 * np.eye(3))
    script = "time_step 2\nensemble nve\ncompute_msd 3 11\ncompute_sdc 2 7\nrun 100"
    md(script, replace(gas, velocities=velocities))
    squares = (1e6 * velocities**2).mean(axis=0)
    msd, sdc = (np.loadtxt(tmp_path / name) for name in ("msd.out", "sdc.out"))
    times = 0.006 * np.arange(11)[:, None]
    expected = np.hstack([times, squares * times**2, squares * (times - 0.003).clip(0)])
    np.testing.assert_allclose(msd, expected, rtol=1e-5)
    times = 0.004 * np.arange(7)[:, None]
    np.testing.assert_allclose(sdc, np.hstack([times, squares + 0 * times, squares * times]), 1e-5)


def test_a_shrinking_cell_is_no_displacement(tmp_path, md):
    gas = System(np.array([12, 8]), np.array([[2, 2, 2], [11.0, 11, 11]]), 18 * np.eye(3))
    squeeze = "ensemble npt_ber 1e-9 1e-9 100 1 1 100\ndump_thermo 20\ncompute_msd 1 20"
    md(f"velocity 1e-9\n{squeeze}\nrun 20", gas)
    assert np.loadtxt(tmp_path / "thermo.out")[9] < 17.5
    assert np.loadtxt(tmp_path / "msd.out")[:, 1:4].max() < 1e-9


def test_each_groups_diffusion_is_the_mean_over_its_trajectory(tmp_path, md):
    asked = "compute_msd 2 10 all_groups 0 save_every 15\ncompute_sdc 2 10 group 0 1"
    md(f"{NVT}run 5\n{asked}\ndump_xyz 2 path.xyz velocity unwrapped_position\nrun 64")
    frames = read(tmp_path / "path.xyz", ":")
    places, speeds = (
        np.array([f.arrays[n] for f in frames]) for n in ("unwrapped_position", "vel")
    )

    def at_each_lag(series, combine):
        """GPUMD's time origins, which are the same for every lag."""
        ends = [combine(series[9:], series[9 - lag : len(series) - lag]) for lag in range(10)]
        return np.mean(ends, axis=1)

    for name, samples in (("msd.out", 32), ("msd_step30.out", 15), ("msd_step60.out", 30)):
        squares = at_each_lag(places[:samples], lambda now, then: (now - then) ** 2)
        found = np.loadtxt(tmp_path / name)[:, 1:].reshape(10, 4, 6)
        assert not found[:, 2].any()
        for group in (0, 1, 3):
            expected = squares[:, np.equal(LABELS, group)].mean(axis=1)
            np.testing.assert_allclose(found[:, group, :3], expected, rtol=1e-5)
    assert len([*tmp_path.glob("msd*")]) == 3
    stated = heading(tmp_path / "msd.out")
    assert stated["num_atoms_per_group"] == ["10", "18", "0", "36"]
    assert len(stated["columns"]) == 25 and stated["columns"][-1] == "sdcz_3"
    expected = 1e6 * at_each_lag(speeds, np.multiply)[:, LABELS == 1].mean(axis=1)
    np.testing.assert_allclose(np.loadtxt(tmp_path / "sdc.out")[:, 1:4], expected, atol=1e-4)
    md(f"{NVT}run 1")
    assert not [*tmp_path.glob("msd*")] and (tmp_path / "previous-1/msd_step30.out").exists()


def test_viscosity_is_the_integral_of_calorines_stress_and_leaves_thermo_alone(tmp_path, md):
    md(f"{NVT}dump_thermo 6\nrun 62")
    alone = (tmp_path / "thermo.out").read_text()
    md(f"{NVT}dump_thermo 6\ncompute_viscosity 4 5\ndump_xyz 4 path.xyz velocity\nrun 62")
    assert (tmp_path / "thermo.out").read_text() == alone
    stresses = []
    for atoms in read(tmp_path / "path.xyz", ":"):
        atoms.set_velocities(atoms.arrays["vel"] / units.fs)
        atoms.calc = CPUNEP(str(tmp_path / "nep.txt"))
        stress = atoms.get_stress(voigt=False, include_ideal_gas=True) * atoms.get_volume()
        stresses.append(stress[[0, 1, 2, 0, 0, 1, 1, 2, 2], [0, 1, 2, 1, 2, 2, 0, 0, 1]])
    swings = np.array(stresses) - np.mean(stresses, axis=0)
    correlation = np.array([(swings[lag:] * swings[: 15 - lag]).mean(0) for lag in range(5)])
    integral_J2_s = np.trapezoid(correlation, dx=8e-15, axis=0) / units.J**2
    viscosity = integral_J2_s / (units._k * 900 * CRYSTAL.volume * 1e-30)
    found = np.loadtxt(tmp_path / "viscosity.out")
    assert found[:, 0] == pytest.approx(0.008 * np.arange(5))
    assert (abs(found[:, 1:10] - correlation) < 1e-3 * correlation[0]).all()
    np.testing.assert_allclose(found[-1, 10:], viscosity, atol=1e-3 * abs(viscosity).max())


def test_the_radial_distribution_is_ases_in_a_changing_skewed_cell(tmp_path, md, monkeypatch):
    monkeypatch.setattr(radial_distribution, "_PAIRS_AT_ONCE", 500)
    shear = np.array([[1, 0.02, 0], [0, 1, 0], [0.03, 0, 1]])
    skewed = replace(CRYSTAL, positions=CRYSTAL.positions @ shear, cell=CRYSTAL.cell @ shear)
    npt = "velocity 900\nensemble npt_ber 900 900 100 9 9 9 0 0 0 99 99 99 99 99 99 50\n"
    md(f"{npt}compute_rdf 6 30 10\ndump_position 10\nrun 35", skewed)
    frames = [atoms.repeat(2) for atoms in read(tmp_path / "movie.xyz", ":")]
    found, radii = np.loadtxt(tmp_path / "rdf.out"), 0.2 * np.arange(30) + 0.1
    names = heading(tmp_path / "rdf.out")["radius"]
    assert names == ["total", "Mg-Mg", "Mg-Ni", "Mg-O", "Ni-Ni", "Ni-O", "O-O"]
    assert found[:, 0] == pytest.approx(radii)
    # ASE divides by a shell's whole volume, and GPUMD by its area times its thickness.
    shells = 1 + 0.2**2 / (12 * radii**2)
    for column, pair in ((1, None), (3, (12, 28)), (7, (8, 8))):
        expected = np.mean([get_rdf(f, 6, 30, elements=pair)[0] for f in frames], axis=0)
        np.testing.assert_allclose(found[:, column], expected * shells, atol=1e-5)

    md(f"{npt}compute_rdf 6 30 10 atom 2 0 atom 1 1\nrun 35", skewed)
    assert heading(tmp_path / "rdf.out")["radius"] == ["total", "type_2_0", "type_1_1"]
    np.testing.assert_allclose(np.loadtxt(tmp_path / "rdf.out"), found[:, [0, 1, 4, 5]], atol=1e-5)
    with pytest.raises(InputError, match=r"line 4.*no type 3.*Mg Ni O"):
        md(f"{npt}compute_rdf 6 30 10 atom 3 0\nrun 35")


def test_every_groups_spectrum_is_the_one_that_it_has_alone(tmp_path, md):
    def spectra(group):
        md(f"{NVT}compute_shc 1 6 1 4 200 group 0 {group}\nrun 150")
        return np.loadtxt(tmp_path / "shc.out").reshape(-1, 15, 3)

    first, empty, last = spectra(-1)
    assert heading(tmp_path / "shc.out")["num_output_groups"] == ["3"]
    assert not empty[:, 1:].any()
    np.testing.assert_allclose([first, last], [*spectra(1), *spectra(3)], rtol=1e-6)


def test_a_run_shorter_than_its_samples_says_so_and_writes_nothing(tmp_path, md):
    asked = "compute_msd 2 9\ncompute_sdc 9 2\ncompute_viscosity 1 18\ncompute_rdf 5 50 18"
    assert md(f"{NVT}{asked}\nrun 17").count("ends before this writes anything") == 4
    assert not [*tmp_path.glob("*.out")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compute_msd 1", "lag count is missing"),
        ("compute_msd 1 5 group 0 1 all_groups 0", "chosen twice"),
        ("compute_msd 1 5 all_groups 2", "no grouping method 2"),
        ("compute_msd 1 5 groups 0", "no option 'groups'"),
        ("compute_msd 1 1e6 all_groups 0", "atoms times lags pass"),
        ("compute_sdc 1 5 group 0 2", "no atom .* group 2"),
        ("compute_sdc 1 5 group 0 -1", "group cannot be -1"),
        ("compute_viscosity 0 5", "interval cannot be 0"),
        ("compute_rdf 90 100 1", "over 20,000 neighbours"),
        ("compute_rdf 5 1e9 1", "bins cannot be"),
        ("compute_rdf 5 100 1 atom 0", "type of atom is missing"),
        ("compute_shc 1 5 0 5 100 group 1 -1", "every group but 0"),
    ],
)
def test_a_bad_line_is_refused_but_does_not_stop_an_import(tmp_path, line, message):
    (tmp_path / "nep.txt").touch()
    (tmp_path / "run.in").write_text(f"potential nep.txt\n{NVT}{line}\nrun 10\n")
    with pytest.raises(InputError, match=f"line 5.*{message}"):
        read_run_in(tmp_path / "run.in", CRYSTAL.repeated((2, 2, 2)))
    (run,) = read_finished_run_in(tmp_path / "run.in").runs
    assert not run.disturbed_by and not run.stage.thermo_every
