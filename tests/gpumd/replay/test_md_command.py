import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from ase import units
from ase.io import read
from calorine.gpumd import read_hac, read_kappa, read_thermo, read_xyz
from calorine.nep import get_potential_forces_and_virials
from models import rock_salt, toy_model

from mdflow.cli import main
from mdflow.core.formats.extxyz import format_frame, read_frame, write_system
from mdflow.core.formats.nep_file import write_nep
from mdflow.gpumd.importer.collect import collect_evidence

NVT = "velocity 600\nensemble nvt_nhc 600 600 100\n"
STRESSES = [f"stress_{axes}" for axes in ("xx", "yy", "zz", "yz", "xz", "xy")]


@pytest.fixture
def crystal():
    system = rock_salt((2, 2, 2))
    return replace(system, groups=(system.positions[:, :1] > 1).astype(int))


@pytest.fixture
def folder(tmp_path, crystal):
    folder = tmp_path / "my run"
    folder.mkdir()
    write_nep(folder / "nep.txt", toy_model())
    write_system(folder / "model.xyz", crystal)
    return folder


@pytest.fixture
def md(folder, monkeypatch, capsys):
    """Runs the command on a script, checks its exit status, and gives what it printed."""

    def md(script, options="--seed 1", status=0):
        if script:
            (folder / "run.in").write_text(f"potential nep.txt\n{script}\n")
        arguments = ["md", str(folder), "--device", "cpu", "--threads", "1", *options.split()]
        monkeypatch.setattr(sys, "argv", ["mdflow", *arguments])
        with pytest.raises(SystemExit) as end:
            main()
        printed = capsys.readouterr()
        assert end.value.code == status, printed.err
        return printed.err if status else printed.out

    return md


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def restart_in_calorine(folder):
    """The atoms of restart.xyz, their energy in eV and their virials in eV."""
    atoms = read_xyz(str(folder / "restart.xyz"))
    energies, _, virials = get_potential_forces_and_virials(atoms, str(folder / "nep.txt"))
    return atoms, energies.sum(), virials.reshape(-1, 3, 3)


def test_a_thermo_row_is_what_calorine_finds_for_the_restart_file(folder, md, crystal):
    shear = np.array([[1, 0.01, 0.03], [0, 1, -0.02], [0, 0, 1]])
    sheared = replace(crystal, positions=crystal.positions @ shear, cell=crystal.cell @ shear)
    write_system(folder / "model.xyz", sheared)
    ensemble = "ensemble npt_ber 600 600 100 0 0 0 0 0 0 99 99 99 99 99 99 500"
    printed = md(f"velocity 600\n{ensemble}\ntime_step 2\ndump_thermo 10\ndump_restart 20\nrun 40")
    assert "CPU" in printed and "step 40 of 40" in printed

    thermo = read_thermo(str(folder / "thermo.out"), normalize=False)
    atoms, energy, virials = restart_in_calorine(folder)
    row = thermo.iloc[-1]
    assert len(thermo) == 4 and np.diff(thermo.time) == pytest.approx(0.02)
    assert row.temperature == pytest.approx(atoms.get_temperature(), rel=1e-6)
    assert row.kinetic_energy == pytest.approx(atoms.get_kinetic_energy(), rel=1e-6)
    assert row.potential_energy == pytest.approx(energy, abs=5e-5 * len(atoms))
    kinetic = atoms.get_momenta().T @ atoms.get_velocities()
    pressure = (virials.sum(axis=0) + kinetic) / atoms.get_volume() / units.GPa
    voigt = pressure[[0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]]
    np.testing.assert_allclose(row[STRESSES].to_numpy(float), voigt, atol=1e-3)
    cell = row[[f"cell_{a}{b}" for a in "xyz" for b in "xyz"]].to_numpy(float)
    np.testing.assert_allclose(cell, atoms.cell.array.ravel(), atol=1e-9)
    fractions = atoms.get_scaled_positions(wrap=False)
    assert fractions.min() > -1e-12 and fractions.max() < 1 + 1e-12


