"""Sound runs that are laid out in less usual ways, and cells that hold less than they seem to."""

from dataclasses import replace

import numpy as np
import pytest
from finished_folders import HNEMD, HOLD, RELAX, compute, kappa, structure, table, thermo
from finished_folders import write_folder as write
from models import rock_salt

from mdflow.core.formats.extxyz import write_system
from mdflow.core.system import System
from mdflow.gpumd.importer.collect import collect_evidence
from mdflow.registry import analyse_point

LOGGED = HNEMD.replace("run", "dump_thermo 10000\nrun")
WEAK = HOLD.replace("nhc", "ber")
GREEN_KUBO = HOLD + "ensemble nve\ncompute_hac 10 200 1\nrun 200000\n"
BATHS = "ensemble heat_lan 300 100 10 1 3\nfix 0\ncompute {} 10 100 temperature\nrun 100000\n"


def results(folder):
    points, notes = collect_evidence([folder])
    assert not notes
    return [analyse_point(point) for point in points]


def numbers(text):
    return np.loadtxt(text.splitlines())


@pytest.mark.parametrize("vectors", [False, True])
def test_thermo_out_without_shears(tmp_path, vectors):
    rows = np.delete(numbers(thermo(40, edge_A=8.6, vectors=vectors)), [6, 7, 8], axis=1)
    script = RELAX + "neighbor off\n" + LOGGED
    (point,) = results(write(tmp_path / "run", script, thermo=table(rows, " %.9g")))
    assert point.kappa_W_mK.mean == pytest.approx(3)
    assert (point.pressure_GPa.mean, point.lattice_constant_A) == pytest.approx((2, 4.3))
    assert "hydrostatic" not in " ".join(point.warnings)


@pytest.mark.parametrize("text", ["300 2 -300 0 0 0\n" * 20, "T K U\n" + thermo()])
def test_kappa_outlives_a_thermo_out_that_cannot_be_read(tmp_path, text):
    (point,) = results(write(tmp_path / "run", thermo=text))
    assert point.kappa_W_mK.mean == pytest.approx(3)
    said = " ".join(point.warnings)
    assert "is read without its thermo.out, line 1" in said and "lacks" not in said


def test_a_block_that_was_pasted_again_is_a_replica(tmp_path):
    block = "dftd3 pbe 12 6\n" + HNEMD
    write(tmp_path / "once", block, thermo=None)
    rows = kappa(seed=1) + kappa(seed=2)
    write(tmp_path / "twice", f"{block}potential copy.txt\n{block}", thermo=None, kappa=rows)
    for path in (tmp_path / "nep.txt", tmp_path / "twice/copy.txt"):
        path.write_text("tersoff_1989 1 Si\n")
    (point,) = results(tmp_path)
    assert (point.runs, point.potential) == (3, "nep.txt + dftd3 pbe 12 6")


@pytest.mark.parametrize(
    ("script", "kelvins", "words"),
    [
        (WEAK + LOGGED, (325, 300), "equilibrated at 32"),
        (WEAK + LOGGED, (500, 300), "equilibrated at 49"),
        (HOLD + LOGGED, (325, 300), "equilibrated at 32"),
        (WEAK + HNEMD, (325,), "K and not 300"),
        (WEAK + LOGGED + WEAK, (300, 300, 900), "too small"),
        (WEAK + HNEMD, (500,), "stale"),
        (WEAK + LOGGED, (300, 325), "stale"),
    ],
    ids=range(7),
)
def test_a_warm_run_is_stale_only_if_nothing_else_explains_it(tmp_path, script, kelvins, words):
    log = "".join(thermo(kelvin=kelvin) for kelvin in kelvins)
    (point,) = results(write(tmp_path / "run", script, thermo=log))
    assert words in " ".join(point.warnings)
    assert not point.runs if words == "stale" else point.kappa_W_mK.mean == pytest.approx(3)


def two_groupings(second):
    """Twelve planes along y: two fixed, two hot, six between and two cold."""
    system = rock_salt((2, 6, 2))
    plane = np.rint(system.positions[:, 1] / 2.1).astype(int)
    first = np.repeat([0, 1, 2, 3], [2, 2, 6, 2])[plane]
    return replace(system, groups=np.column_stack([first, second(plane, system)])), plane


