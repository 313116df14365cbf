"""A study whose GPU fails its check."""

from unittest import mock

import pytest
from studies import GPU, plan, run_here, samples

from mdflow.core.errors import MdflowError
from mdflow.engine.cross_check import NoCrossCheck
from mdflow.workflow.jobs.md_job import run_md_job

pytest.importorskip("numba_cuda")
from faulty_gpu import NEW, NEW_OTHER, OLD, FaultyGpu


def test_auto_gives_the_cpu_s_numbers_and_logs_why_while_cuda_stops(tmp_path, monkeypatch):
    expected = run_here(tmp_path / "cpu", device="cpu")
    FaultyGpu(monkeypatch).refuse(NEW, NEW_OTHER, OLD)
    out = run_here(tmp_path / "auto", GPU, device="auto")
    (log,) = out.glob("runs/*/*/log.txt")
    assert "Using the CPU with 1 thread, because all kernels on" in log.read_text()
    assert [frame for _, frame in samples(out).values()] == [
        frame for _, frame in samples(expected).values()
    ]
    with pytest.raises(MdflowError, match="failed their check against the CPU"):
        run_here(tmp_path / "cuda", GPU, device="cuda")


def test_a_shared_job_checks_each_run_s_own_elements(tmp_path, monkeypatch):
    """These cells cannot step together, so a check of all their elements says nothing of them."""

    def trial(model, elements):
        if len(elements) < 3:
            raise NoCrossCheck("no crystal of so few holds together")
        return mock.Mock(fault=lambda backend: "")

    FaultyGpu(monkeypatch)
    monkeypatch.setattr("mdflow.engine.cuda.checked.CrossCheck", trial)
    materials = {"Cube": "MgO", "Bar": {"formula": "NiO", "supercell": [4, 2, 1]}}
    controller = plan(tmp_path, GPU, device="auto", materials=materials, equilibration_ps=0.02)
    (job,) = controller.jobs.values()
    run_md_job(controller.out, job, 1)
    assert len(samples(controller.out)) == 2
