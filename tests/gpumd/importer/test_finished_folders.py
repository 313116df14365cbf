import shutil
from dataclasses import replace

import numpy as np
import pytest
import scipy.spatial  # noqa: F401  Its threads and buffers must not count against the cap.
from caps import capped
from damage import RESAVED, mutations
from finished_folders import (
    HNEMD,
    HOLD,
    NEMD,
    RELAX,
    compute,
    kappa,
    structure,
    table,
    thermo,
    write_folder,
)
from models import rock_salt

from mdflow.core.formats.extxyz import write_system
from mdflow.core.system import System
from mdflow.gpumd.importer.collect import collect_evidence
from mdflow.gpumd.importer.unit_cells import cubic_cells, find_repeats


def kappas(point):
    return [
        run.samples.heat_current[:, 1].sum(axis=1).mean()
        * 1.602176634e6
        / (point.temperature_K * run.start.volume * point.driving_force_per_A)
        for run in point.runs
    ]


def the_point(folder, **options):
    (point,), notes = collect_evidence([folder], **options)
    return point, " ".join(point.warnings), " ".join(notes)


def test_replicas_pool_and_other_states_stay_apart(tmp_path):
    for seed, name in enumerate(("a/1", "a/2", "deep/er/3")):
        write_folder(tmp_path / name, seed=seed, system=structure(seed // 2))
    write_folder(tmp_path / "hot", kelvin=500, seed=3)
    write_folder(tmp_path / "strong", HOLD + HNEMD.replace("4e-4", "8e-4"), seed=4)
    write_folder(tmp_path / "friction", HOLD + HNEMD.replace("nhc", "lan"), seed=5)
    wide = replace(structure(), cell=8.5 * np.eye(3))
    write_folder(tmp_path / "wide", system=wide, seed=6, thermo=thermo(edge_A=8.5))
    (tmp_path / "loop").symlink_to(tmp_path)
    points, notes = collect_evidence([tmp_path, tmp_path / "a"])
    assert [len(point.runs) for point in points] == [3, 1, 1, 1, 1]
    first = points[0]
    assert [run.arrangement for run in first.runs] == [1, 1, 2]
    assert (first.method, first.direction, first.temperature_K) == ("hnemd", "y", 300)
    assert (first.supercell, first.unit_cells, first.counts["O"]) == ("2x2x2", 8, 32)
    assert kappas(first) == pytest.approx([3, 3, 3]) and not first.warnings
    assert first.runs[0].equilibration.pressure_GPa[0, 0] == 2
    (warning,) = (warning for point in points for warning in point.warnings)
    assert "friction ran under Langevin friction" in warning and not notes


def test_potentials_of_one_name_are_told_apart(tmp_path):
    for seed, name in enumerate("ab"):
        write_folder(tmp_path / name / "run", seed=seed)
        (tmp_path / name / "nep.txt").write_text(f"nep4 1 O\ncutoff {seed + 5} 4\n")
    points, _ = collect_evidence([tmp_path])
    assert len({point.potential for point in points}) == 2
    assert [point.provenance["cutoff_A"] for point in points] == [5, 6]


@pytest.mark.parametrize("vectors", [False, True])
def test_each_run_block_gets_its_own_rows_and_the_relaxed_cell(tmp_path, vectors):
    backwards = HNEMD.replace("4e-4", "-4e-4")
    script = RELAX + HNEMD + "dump_netcdf 5\ncompute_msd 5 100\n" + HNEMD + backwards
    script += HNEMD.replace("{T}", "500")
    rows = "".join(kappa(value=value, seed=seed) for seed, value in enumerate((1, 2, -3, 4)))
    write_folder(tmp_path / "run", script, kappa=rows, thermo=thermo(edge_A=8.6, vectors=vectors))
    (cold, hot), notes = collect_evidence([tmp_path])
    assert kappas(cold) + kappas(hot) == pytest.approx([1, 2, 3, 4]) and not notes
    assert [run.driven_before_ps for run in cold.runs] == [0, 200, 0]
    assert cold.target_pressure_GPa == 1 and hot.runs[0].start.volume == pytest.approx(8.6**3)
    assert hot.temperature_K == 500 and hot.runs[0].equilibration is None


def test_appended_attempts_are_replicas_unless_their_settings_differed(tmp_path):
    rows = (
        kappa(value=9, seed=1) + kappa(value=8, noise=4, seed=2) + kappa(value=2, seed=3) + kappa()
    )
    write_folder(
        tmp_path / "run",
        kappa=rows,
        thermo=thermo(kelvin=700) + thermo() * 2 + thermo(vectors=True),
    )
    point, warnings, _ = the_point(tmp_path)
    assert kappas(point) == pytest.approx([2, 3]) and point.missing_runs == 2
    assert "attempt 1: its outputs are stale: thermo.out is at 699" in warnings
    assert "attempt 2: its outputs are stale: its noise" in warnings
    assert "4 runs appended in kappa.out" in warnings


@pytest.mark.parametrize(
    ("files", "rows", "words"),
    [
        ({"kappa": kappa(50)}, 50, "is truncated: kappa.out has 50 rows where run.in asks for 200"),
        ({"kappa": kappa()[:-9]}, 199, "ends in the middle of one"),
        ({"kappa": kappa(30, 99) + kappa()}, 200, "has stale rows, as kappa.out has 230 rows"),
        ({"thermo": thermo(5)}, 200, "truncated, or its outputs are stale: thermo.out has 5"),
        ({"thermo": thermo(40)}, 200, "may have a stale kappa.out"),
        ({"thermo": None}, 200, "lacks the thermo.out"),
        ({"thermo": thermo(edge_A=9)}, 200, "another cell than that of its structure file"),
        ({"kappa": kappa(20), "thermo": thermo(2)}, 0, "its outputs are stale"),
        ({"thermo": thermo(kelvin=900)}, 0, "stale: thermo.out is at 899"),
        ({"thermo": "# dump_thermo 10\n" + thermo()}, 0, "stale: the header"),
        ({"thermo": "# num_atoms 512\n" + thermo()}, 0, "512 atoms, and the energies are of 64"),
        ({"system": rock_salt(1)}, 0, "64 atoms, and the structure has 8"),
        (
            {"script": HOLD + "compute_shc 2 9 1 9 99\n" + HNEMD, "shc": ""},
            200,
            "shc.out has 0 rows",
        ),
        ({"script": "mc sgc 1\n" + HOLD + HNEMD}, 200, "changed its atoms by Monte Carlo"),
        ({"thermo": "# num_atoms 1e15\n" + thermo()}, 0, "the limit is 20,000,000"),
        ({"kappa": "1 2 " + kappa()}, 0, "line 1: expected 5 columns but found 7"),
        ({"kappa": None}, 0, "it has no kappa.out"),
        ({"kappa": ""}, 0, "truncated: kappa.out has 0 rows"),
        (
            {"kappa": kappa(199) + "nan " * 5 + "\n"},
            0,
            "kappa.out, line 200: a value is not finite",
        ),
    ],
    ids=range(19),
)
def test_unsound_outputs_are_flagged_or_left_out(tmp_path, files, rows, words):
    point, warnings, notes = the_point(write_folder(tmp_path / "run", **files))
    assert words in warnings and words not in notes
    assert sum(len(run.samples.heat_current) for run in point.runs) == rows
    assert kappas(point) == pytest.approx([3] * bool(rows), abs=0.02)


def test_a_blow_up_spoils_only_the_runs_from_there_on(tmp_path):
    script = HOLD + HNEMD + (HOLD + HNEMD).replace("{T}", "3000")
    files = {"thermo": thermo() + ("nan " * 12 + "\n") * 20, "kappa": kappa() + "nan " * 5 + "\n"}
    (cold, hot), _ = collect_evidence([write_folder(tmp_path / "run", script, **files)])
    assert kappas(cold) == pytest.approx([3]) and not hot.runs and "blew up" in hot.warnings[0]


def test_a_copy_counts_once_and_the_longer_is_kept(tmp_path):
    write_folder(tmp_path / "a", kappa="".join(kappa().splitlines(keepends=True)[:90]))
    shutil.copytree(write_folder(tmp_path / "b"), tmp_path / "c")
    point, warnings, _ = the_point(tmp_path)
    assert [run.name[-2:] for run in point.runs] == ["/b"] and warnings.count("duplicates") == 2


def test_a_copy_that_was_cut_or_added_to_counts_once(tmp_path):
    write_folder(tmp_path / "a", kappa=kappa() + kappa(60, seed=1))
    write_folder(tmp_path / "b")
    write_folder(tmp_path / "c", kappa="".join(kappa().splitlines(keepends=True)[150:]))
    write_folder(tmp_path / "d", seed=2)
    point, warnings, _ = the_point(tmp_path)
    assert [run.name[-1] for run in point.runs] == ["b", "d"] and warnings.count("duplicates") == 2


def test_a_copy_with_an_edited_run_in_casts_doubt_on_both(tmp_path):
    write_folder(tmp_path / "a", HOLD + HNEMD.replace("4e-4", "8e-4"))
    write_folder(tmp_path / "b")
    (kept, other), _ = collect_evidence([tmp_path])
    assert "those of one are stale" in kept.warnings[0] and not other.runs


@pytest.mark.parametrize(
    ("other", "rows"),
    [
        (RELAX + HOLD, 1),
        (RELAX + "change_box 0.04\n" + HOLD, 2),
        (RELAX + "deform 1e-6 1 0 0\n" + RELAX, 2),
        (RELAX.replace(" 1 200 ", " 3 0 0 200 200 200 ") + HOLD, 2),
        (RELAX.replace(" 1 200 ", " 1 1 1 9000 200 200 ") + HOLD, 2),
        (RELAX.replace("npt_ber {T} {T} 100 1 200 1000", "npt_mttk x 1 1 temp 300 300") + HOLD, 2),
        ("dftd3 pbe 12 6\n" + RELAX + HOLD, 2),
        ("potential ilp.txt\n" + RELAX + HOLD, 2),
        ("potential ../nep.txt\n" + RELAX + HOLD, 1),
        ("potential nep-b.txt\n" + RELAX + HOLD, 1),
        ("potential b.txt\ndump_observer observe 9 9 0 0\n" + RELAX + HOLD, 1),
        ("potential nep-b.txt\ndump_observer average 9 9 0 0\n" + RELAX + HOLD, 2),
        ("potential ../nep.txt\ndump_observer average 9 9 0 0\n" + RELAX + HOLD, 1),
    ],
    ids=range(13),
)
def test_a_strained_cell_or_an_added_force_law_is_no_replica(tmp_path, other, rows):
    write_folder(tmp_path / "a", RELAX + HOLD + HNEMD, thermo=thermo(40))
    write_folder(tmp_path / "b", other + HNEMD, seed=1, thermo=thermo(40, edge_A=8.44))
    points, notes = collect_evidence([tmp_path])
    assert [len(point.runs) for point in points] == [2 // rows] * rows and not notes


@pytest.mark.parametrize(
    ("baths", "runs", "words"),
    [
        ("300 100 -10 3 1", 1, ""),
        ("300 100 30 1 3", 1, "baths too weak"),
        ("300 100 5 1 3", 0, "stale: its source and sink are at 310 and 290 K"),
        ("300 100 10 3 1", 0, "stale: its source and sink are at 290 and 310 K"),
        ("400 100 10 1 3", 0, "run.in sets 410 and 390 K"),
    ],
)
def test_the_baths_must_have_been_at_the_temperatures_of_run_in(tmp_path, baths, runs, words):
    script = HOLD + NEMD.replace("{T} 100 10 1 3", baths)
    point, warnings, _ = the_point(write_folder(tmp_path / "run", script, compute=compute()))
    assert len(point.runs) == runs and words in warnings and bool(words) == bool(warnings)


def test_files_and_packed_outputs_are_listed_with_the_reason(tmp_path):
    folder = write_folder(tmp_path / "run")
    (folder / "kappa.out").rename(folder / "kappa.out.gz")
    points, (file, packed) = collect_evidence([folder / "run.in", folder])
    assert not points and "it is a file" in file and "kappa.out.gz is packed" in packed


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (HOLD, "has no HNEMD, Green–Kubo or NEMD"),
        (HOLD + "deform 1e-5 1 0 0\n" + HNEMD, "it uses deform"),
        (HOLD + "time_step 1 0.1\n" + HNEMD, "a varying time step"),
        (HOLD + HNEMD.replace("nvt_nhc", "pimd 8"), "the ensemble pimd"),
        (HOLD + HNEMD.replace("4e-4 0", "4e-4 4e-4"), "not along one axis"),
        (HOLD + NEMD.replace("1 3", "1 7"), "lacks the groups of its baths"),
        (HOLD + HNEMD.replace("1000", "many"), "run.in, line 7: cannot read the interval"),
        (HOLD + HNEMD + "run 1\n" * 2000, "more than the limit of 2,000 runs"),
        ("replicate 1000 1000 1000\n" + HOLD + HNEMD, "replicate passes the limit"),
    ],
    ids=range(9),
)
def test_what_cannot_be_analysed_is_listed_with_the_reason(tmp_path, script, words):
    points, (note,) = collect_evidence([write_folder(tmp_path / "run", script)])
    assert not points and note.startswith("Skipped run: ") and words in note


def test_newer_ensembles_and_replicate_are_understood(tmp_path):
    script = (
        "replicate 2 1 1\nreplicate 1 2 2\n"
        + RELAX
        + HNEMD.replace("nvt_nhc {T} {T} 100", "nvt_mttk temp 300 300")
    )
    script = script.replace("npt_ber {T} {T} 100 1 200 1000", "npt_mttk iso 0 3 temp 300 300")
    point, warnings, _ = the_point(write_folder(tmp_path / "run", script, system=rock_salt(1)))
    assert (point.target_pressure_GPa, point.unit_cells, point.counts["O"]) == (3, 8, 32)
    assert kappas(point) == pytest.approx([3]) and not warnings


def test_the_structure_may_be_elsewhere_or_missing(tmp_path):
    folder = write_folder(tmp_path / "run", system=False)
    point, warnings, _ = the_point(folder)
    assert kappas(point) == pytest.approx([3]) and "--structure" in warnings
    assert len(point.runs[0].start) == 64 and not point.counts
    write_system(tmp_path / "model.xyz", structure())
    assert the_point(folder, structure=tmp_path / "model.xyz")[0].counts["O"] == 32
    assert not the_point(folder)[0].counts
    point, _, notes = the_point(tmp_path)
    assert point.counts["O"] == 32 and "model.xyz serves the runs below" in notes


@pytest.mark.parametrize("virial_columns", [3, 9])
def test_nemd_is_read_in_either_layout(tmp_path, virial_columns):
    rows = np.loadtxt(compute().splitlines())
    rows = table(np.insert(rows, [4] * 4 * virial_columns, 7.0, axis=1), "%15.6e")
    script = HOLD + NEMD.replace("temperature", "virial temperature")
    point, warnings, _ = the_point(write_folder(tmp_path / "run", script, compute=rows))
    profile = point.runs[0].samples.profile
    assert (point.method, point.direction, warnings) == ("nemd", "y", "")
    assert profile.temperature_K.mean(axis=0) == pytest.approx([0, 310, 300, 290], abs=0.1)
    assert profile.bath_energy_eV[-1] == pytest.approx([100, -100], abs=0.5)


def test_a_rerun_that_stopped_early_is_not_joined_to_the_run_before(tmp_path):
    rows = compute() + compute(30, seed=1)
    point, warnings, _ = the_point(write_folder(tmp_path / "run", HOLD + NEMD, compute=rows))
    given = point.runs[0].samples.profile.bath_energy_eV[:, 0]
    assert np.diff(given, prepend=0) == pytest.approx(1, abs=0.6)
    assert "several attempts in compute.out" in warnings


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_a_resaved_folder_gives_the_same_point(tmp_path, resave):
    folder = write_folder(tmp_path / "my runs (é)")
    for path in list(folder.iterdir()):
        path.with_name(path.name.upper()).write_bytes(resave(path.read_text()))
        path.unlink()
    point, warnings, _ = the_point(folder)
    assert kappas(point) == pytest.approx([3]) and point.unit_cells == 8 and not warnings


@pytest.mark.filterwarnings("error")
@capped()
def test_damaged_files_give_finite_samples_or_a_note(tmp_path):
    script = RELAX.replace("20000", "3000") + "compute_shc 2 3 1 2 400 group 0 2\n"
    script += HNEMD.replace("200000", "3000") + NEMD.replace("100000", "3000")
    script += "ensemble nve\ncompute_hac 10 4 2\nrun 1000\n"
    axis = [-0.004, -0.002, 0, 0.002, 0.004, 200, 400]
    folder = write_folder(
        tmp_path / "run",
        script,
        thermo="# num_atoms 64\n" + thermo(3),
        kappa=kappa(3),
        compute=compute(3),
        shc="# cell 8.4 0 0 0 8.4 0 0 0 8.4\n" + table([[x, 1, 2] for x in axis], " %g"),
        hac=table([[0.01, *range(10)], [0.03, *range(10)]], " %g"),
    )
    points, notes = collect_evidence([folder])
    assert [len(point.runs) for point in points] == [1] * 5 and not notes
    noted = 0
    for path in sorted(folder.iterdir()):
        sound = path.read_text()
        for data in (*mutations(sound, 30), sound.encode()):
            path.unlink()
            path.write_bytes(data)
            points, notes = collect_evidence([folder])
            noted += bool(notes) or any(point.warnings for point in points)
            assert points or notes
            for run in (run for point in points for run in point.runs):
                assert np.isfinite(run.samples.heat_current).all() and run.start.volume > 0
    assert noted > 90


@pytest.mark.parametrize("repeats", [(2, 2, 2), (3, 40, 2), (1, 5, 7)])
def test_unit_cells_are_counted_in_a_hot_crystal(repeats):
    system = rock_salt(repeats, rattle_A=0.12)
    assert find_repeats(system) == repeats
    assert cubic_cells(system.cell * [1, 1, 1.1], repeats) is None


def test_a_glass_has_no_unit_cell():
    positions = np.random.default_rng(0).uniform(0, 20, (700, 3))
    assert find_repeats(System(np.resize([8, 14], 700), positions, 20 * np.eye(3))) == (1, 1, 1)
