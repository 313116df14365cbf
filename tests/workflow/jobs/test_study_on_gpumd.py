"""`engine: gpumd`, with `mdflow md` in the place of the binary."""

import shlex
import sys

import pytest
from studies import plan, rows, run_here

from mdflow.core.errors import InputError, MdflowError
from mdflow.store.points import Run
from mdflow.workflow.jobs.md_job import Interrupted

STAND_IN = "mdflow md --device cpu --threads 1 --seed 1"


def test_a_study_gives_the_native_rows(tmp_path, monkeypatch):
    """From the same velocities, these runs end before their trajectories part."""
    seeds = {"arrangement": 1, "relaxation": 2, "production": 3}
    monkeypatch.setattr(Run, "seeds", property(lambda _: seeds))
    monkeypatch.setenv("MDFLOW_GPUMD", STAND_IN)
    study = {
        "method": ["hnemd", "green-kubo"],
        "pressure_GPa": None,
        "driving_force_per_A": 1e-3,
        "time_step_fs": 1,
        "replicas": 1,
    }
    ours = rows(run_here(tmp_path / "native", **study))
    theirs = rows(run_here(tmp_path / "gpumd", engine="gpumd", **study))
    assert len(list(tmp_path.glob("gpumd/results/runs/*/*/gpumd/*/kappa.out"))) == 2
    for one, other in zip(theirs, ours, strict=True):
        assert one.kappa_W_mK.mean == pytest.approx(other.kappa_W_mK.mean, rel=0.1)
        assert one.pressure_GPa.mean == pytest.approx(other.pressure_GPa.mean, abs=0.05)


def test_a_crash_fails_the_run_with_gpumds_own_words(tmp_path, monkeypatch):
    crash = [sys.executable, "-c", "raise SystemExit('    Error text: no CUDA-capable device')"]
    monkeypatch.setenv("MDFLOW_GPUMD", shlex.join(crash))
    with pytest.raises(MdflowError, match="It said: no CUDA-capable device"):
        run_here(tmp_path, engine="gpumd")
    (row,) = rows(tmp_path / "results")
    assert row.kappa_W_mK is None and "no CUDA-capable device" in " ".join(row.warnings)


def test_a_signal_to_the_job_ends_gpumd_and_fails_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("MDFLOW_GPUMD", "sh -c 'kill -TERM $PPID; sleep 600'")
    with pytest.raises(Interrupted):
        run_here(tmp_path, engine="gpumd")
    assert not list(tmp_path.glob("results/runs/*/*/gpumd/*"))
    assert "failure" not in " ".join(rows(tmp_path / "results")[0].warnings)


def test_a_thin_long_box_is_refused_before_any_job(tmp_path, monkeypatch):
    monkeypatch.setenv("MDFLOW_GPUMD", STAND_IN)
    with pytest.raises(InputError, match="GPUMD refuses a box"):
        plan(tmp_path, engine="gpumd", supercell=[2, 12, 2])
