"""The published J14 study in miniature, through `mdflow run`, on an emulated card."""

import os
import sys

import pytest
from studies import (
    MDFLOW,
    md_processes,
    run_here,
    samples,
    saved_step,
    started,
    wait_for,
    write_study,
)

from mdflow.core.result import THERMO_SERIES
from mdflow.store.record import read_record

pytest.importorskip("numba_cuda")

# Every process of the study finds this in place of the driver, once it asks for a GPU.
EMULATED_CARD = """
import mdflow.engine.devices

def open_gpu(*given):
    from emulator import EmulatedGpu
    from mdflow.engine.cuda.checked import CheckedBackend
    return CheckedBackend(EmulatedGpu(), *given)

mdflow.engine.devices.open_gpu = open_gpu
"""
RUN = [*MDFLOW, "run", "study.yaml", "--cores", "1"]


def test_the_warps_give_the_cpu_s_samples_and_resume_from_a_kill(
    reference_data, tmp_path, monkeypatch
):
    study = {
        "potential": str(reference_data / "j14" / "nep.txt"),
        "materials": {"J14": "(Mg,Co,Ni,Cu,Zn)O"},
        "temperatures_K": [900],
        "pressure_GPa": None,
        "driving_force_per_A": 1e-3,
        "time_step_fs": 1,
        "equilibration_ps": 0.05,
        "production_ps": 0.15,
        "checkpoint_minutes": 1e-4,
    }
    on_cpu = run_here(tmp_path / "cpu", device="cpu", **study)
    monkeypatch.setattr("mdflow.engine.devices.open_gpu", None)
    exec(EMULATED_CARD, {})
    unbroken = run_here(tmp_path / "unbroken", device="cuda", **study)

    write_study(folder := tmp_path / "killed", device="cuda", **study)
    (tmp_path / "sitecustomize.py").write_text(EMULATED_CARD)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    with started(RUN, folder) as controller:
        wait_for(lambda: 50 < saved_step(folder / "results") < 200)
        (job,) = md_processes(folder / "results")
        job.kill()
        assert controller.wait(400) == 0, (folder / "said.txt").read_text()
    (log,) = folder.glob("results/runs/*/*/log.txt")
    assert "going on from the checkpoint" in log.read_text()
    assert samples(folder / "results") == samples(unbroken)

    found, expected = (
        read_record(next(out.glob("runs/*/*/result.h5")), 150) for out in (unbroken, on_cpu)
    )
    assert [segment["kernel_family"] for segment in found.segments] == ["warps"]
    for name in (*THERMO_SERIES, "heat_current"):
        ours, theirs = (getattr(record.production, name) for record in (found, expected))
        assert len(ours) == 3 and abs(ours - theirs).max() < 1e-4 * abs(theirs).max(), name
