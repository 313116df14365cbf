"""The commands, through real Snakemake."""

import os
import re
import signal
import sys

import pytest
from studies import (
    MDFLOW,
    ROOT,
    SNAKEMAKE,
    call,
    md_processes,
    processes_in,
    run_here,
    said_in,
    samples,
    saved_step,
    started,
    table,
    wait_for,
    write_study,
)

from mdflow.workflow.scheduler.status import describe_study

ODD = """a b 'c' "d" $HOME `e`; {f} é"""
COLUMNS = {
    *("material", "formula", "potential", "supercell", "temperature_K", "target_pressure_GPa"),
    *("method", "direction", "driving_force_per_A", "engine", "kappa_W_mK", "kappa_err_W_mK"),
    *("pressure_GPa", "lattice_constant_A", "atoms", "sampled_ps", "warnings"),
}


def test_one_failure_does_not_sink_a_study_with_odd_names(tmp_path):
    folder = tmp_path / ODD
    wild = {"formula": "MgO", "time_step_fs": 60, "equilibration_ps": 20}
    study = write_study(folder, materials={"Wild": wild, ODD: "(Mg,Ni)O"})
    said = call([*MDFLOW, "run", study, "--out", folder / ODD, "--cores", "1"], tmp_path, status=1)
    assert "Device: cpu" in said or "Using the" in said
    assert "atom-steps/s, 0 s left" in said
    assert "Failed: Wild, 300 K, a1r1. In relaxation, the run blew up" in said
    assert said.count("Wild, 300 K, a1r1: failed") == 1
    failed, good = table(folder / ODD)
    assert set(good) >= COLUMNS
    assert (failed["kappa_W_mK"], good["material"], good["sampled_ps"]) == ("", ODD, "0.4")
    assert float(good["kappa_err_W_mK"]) > 0
    assert {path.suffix for path in (folder / ODD / "figures").iterdir()} == {
        ".png",
        ".pdf",
        ".csv",
    }
    status = call([*MDFLOW, "status", folder / ODD], tmp_path)
    assert all(part in status for part in ("1 failed", "1 complete", "blew up", "log.txt"))
    assert [path.name for path in tmp_path.iterdir()] == [ODD]


def test_no_way_of_ending_a_controller_loses_anything(tmp_path):
    """In a folder from `mdflow init`, by a bare `snakemake`."""
    folder, out = tmp_path / "study", tmp_path / "study" / "results"
    write_study(folder, production_ps=1e4, checkpoint_minutes=0.001).rename(folder / "study.yml")
    assert f"Kept {folder / 'study.yml'}\n" in call([*MDFLOW, "init", folder], tmp_path)
    command = [*SNAKEMAKE, "--profile", "cluster/local"]
    with started(command, folder):
        wait_for(lambda: saved_step(out) > 400)
        (survivor,) = md_processes(out)
        survivor.suspend()
        assert "1 running" in describe_study(folder)
        assert "±" in describe_study(folder)
    assert f"Study: {folder / 'study.yml'}\n" in said_in(folder)
    with started(command, folder) as controller:
        wait_for(lambda: "another job is writing" in said_in(folder))
        survivor.resume()
        assert "1 taken over" in said_in(folder)
        assert "was stopped" in call([*MDFLOW, "stop", folder], tmp_path)
        assert not md_processes(out)
        assert controller.wait(10) == 1
    for end, status in (
        (lambda controller: controller.terminate(), 128 + signal.SIGTERM),
        (lambda controller: controller.send_signal(signal.SIGINT), 128 + signal.SIGINT),
        (lambda controller: out.rename(folder / "moved"), 1),
    ):
        reached = saved_step(out)
        with started(command, folder, preexec_fn=_as_a_background_job) as controller:
            wait_for(lambda reached=reached: saved_step(out) > reached)
            end(controller)
            assert controller.wait(60) == status
        assert not processes_in(folder)
    said = said_in(folder)
    assert len(set(re.findall(r"by a signal, with a checkpoint at step (\d+)", said))) >= 4, said
    assert f"was moved to {folder / 'moved'}" in said and not out.exists()
    assert not any(word in said for word in ("Traceback", "Error", "ailed", "incomplete")), said
    (folder / "moved").rename(out)
    length = {"production_ps": saved_step(out) * 0.002}
    write_study(folder, **length)
    assert "The study.yml beside it was not read" in call(command, folder)
    assert samples(out) == samples(run_here(tmp_path / "whole", **length))
    assert describe_study(folder).endswith("The study is complete.")


def _as_a_background_job():
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def test_a_mistake_is_one_message_by_either_way_in(tmp_path):
    write_study(tmp_path, replica=2)
    message = "study.yaml, line 8: unknown key 'replica'. Did you mean 'replicas'?"
    assert call([*MDFLOW, "run", "study.yaml"], tmp_path, status=2).startswith(f"mdflow: {message}")
    by_snakemake = [*SNAKEMAKE, "--profile", ROOT / "cluster/local", "--configfile", "study.yaml"]
    assert message in call(by_snakemake, tmp_path, status=2)
    assert not (tmp_path / "results").exists()


def test_a_dry_run_prints_the_cost_on_any_terminal_and_writes_nothing(tmp_path):
    write_study(
        tmp_path, supercell=[10, 10, 10], equilibration_ps=80, production_ps=900, replicas=2
    ).rename(tmp_path / "study.yml")
    narrow = os.environ | {"PYTHONIOENCODING": "ascii"}
    said = call([*MDFLOW, "run", "--dry-run"], tmp_path, env=narrow)
    assert "\\u03ba" in said and said.startswith(f"Study: {tmp_path / 'study.yml'}\n")
    assert "MD jobs: 2. That is 8e+09 atom-steps, or about 11.1 core-hours" in said
    assert sorted(path.name for path in tmp_path.iterdir()) == ["nep.txt", "study.yml"]


def test_the_planning_benchmark_in_miniature(tmp_path):
    said = call([sys.executable, ROOT / "benchmarks" / "planning.py", "--jobs", "20"], tmp_path)
    assert "20 MD jobs" in said


def test_the_kill_benchmark_in_miniature(tmp_path):
    said = call([sys.executable, ROOT / "benchmarks" / "random_kills.py", "--kills", "1"], tmp_path)
    assert "bit for bit" in said


def test_a_wheel_does_the_main_job_outside_the_checkout(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("the wheel is built from the last commit")
    script = ROOT / "benchmarks" / "installed.py"
    said = call([sys.executable, script, "--only", "wheel", "--share-dependencies"], tmp_path)
    assert "From the wheel" in said