@pytest.mark.parametrize("ensemble", ["nvt_nhc 600 600 100", "npt_ber 600 600 100 40 99 100"])
def test_kappa_is_the_heat_current_over_temperature_volume_and_force(folder, md, ensemble):
    hnemd = "compute_hnemd 1 3e-4 0 4e-4\ndump_restart 27"
    md(f"velocity 600\nensemble {ensemble}\ntime_step 2\n{hnemd}\nrun 40")
    atoms, _, virials = restart_in_calorine(folder)
    metres_per_second = atoms.get_velocities() * units.fs * 1e5
    current = np.einsum("iab,ib->ab", virials / units.J, metres_per_second)
    kappa = current / (600 * atoms.get_volume() * 1e-30 * 5e-4 * 1e10)
    rows = read_kappa(str(folder / "kappa.out"))
    expected = {
        "kx_in": kappa[0, 0] + kappa[0, 1],
        "kx_out": kappa[0, 2],
        "ky_in": kappa[1, 0] + kappa[1, 1],
        "ky_out": kappa[1, 2],
        "kz_tot": kappa[2].sum(),
    }
    assert len(rows) == 40
    found = dict(rows.iloc[26][list(expected)])
    assert found == pytest.approx(expected, abs=1e-3 * np.abs(kappa).max())


def test_kappa_rows_are_block_means_counted_from_the_start_of_their_run(folder, md):
    md(f"{NVT}run 7\ncompute_hnemd 1 0 1e-3 0\nrun 23")
    every_step = np.loadtxt(folder / "kappa.out")
    md(f"{NVT}run 7\ncompute_hnemd 5 0 1e-3 0\nrun 23")
    means = every_step[:20].reshape(4, 5, 5).mean(axis=1)
    np.testing.assert_allclose(np.loadtxt(folder / "kappa.out"), means, atol=1e-9)


def test_the_barostat_answers_pressure_at_the_rate_of_the_published_run(folder, md, reference_data):
    def strain_per_step_and_GPa(lengths, pressures, every):
        return np.log(lengths[-1] / lengths[0]) / (np.trapezoid(pressures) * every)

    published = np.loadtxt(reference_data / "j14/npt-900K/thermo.out")[:100]
    expected = strain_per_step_and_GPa(published[:, 10], published[:, 4], 10)
    ensemble = "ensemble npt_ber 900 900 100 0 0 0 53.4059 53.4059 53.4059 2000"
    # The couplings count steps, so the published run's shorter time step must not matter.
    md(f"velocity 900\n{ensemble}\ntime_step 2\ndump_thermo 1\nrun 100")
    ours = np.loadtxt(folder / "thermo.out")
    assert strain_per_step_and_GPa(ours[:, 13], ours[:, 4], 1) == pytest.approx(expected, rel=0.01)


def test_fixed_atoms_stay_for_one_run_and_do_not_count_in_the_temperature(folder, md, crystal):
    def moved():
        steps = read_frame(folder / "restart.xyz").system.positions - crystal.positions
        steps = steps @ np.linalg.inv(crystal.cell)
        return np.abs(steps - np.rint(steps)).max(axis=1) > 1e-8

    free = crystal.groups[:, 0] == 1
    md(f"{NVT}fix 0\ndump_thermo 10\ndump_restart 10\nrun 10\nrun 10")
    np.testing.assert_equal(moved(), free)
    temperature, kinetic = np.loadtxt(folder / "thermo.out")[:2]
    assert kinetic == pytest.approx(1.5 * free.sum() * units.kB * temperature, rel=1e-6)
    md(f"{NVT}fix 0\nrun 10\ndump_restart 10\nrun 10")
    assert moved().all()


def test_a_restart_file_continues_the_run_whatever_the_velocity_line(folder, md):
    md("velocity 600\nensemble nve\ndump_restart 20\nrun 20\ndump_thermo 10\nrun 20")
    whole = np.loadtxt(folder / "thermo.out")
    (folder / "model.xyz").unlink()
    (folder / "model.xyz").symlink_to("restart.xyz")
    assert "override" in md("velocity 5\nensemble nve\ndump_thermo 10\nrun 20")
    np.testing.assert_allclose(np.loadtxt(folder / "thermo.out")[:, :3], whole[:, :3], rtol=1e-5)
    assert (folder / "model.xyz").exists()


def test_momenta_from_ase_are_used_unless_there_is_a_velocity_line(folder, md):
    atoms = read(folder / "model.xyz")
    atoms.set_velocities(np.random.default_rng(0).normal(0, 0.02, (len(atoms), 3)))
    atoms.write(folder / "model.xyz")
    single_point = "ensemble nve\ntime_step 0\ndump_thermo 1\nrun 1"
    md(single_point)
    assert np.loadtxt(folder / "thermo.out")[0] == pytest.approx(atoms.get_temperature(), rel=1e-6)
    md(f"velocity 50\n{single_point}")
    assert np.loadtxt(folder / "thermo.out")[0] == pytest.approx(50)


