"""Every way to measure κ, through the workflow; and the mistakes that the workflow rules out."""

import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from models import toy_model
from studies import MDFLOW, call, plan, rows, run_here, samples, table, write_study

from mdflow.core.errors import InputError
from mdflow.engine import evaluate, select_backend
from mdflow.methods.hnemd.force_error import added_noise_eV_A
from mdflow.methods.layers import LAYOUT
from mdflow.methods.nemd.channel import SOURCE
from mdflow.store.record import read_record
from mdflow.study.cells import build_cell
from mdflow.study.plan import read_plan
from mdflow.study.protocols import with_groups
from mdflow.workflow.results.gather import standing_of
from mdflow.workflow.scheduler.status import describe_study

EVERY_METHOD = {
    "method": ["hnemd", "Green-Kubo", "nemd"],
    "arrangements": 2,
    "time_step_fs": 4,
    "equilibration_ps": 2,
    "production_ps": 10,
    "mean_free_paths": True,
    "force_error_meV_A": 100,
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    results = run_here(tmp_path_factory.mktemp("methods"), **EVERY_METHOD)
    call([*MDFLOW, "report", "."], results.parent)
    return results


def records(out, row):
    return [read_record(path, 10**9) for path in sorted((out / row["folder"]).glob("*/result.h5"))]


def test_ten_picoseconds_give_a_row_and_a_warning_by_any_method(out):
    assert [row["method"] for row in table(out)] == ["hnemd", "green-kubo", "nemd"]
    for row in table(out):
        assert np.isfinite([float(row["kappa_W_mK"]), float(row["kappa_err_W_mK"])]).all()
        assert "short" in row["warnings"]
    assert "The study is complete" in describe_study(out)


def test_each_row_has_its_spectra_and_corrections(out):
    hnemd, green_kubo, nemd = rows(out)
    assert hnemd.spectrum.sum_rule == pytest.approx(1, abs=0.1)
    assert hnemd.spectrum.conductance_GW_m2K_THz is not None
    assert set(green_kubo.vdos_per_THz) == {"Mg", "Ni", "O"}
    assert nemd.details.flux_GW_m2.mean > 0
    noisy = standing_of(out, read_plan(out).points[0]).evidence().noisy
    added = [added_noise_eV_A(runs[0]) for runs in noisy]
    # A force that is held for 4 fs scatters as twice that force does in 1 fs.
    assert added == pytest.approx([0.2, 0.4, 0.6], rel=0.01)


def test_a_cell_too_short_for_nemd_is_lengthened_and_says_so(out):
    row = table(out)[2]
    assert (row["supercell"], row["atoms"]) == ("2x10x2", "320")
    assert "A 2x2x2 supercell is too short for NEMD" in row["warnings"]


def test_one_green_kubo_run_serves_every_direction(out, tmp_path):
    folder = Path(shutil.copytree(out.parent, tmp_path / "copy"))
    changes = {"method": "green-kubo", "direction": ["x", "y", "z"], "mean_free_paths": False}
    assert not plan(folder, **EVERY_METHOD | changes | {"force_error_meV_A": None}).jobs
    assert len({row.kappa_W_mK.mean for row in rows(folder / "results")}) == 3


@pytest.mark.parametrize("method", ["green-kubo", "nemd"])
def test_lengthening_continues_every_accumulator(tmp_path, method):
    run_here(tmp_path / "parts", method=method, production_ps=1.2)
    parts, whole = (
        run_here(tmp_path / n, method=method, production_ps=3) for n in ("parts", "whole")
    )
    assert samples(parts) == samples(whole)


def test_green_kubo_runs_at_the_temperature_asked_for(tmp_path):
    """The energy of a canonical frame of 64 atoms would put each 7% off."""
    lengths = {"relaxation_ps": 1, "equilibration_ps": 8, "production_ps": 8}
    out = run_here(tmp_path, method="green-kubo", replicas=4, time_step_fs=4, **lengths)
    paths = out.glob("runs/*/*/result.h5")
    kelvin = [read_record(path, 10**9).production.temperature_K.mean() for path in paths]
    assert np.sqrt(np.mean((np.array(kelvin) - 300) ** 2)) < 10


def test_nemd_refuses_a_slanted_cell(tmp_path):
    from ase.build import bulk

    bulk("MgO", "rocksalt", a=4.2).write(tmp_path / "slanted.xyz")
    with pytest.raises(InputError, match="right angles"):
        plan(tmp_path, method="nemd", materials={"A": {"structure": "slanted.xyz"}})


def test_mistake_a_relaxed_cell_left_unused(tmp_path):
    strained = {"lattice_constant_A": 4.0, "equilibration_ps": 3, "production_ps": 1}
    kept, relaxed = rows(run_here(tmp_path, pressure_GPa=[None, 0], **strained))
    assert abs(kept.pressure_GPa.mean) > 4
    assert "pressure" in " ".join(kept.warnings)
    assert abs(relaxed.pressure_GPa.mean) < 0.3


def test_mistake_a_box_enlarged_without_its_atoms(out):
    for record in records(out, table(out)[0]):
        built, start = build_cell(out, record.run), record.start
        assert abs(start.cell[0, 0] / built.cell[0, 0] - 1) > 0.005
        moved = start.positions @ np.linalg.inv(start.cell) - built.positions / built.cell[0, 0]
        # Atoms left behind would be off their sites in proportion to their coordinate.
        slope = np.polyfit(built.positions.ravel() / built.cell[0, 0], moved.ravel(), 1)[0]
        assert abs(slope) < abs(start.cell[0, 0] / built.cell[0, 0] - 1) / 2


def test_mistake_one_arrangement_for_every_replica(out, tmp_path):
    first, second = records(out, table(out)[0])
    assert (first.start.numbers != second.start.numbers).any()
    assert table(out)[0]["arrangement_scatter_W_mK"]
    assert "scatter between arrangements" in plan(tmp_path, replicas=5).plan.points[0].warnings[0]


def test_mistake_numbers_typed_into_the_analysis(out, tmp_path):
    """κ follows from the runs' own files, whatever the study file says by now."""
    folder = Path(shutil.copytree(out.parent, tmp_path / "copy"))
    write_study(folder, temperatures_K=[403], driving_force_per_A=1e-3, lattice_constant_A=4.304)
    kappas = []
    for path in (out / table(out)[0]["folder"]).glob("*/result.h5"):
        with h5py.File(path) as file:
            current = file["production/heat_current"][:, 1].sum(axis=1)
            volume = np.linalg.det(file["production/cell_A"][0])
        kappas.append(current / (300 * volume * 4e-4) * 1.602176634e6)
    row = rows(folder)[0]
    dropped = round(row.procedure.dropped_ps / 0.2)
    assert row.kappa_W_mK.mean == pytest.approx(np.mean(np.array(kappas)[:, dropped:]))


@pytest.mark.parametrize("direction", "xz")
def test_mistake_a_wall_that_lets_forces_through(tmp_path, direction):
    (point,) = plan(tmp_path, method="nemd", direction=direction).plan.points
    system = with_groups(point.conditions, build_cell(tmp_path, point.runs[0]))
    labels, backend = system.groups[:, LAYOUT], select_backend("cpu", 1)
    source, sink = labels == SOURCE, labels == labels.max()
    shaken = system.positions + 0.2 * source[:, None] * np.random.default_rng(0).normal(
        size=(320, 3)
    )
    before, after = (
        evaluate(toy_model(), each, backend).forces
        for each in (system, replace(system, positions=shaken))
    )
    assert np.abs(after - before)[labels == SOURCE + 1].max() > 0.1
    assert np.abs(after - before)[sink].max() < 1e-6
    assert source.sum() == sink.sum()
    assert len(set(np.bincount(labels)[2:-1])) == 1


def test_mistake_a_crashed_jobs_outputs_kept(out, tmp_path):
    folder = Path(shutil.copytree(out.parent, tmp_path / "copy"))
    plan(folder, **EVERY_METHOD | {"production_ps": 100, "method": "hnemd"})
    (row,) = table(folder / "results")
    assert (row["kappa_W_mK"], row["missing_runs"]) == ("", "2")


def test_mistake_no_temperature_in_production(out):
    for row in table(out):
        assert [len(each.production.temperature_K) for each in records(out, row)] == [50, 50]
        assert float(row["mean_temperature_K"]) == pytest.approx(300, rel=0.2)