@pytest.mark.parametrize(
    ("second", "slabs"),
    [
        (lambda plane, _: plane, 10),
        (lambda plane, _: plane // 3, 3),
        (lambda _, system: (system.numbers == 8).astype(int), 0),
    ],
    ids=["finer", "astride the baths", "by element"],
)
def test_temperatures_in_another_grouping_than_the_baths(tmp_path, second, slabs):
    system, plane = two_groupings(second)
    kelvin, bins = np.r_[0, 0, 310, 310, np.linspace(305, 295, 6), 290, 290], system.groups[:, 1]
    means = np.bincount(bins, kelvin[plane]) / np.bincount(bins)
    rows = table(np.column_stack([np.tile(means, (100, 1)), numbers(compute())[:, -2:]]), " %g")
    files = {"system": system, "compute": rows, "thermo": None}
    (point,) = results(write(tmp_path / "run", BATHS.format(1), **files))
    # 1 eV/ps over 8.4² Å² and 20 K.
    expected = 1.602177e-7 / 8.4e-10**2 / 20 / 1e9
    assert point.details.conductance_GW_m2K.mean == pytest.approx(expected, rel=0.005)
    assert len(point.details.profile_K.x) == slabs
    if slabs == 10:
        assert point.details.profile_K.y == pytest.approx(kelvin[2:])
        (swapped,) = results(write(tmp_path / "b", BATHS.format(1).replace("1 3", "3 1"), **files))
        assert "source and sink are at 290 and 310 K" in swapped.warnings[0]


def slab(axis, vacuum_A=12.6, shear=0.0):
    """8.4 Å of crystal, which lies astride the box's face."""
    system = structure()
    cell = system.cell.copy()
    cell[axis, axis] += vacuum_A
    cell[axis, axis - 1] += shear
    return replace(system, cell=cell, positions=system.positions - 3)


def about_vacuum(folder, system, script=HNEMD, **files):
    points = results(write(folder, script, system=system, thermo=None, **files))
    assert all(point.kappa_W_mK for point in points)
    return {text for point in points for text in point.warnings if "empty slab" in text}


@pytest.mark.parametrize(("axis", "shear"), [(0, 0), (1, 0), (2, 0), (2, 5.0)])
def test_vacuum_along_any_axis(tmp_path, axis, shear):
    (warning,) = about_vacuum(tmp_path / "run", slab(axis, shear=shear))
    assert f"across {'xyz'[axis]}," in warning and "8.4 of 21.0 Å, so multiply κ by 2.5" in warning


def test_vacuum_in_other_shapes_and_methods(tmp_path):
    (twice,) = about_vacuum(tmp_path / "twice", slab(2), "replicate 1 1 2\n" + HNEMD)
    assert "16.8 of 42.0 Å" in twice
    (wire,) = about_vacuum(tmp_path / "wire", replace(structure(), cell=np.diag([20, 8.4, 20])))
    assert "across x and z" in wire
    skewed = replace(slab(2), cell=np.array([[1, 0, 1], [0, 1, 0], [0, 0, 1]]) @ slab(2).cell)
    (diagonal,) = about_vacuum(tmp_path / "skewed", skewed)
    assert "(1 0 1)" in diagonal and "by 2.5" in diagonal
    times = (np.arange(200) + 0.5) * 0.01
    hac = table(np.column_stack([times, *[np.exp(-times / 0.1)] * 10]), " %g")
    assert about_vacuum(tmp_path / "green-kubo", slab(0), GREEN_KUBO, hac=hac)
    for name, axis, is_warned in (("beside", 0, True), ("behind the wall", 1, False)):
        said = about_vacuum(tmp_path / name, slab(axis), BATHS.format(0), compute=compute())
        assert bool(said) == is_warned


@pytest.mark.parametrize("layers", [1, 2])
def test_the_gaps_of_graphite_are_no_vacuum(tmp_path, layers):
    cell = np.array([[2.46, 0, 0], [1.23, 2.13, 0], [0, 0, 3.35]])
    unit = System(np.array([6, 6]), np.array([[0, 0, 0], [1.23, 0.71, 0]]), cell)
    assert not about_vacuum(tmp_path / "run", unit.repeated((10, 10, layers)))


def heated(kelvin, edge_A=8.4, latent_kT=0.0):
    """A log whose potential energy gains a latent heat halfway."""
    rows = numbers(thermo(kelvin=kelvin, edge_A=edge_A))
    rows[:, 2] += rows[:, 1] * (1 + latent_kT / 1.5 * (np.arange(20) >= 10))
    return table(rows, " %.9g")


@pytest.mark.parametrize(
    ("kelvin", "log", "words"),
    [
        (2500, heated(2500, 8.8, 0.5), ""),
        (3000, heated(3000, 9.4), "its volume grew by 40%"),
        (1500, heated(1500, 8.6, 2.0), "a latent heat of 2.0 kT"),
        (5000, heated(5000, 8.8), "it was at 5000 K"),
    ],
    ids=range(4),
)
def test_a_melt_has_no_lattice_constant(tmp_path, kelvin, log, words):
    (point,) = results(write(tmp_path / "run", RELAX, kelvin, thermo=log))
    assert point.lattice_constant_A == (None if words else pytest.approx(4.4))
    assert words in " ".join(point.warnings)


@pytest.mark.parametrize("is_glass", [True, False])
def test_the_last_frame_tells_a_glass_from_a_crystal_that_was_only_hot(tmp_path, is_glass):
    script = RELAX.replace("{T}", "4500") + RELAX.replace("run", "dump_restart 1000\nrun")
    folder = write(tmp_path / "run", script, thermo=heated(4500) + heated(300))
    moves = np.random.default_rng(0).normal(0, 5 if is_glass else 0.15, (64, 3))
    write_system(
        folder / "restart.xyz", replace(structure(), positions=structure().positions + moves)
    )
    _, cooled = results(folder)
    assert cooled.lattice_constant_A == (None if is_glass else pytest.approx(4.2))