def test_seeds_repeat_a_run_and_without_one_each_run_differs(folder, md):
    def thermo(seed_words, options):
        printed = md(f"velocity 600 {seed_words}\nensemble nve\ndump_thermo 5\nrun 5", options)
        return (folder / "thermo.out").read_text(), printed

    unseeded, printed = thermo("", "")
    assert thermo("", "")[0] != unseeded
    assert thermo("", "--seed " + printed.split("--seed ")[1].split(".")[0])[0] == unseeded
    cases = [("seed 1", ""), ("seed 2", ""), ("seed 1", "--seed 0"), ("seed 1", "--seed 5")]
    results = [thermo(*case)[0] for case in cases]
    assert len(set(results)) == 4 and thermo(*cases[0])[0] == results[0]


def test_earlier_outputs_are_kept_apart(folder, md):
    md(f"{NVT}dump_thermo 5\ndump_restart 5\ncompute_hnemd 5 0 0 1e-3\nrun 10")
    (folder / "shc.out").write_text("1 2 3\n")
    (folder / "slurm-1.out").write_text("log\n")
    first = contents(folder)
    assert "previous-1" in md(f"{NVT}dump_thermo 2\nrun 6")
    assert "previous-2" in md(None)
    names = ("thermo.out", "kappa.out", "restart.xyz", "shc.out")
    assert contents(folder / "previous-1") == {name: first[name] for name in names}
    assert set(contents(folder)) == {"run.in", "model.xyz", "nep.txt", "thermo.out", "slurm-1.out"}
    assert len(np.loadtxt(folder / "thermo.out")) == 3


