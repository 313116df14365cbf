"""A study whose GPU fails its check."""

import pytest
from studies import GPU, run_here, samples

from mdflow.core.errors import MdflowError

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
