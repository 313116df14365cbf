"""Runs that find their own driving force and length, under real Snakemake."""

import re
import shutil
from pathlib import Path

import pytest
from studies import MDFLOW, call, plan, rows, run_here, samples, table, write_study

from mdflow.core.errors import MdflowError
from mdflow.core.result import BlowUp
from mdflow.engine import Simulation
from mdflow.workflow.jobs.md_job import run_md_job
from mdflow.workflow.scheduler.status import describe_study

SIZED = {
    "driving_force_per_A": "auto",
    "time_step_fs": 4,
    "target_error": "2%",
    "production_ps": 2,
    "max_production_ps": 12,
    "materials": {
        "Searched": "(Mg,Ni)O",
        "Extended": {"formula": "MgO", "method": "green-kubo", "direction": ["x", "y"]},
    },
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sized")
    call([*MDFLOW, "run", write_study(folder, **SIZED), "--cores", "1"], folder)
    return folder / "results"


def test_one_launch_searches_and_extends_until_the_budget_ends(out):
    searched, along_x, along_y = rows(out)
    assert len(searched.details.linearity.forces_per_A) >= 2
    assert searched.driving_force_per_A in searched.details.linearity.forces_per_A
    assert float(table(out)[0]["driving_force_per_A"]) == searched.driving_force_per_A
    for row in (searched, along_x, along_y):
        assert row.procedure.production_ps == pytest.approx(12)
        assert "max_production_ps" in " ".join(row.warnings)
    assert "The study is complete" in describe_study(out)


def test_a_study_stopped_after_every_round_takes_the_same_path(out, tmp_path):
    controller = plan(tmp_path, **SIZED)
    for job in controller.jobs.values():
        run_md_job(controller.out, job, 1)
    assert "search for a driving force is unfinished" in " ".join(rows(controller.out)[0].warnings)
    assert "No controller is running" in describe_study(tmp_path)
    assert samples(run_here(tmp_path, **SIZED)) == samples(out)


def test_a_finished_study_reruns_nothing_and_a_larger_budget_goes_on(out, tmp_path):
    folder = Path(shutil.copytree(out.parent, tmp_path / "copy"))
    assert not plan(folder, **SIZED).jobs
    jobs = plan(folder, **SIZED | {"max_production_ps": 14}).jobs.values()
    assert {job.atom_steps // 64 for job in jobs} == {500}


def test_an_unfinished_extension_reports_the_length_before(tmp_path):
    sized = {"method": "green-kubo", "target_error": 0.01, "max_production_ps": 100}
    controller = plan(tmp_path, **sized)
    for job in controller.jobs.values():
        run_md_job(controller.out, job, 1)
    (row,) = rows(controller.out)
    assert (row.sampled_ps, row.missing_runs) == (pytest.approx(0.4), 0)
    assert "Missing 1 of 1 longer runs" in " ".join(row.warnings)


@pytest.mark.parametrize("strongest", [1e-3, 1e-9])
def test_a_force_that_blows_up_is_passed_over_but_not_for_ever(tmp_path, monkeypatch, strongest):
    advance = Simulation.advance

    def blow_up_if_too_strong(simulation, steps):
        if max(simulation._protocol.stages[0].driving_force_per_A or [0]) > strongest:
            raise BlowUp("it blew up", 0, simulation.systems()[0])
        advance(simulation, steps)

    monkeypatch.setattr(Simulation, "advance", blow_up_if_too_strong)
    if strongest < 1e-4:
        with pytest.raises(MdflowError, match="it blew up"):
            run_here(tmp_path, driving_force_per_A="auto")
        assert len(list(tmp_path.glob("results/runs/*"))) == 3
    else:
        (row,) = rows(run_here(tmp_path, driving_force_per_A="auto"))
        assert max(row.details.linearity.forces_per_A) == 8e-4


def test_a_target_that_is_met_stops_the_runs(tmp_path):
    sized = {"method": "nemd", "target_error": 0.9, "production_ps": 4, "max_production_ps": 400}
    (row,) = rows(run_here(tmp_path, equilibration_ps=4, **sized))
    assert row.kappa_W_mK.error < 0.9 * row.kappa_W_mK.mean
    assert row.procedure.production_ps < 400


def test_a_dry_run_prices_the_target_by_the_variance_of_linear_response(tmp_path, capsys):
    changes = {"supercell": [10, 10, 10], "target_error": 0.03, "assumed_kappa_W_mK": 2}
    plan(tmp_path, dry_run=True, max_production_ps=1e5, **changes)
    error, ps = re.search(r"±([\d.]+)% .* from (\S+) ps", capsys.readouterr().out).groups()
    seconds = 2 * 2 * 1.380649e-23 / (42.5e-10**3 * 4e6**2 * (0.03 * 2) ** 2)
    assert (float(error), float(ps)) == pytest.approx((3, seconds * 1e12), rel=0.01)
    assert not (tmp_path / "results").exists()


def test_a_dry_run_counts_every_run_once(tmp_path, capsys):
    def total(**changes):
        plan(tmp_path, dry_run=True, target_error=0.01, max_production_ps=10, **changes)
        return float(re.search(r"from their start: (\S+)", capsys.readouterr().out)[1])

    assert total(method="green-kubo", direction=["x", "y", "z"]) == total(method="green-kubo")
    assert total(force_error_meV_A=80) == pytest.approx(4 * total(), rel=0.01)