def spoil(name, folder, crystal):
    positions = crystal.positions.copy()
    positions[5] = positions[2] + 0.1
    structures = {
        "overlap": replace(crystal, positions=positions),
        "fractional": replace(crystal, positions=crystal.positions @ np.linalg.inv(crystal.cell)),
        "element": replace(crystal, numbers=np.where(crystal.numbers == 8, 16, crystal.numbers)),
        "Å/ps": replace(crystal, velocities=np.full((64, 3), 4.0)),
        "no cell": replace(crystal, cell=np.zeros((3, 3))),
        "slab": replace(crystal, cell=crystal.cell * [1, 1, 0], periodic=(True, True, False)),
    }
    if name in structures:
        write_system(folder / "model.xyz", structures[name])
    elif name == "trajectory":
        (folder / "model.xyz").write_text(format_frame(crystal) * 2)
    elif name == "truncated":
        (folder / "nep.txt").write_bytes((folder / "nep.txt").read_bytes()[:400])
    elif name == "keyword":
        (folder / "run.in").write_text((folder / "run.in").read_text() + "dump_netcdf 1\nrun 1")
    else:
        (folder / name).unlink()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("overlap", "model.xyz: atoms 3 "),
        ("fractional", "model.xyz: the positions look like fractional"),
        ("element", "model.xyz: the potential has no parameters for S"),
        ("Å/ps", "K. Give them in Å/fs"),
        ("no cell", "model.xyz, line 2: the cell is missing"),
        ("slab", "model.xyz: pressure needs a cell with a volume"),
        ("trajectory", "model.xyz, line 67: a second structure"),
        ("truncated", "the file is truncated"),
        ("keyword", "run.in, line 6: mdflow md does not have GPUMD's keyword 'dump_netcdf'"),
        ("run.in", "run.in: there is no such file"),
        ("nep.txt", "run.in, line 1: cannot find the potential"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_the_folder_alone(folder, md, crystal, name, message):
    (folder / "run.in").write_text(f"potential nep.txt\n{NVT}dump_thermo 1\nrun 5\n")
    (folder / "thermo.out").write_text("earlier\n")
    spoil(name, folder, crystal)
    before = contents(folder)
    (line,) = md(None, status=2).splitlines()
    assert message in line
    assert contents(folder) == before and len(list(folder.iterdir())) == len(before)


def test_a_blow_up_keeps_its_rows_and_last_good_frame(folder, md):
    script = f"{NVT}dump_thermo 5\nrun 10\nensemble nve\ntime_step 90\ndump_thermo 1\nrun 500"
    message = md(script, status=1)
    assert all(word in message for word in ("line 9", "step", "atom", "last_good_frame.xyz"))
    thermo = np.loadtxt(folder / "thermo.out")
    assert 2 <= len(thermo) < 100 and np.isfinite(thermo).all()
    assert len(read_frame(folder / "last_good_frame.xyz").system) == 64


def test_atoms_that_start_far_too_close_fly_apart_and_keep_their_energy(folder, md, crystal):
    positions = crystal.positions.copy()
    nickel = np.flatnonzero(crystal.numbers == 28)[:4]
    corners = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    positions[nickel] = positions[nickel[0]] + 1.05 + 0.36 * corners
    write_system(folder / "model.xyz", replace(crystal, positions=positions))
    forces = get_potential_forces_and_virials(read(folder / "model.xyz"), str(folder / "nep.txt"))
    assert np.linalg.norm(forces[1], axis=1).max() > 256
    said = md("velocity 10\nensemble nve\ntime_step 0.05\ndump_thermo 1\nrun 300")
    assert "Warning: atoms start so close" in said
    kinetic, potential = np.loadtxt(folder / "thermo.out")[:, 1:3].T
    at_start = forces[0].sum() + 1.5 * 64 * units.kB * 10
    assert kinetic.max() > 400 and kinetic + potential == pytest.approx(at_start, rel=1e-3)
    write_system(folder / "model.xyz", crystal)
    assert "Warning" not in md(None)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_rows_appear_as_it_runs_and_a_signal_stops_it_cleanly(folder, md, number):
    (folder / "run.in").write_text(f"potential nep.txt\n{NVT}dump_thermo 100\nrun 10000000")
    with subprocess.Popen(
        [sys.executable, "-m", "mdflow", "md", folder, "--device", "cpu", "--threads", "1"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while process.poll() is None and not (folder / "thermo.out").exists():
                time.sleep(0.05)
            assert "another mdflow md is running" in md(None, status=2)
            process.send_signal(number)
            (message,) = process.communicate(timeout=120)[1].splitlines()
        finally:
            process.kill()
    assert process.returncode == 128 + number
    step = int(message.split("stopped at step ")[1].split()[0])
    assert np.loadtxt(folder / "thermo.out", ndmin=2).shape == (step // 100, 18)
    assert read_frame(folder / "last_good_frame.xyz").system.velocities.any()


def test_the_published_structure_has_its_published_energy(folder, md, reference_data):
    for name in ("model.xyz", "nep.txt"):
        shutil.copyfile(reference_data / "j14" / name, folder / name)
    md("ensemble nve\ntime_step 0\ndump_thermo 1\nrun 1")
    assert np.loadtxt(folder / "thermo.out")[2] == pytest.approx(-39842.2937, abs=8000 * 5e-5)


def test_dumps_and_group_sums_are_what_calorine_finds(folder, md):
    md(
        f"{NVT}run 5\ndump_restart 20\ndump_exyz 10 1 1 1\ndump_position 20 group 0 0\n"
        "dump_xyz 10 frame* virial unwrapped_position\n"
        "compute 0 10 1 momentum jk jp virial force potential temperature\nrun 20"
    )
    atoms = read_xyz(str(folder / "restart.xyz"))
    energies, forces, virials = get_potential_forces_and_virials(atoms, str(folder / "nep.txt"))
    # ASE's unit of time is GPUMD's.
    velocities, momenta = atoms.get_velocities(), atoms.get_momenta()
    kinetic = (momenta * velocities).sum(axis=1) / 2
    current = np.einsum("iab,ib->ia", virials.reshape(-1, 3, 3), velocities)
    convected = (energies + kinetic)[:, None] * velocities
    per_atom = np.column_stack([energies, forces, virials, current, convected, momenta])
    members = [atoms.arrays["group"].ravel() == label for label in (0, 1)]
    rows = np.loadtxt(folder / "compute.out")
    assert rows.shape == (2, 2 * 23 + 2) and not rows[:, -2:].any()
    kelvin = [kinetic[member].mean() / 1.5 / units.kB for member in members]
    assert rows[-1, :2] == pytest.approx(kelvin, rel=1e-5)
    sums = np.column_stack([per_atom[member].sum(axis=0) for member in members])
    np.testing.assert_allclose(rows[-1, 2:-2], sums.ravel(), atol=2e-3)

    first, last = read(folder / "dump.xyz", ":")
    assert (first.info["Time"], last.info["Time"]) == (15, 25)
    assert last.get_potential_energy() == pytest.approx(energies.sum(), abs=3e-3)
    np.testing.assert_allclose(last.get_forces(), forces, atol=1e-3)
    np.testing.assert_allclose(last.arrays["vel"], velocities * units.fs, atol=1e-8)
    np.testing.assert_allclose(read(folder / "movie.xyz").positions, atoms.positions[members[0]])
    separate = read(folder / "frame20", format="extxyz").arrays
    np.testing.assert_allclose(separate["virial"], virials, atol=1e-3)
    assert separate["unwrapped_position"].min() < 0 <= separate["positions"].min()

    md(None)
    assert len(read(folder / "dump.xyz", ":")) == 2 and (folder / "previous-1/frame10").exists()


def test_correlations_are_those_of_the_dumped_atoms(folder, md):
    md(
        f"{NVT}run 50\nensemble nve\ncompute_hac 2 6 1\ncompute_shc 2 6 1 4 300 group 0 1\n"
        "compute_dos 2 6 300\ndump_xyz 2 all.xyz velocity virial group_labels\nrun 40"
    )
    frames = read(folder / "all.xyz", ":")
    v = np.array([frame.arrays["vel"] for frame in frames])
    w = np.array([frame.arrays["virial"] for frame in frames]).reshape(20, -1, 3, 3)
    current = np.einsum("tiab,tib->ta", w, v)[:, 1]
    expected = np.array([(current[: 20 - n] * current[n:]).mean() for n in range(6)])
    hac = read_hac(str(folder / "hac.out"), exclude_currents=False)
    assert np.array(hac.jjy_tot) * units.fs**2 == pytest.approx(expected, 1e-3)
    per_integral = 1.602177e6 / (units.kB * 600**2 * frames[0].get_volume())
    kappa = np.trapezoid(expected, dx=2) * per_integral
    assert hac.ky_tot.iloc[-1] == pytest.approx(kappa, rel=1e-3)

    inside = frames[0].arrays["group"] == 1
    pairs = np.einsum("sib,tib->st", w[:, inside, 1], v[:, inside])
    ends = np.arange(5, 20)
    lagged = [pairs[ends - max(n, 0), ends + min(n, 0)].mean() for n in range(-5, 6)]
    windowed = 1000 * np.array(lagged) * np.cos(np.pi * np.arange(-5, 6) / 12) ** 2
    shc = np.loadtxt(folder / "shc.out")
    assert shc[11:, 0] == pytest.approx([75, 150, 225, 300])
    np.testing.assert_allclose(shc[:11, 1:].sum(axis=1), windowed, atol=1e-3 * abs(windowed).max())

    pairs = np.einsum("i,sib,tib->st", frames[0].get_masses(), v, v)
    lagged = np.array([pairs[ends - n, ends].mean() for n in range(6)])
    assert np.loadtxt(folder / "mvac.out")[:, 1] == pytest.approx(lagged / lagged[0], abs=1e-4)

    points, _ = collect_evidence([folder])
    assert [point.direction for point in points] == ["x", "y", "z"]
    assert points[1].runs[0].autocorrelation[:, 1] == pytest.approx(expected, rel=1e-3)


def test_a_dump_cannot_replace_the_potential(folder, md):
    before = (folder / "nep.txt").read_bytes()
    assert "would replace this input" in md(f"{NVT}dump_xyz 1 nep.txt\nrun 1", status=2)
    assert (folder / "nep.txt").read_bytes() == before


@pytest.mark.parametrize("name", ["hnemd-900K/run1", "nemd-900K", "nemd-900K-crashed", "npt-900K"])
def test_every_published_script_runs_when_cut_short(folder, md, reference_data, name):
    for copied in ("nep.txt", "model.xyz"):
        shutil.copyfile(reference_data / "j14" / copied, folder / copied)
    script = (reference_data / "j14" / name / "run.in").read_text()
    script = re.sub(r"(dump_thermo|compute_hnemd|run) +\d+", r"\1 2", script)
    (folder / "run.in").write_text(script.replace("0 10 100 temp", "0 1 2 temp"))
    printed = md(None)
    assert np.loadtxt(folder / "thermo.out")[2] == pytest.approx(-39842, abs=60)
    assert ("the run ends before this writes anything" in printed) == (name != "npt-900K")
    if name.startswith("nemd"):
        wall, *slabs, _, _ = np.loadtxt(folder / "compute.out")
        assert wall == 0 and slabs == pytest.approx([880] * 9, rel=0.15)


def test_a_terminal_gets_a_bar_and_a_log_gets_plain_lines(md, monkeypatch):
    logged = md(f"{NVT}run 30")
    assert re.search(r"^Run 1 of 1: step 30 of 30 \(100%\), .* left$", logged, re.MULTILINE)
    assert "\x1b" not in logged
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    assert re.search(r"━+.* Run 1 of 1: step 30 of 30 .*\n.*Finished", md(None))
