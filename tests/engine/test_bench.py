"""`mdflow bench` and the GPU's scripts, in miniature: what they report, and never how fast."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from models import rock_salt, toy_model

from mdflow.bench import answers, cases, survey, timing
from mdflow.cli import main
from mdflow.core.formats.nep_file import write_nep
from mdflow.engine.cpu.backend import CpuBackend
from mdflow.workflow.scheduler.site import read_site

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
TELLS_ITS_ATOMS = 'grep -q hnemd run.in && echo "Speed of this run = $(head -1 model.xyz) atom"'


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o700)
    return str(path)


@pytest.fixture(autouse=True)
def miniature(monkeypatch, tmp_path):
    monkeypatch.setattr(survey, "CELLS", {"cpu": 2, "cuda": 2})
    monkeypatch.setattr(survey, "BATCH", 2)
    monkeypatch.setattr(survey, "ROW_SECONDS", 0)
    monkeypatch.setattr(timing, "STRIDE", 1)
    monkeypatch.setenv("MDFLOW_GPUMD", program(tmp_path / "gpumd", TELLS_ITS_ATOMS))
    monkeypatch.syspath_prepend(BENCHMARKS)


@pytest.fixture
def bench(monkeypatch, capsys):
    def bench(*words):
        monkeypatch.setattr(sys, "argv", ["mdflow", "bench", *map(str, words)])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capsys.readouterr()

    return bench


@pytest.fixture
def faulty_gpu():
    pytest.importorskip("numba_cuda")
    import faulty_gpu

    return faulty_gpu


def test_the_shipped_answers_are_calorines():
    import j14_answers

    with np.load(answers.ANSWERS_FILE) as stored:
        for name, array in j14_answers.answers().items():
            np.testing.assert_allclose(stored[name], array, rtol=0, atol=1e-9)


def test_a_cpu_is_checked_and_timed_and_gives_a_line_for_the_site_file(bench, tmp_path):
    status, printed, said = bench("--device", "cpu", "--json")
    found = json.loads(printed)
    assert (status, found["device"], found["agrees"]) == (0, "cpu", True)
    assert {row["kernels"] for row in found["rows"]} == {*CpuBackend.families, "GPUMD"}
    assert found["rows"][-1]["atom_steps_per_s"] == 64
    own = [row for row in found["rows"] if row["kernels"] == CpuBackend.families[0]]
    assert found["atom_steps_per_s"] == own[-1]["atom_steps_per_s"] and own[0]["threads"] == 1
    (tmp_path / "site.yaml").write_text(said.splitlines()[-1])
    one_core = read_site(tmp_path / "site.yaml").cpu_atom_steps_per_s
    assert one_core == pytest.approx(own[0]["atom_steps_per_s"], rel=0.01)


def test_the_speed_counts_every_replica_and_leaves_out_the_warming(monkeypatch, cpu):
    case = cases.Case("Toy", toy_model(), rock_salt(), 300)
    simulation = cases.simulation_of(case, cpu, replicas=3)

    def clock():
        return 2 * simulation.steps_done + min(simulation.steps_done, 4)

    monkeypatch.setattr(timing, "perf_counter", clock)
    assert timing.md_speed(simulation, seconds=50) == 3 * 64 / 2


def test_a_device_that_disagrees_is_not_timed(bench, monkeypatch, tmp_path):
    with np.load(answers.ANSWERS_FILE) as stored:
        np.savez(tmp_path / "off.npz", **{**stored, "virials": stored["virials"].swapaxes(2, 3)})
    monkeypatch.setattr(answers, "ANSWERS_FILE", tmp_path / "off.npz")
    status, printed, said = bench("--device", "cpu", "--json")
    found = json.loads(printed)
    assert (status, found["agrees"], found["atom_steps_per_s"]) == (1, False, None)
    assert "because the virials are off" in said and "site.yaml" not in said


def test_a_potential_that_holds_no_crystal_is_timed_with_shorter_steps(bench, tmp_path):
    model = toy_model()
    write_nep(tmp_path / "h.txt", replace(model, elements=("H", "He", "Li"), w1=10 * model.w1))
    program(tmp_path / "gpumd", "echo no GPU; exit 1")
    status, printed, said = bench("--device", "cpu", "--potential", tmp_path / "h.txt")
    assert status == 0 and "crystal of H He Li" in printed, printed + said
    assert "blows up with steps of 2 fs" in printed and "cpu_atom_steps_per_s: " in printed
    assert "GPUMD is not timed" in printed


@pytest.mark.parametrize("potential", ["j15", __file__])
def test_a_wrong_potential_is_one_message(bench, potential):
    status, printed, said = bench("--potential", potential, "--json")
    assert (status, printed, len(said.splitlines())) == (2, "", 1) and potential in said


def test_a_gpu_s_sound_family_is_timed_and_its_faulty_one_named(
    bench, faulty_gpu, monkeypatch, tmp_path
):
    gpu = faulty_gpu.FaultyGpu(monkeypatch)
    gpu.refuse(faulty_gpu.NEW)
    status, printed, said = bench("--json")
    found = json.loads(printed)
    assert (status, found["device"], found["agrees"]) == (1, "cuda", False)
    assert list(found["faults"]) == ["warps"] and "tiles kernels agree with the shipped" in said
    rows = [(row["kernels"], row["replicas"]) for row in found["rows"]]
    assert rows == [("tiles", 1), ("tiles", 2), ("GPUMD", 1)]
    assert found["site"] == {"gpu_atom_steps_per_s": found["rows"][1]["atom_steps_per_s"]}


def test_a_small_gpu_is_timed_on_a_batch_that_it_holds(faulty_gpu, monkeypatch):
    def speed(simulation, seconds):
        if len(simulation.systems()) > 2:
            raise MemoryError
        return 1.0

    monkeypatch.setattr(survey, "BATCH", 16)
    monkeypatch.setattr(survey, "md_speed", speed)
    gpu = faulty_gpu.EmulatedGpu()
    gpu.memory_bytes = 10**7
    timed = survey._Bench(cases.Case("Toy", toy_model(), rock_salt(), 300), print)
    timed.time("warps", faulty_gpu.backend.CudaBackend(gpu, variant=faulty_gpu.NEW))
    assert [row["replicas"] for row in timed.rows] == [1, 2]


@pytest.fixture
def gpu_table(faulty_gpu, monkeypatch, capsys):
    import gpu_speed

    monkeypatch.setattr(gpu_speed, "REPEATS", (2, 1, 1))
    monkeypatch.setattr(gpu_speed, "ROW_SECONDS", 0)
    gpu = faulty_gpu.FaultyGpu(monkeypatch)

    def gpu_table():
        backends = timing.backends_by_family(gpu_speed.select_backend("cuda"))
        case = cases.Case("Toy", toy_model(), rock_salt(), 300)
        is_complete = gpu_speed.compare(case, backends, seconds=3600)
        printed = capsys.readouterr().out
        rows = [line.strip("| ").split(" | ") for line in printed.splitlines()[2:] if "|" in line]
        return is_complete, {tuple(row[:2]): row[2:] for row in rows}, printed

    return gpu, gpu_table


def test_the_gpu_s_table_has_the_ratios_and_goes_on_after_a_failure(gpu_table, faulty_gpu):
    gpu, table = gpu_table
    gpu.refuse(faulty_gpu.OLD)
    is_complete, rows, _ = table()
    assert not is_complete and rows["tiles", "a batch"][1].startswith("failed")
    assert rows["warps", "a batch"][::2] == ["2 × 64", "7e7; the goal is 1.5e8"]
    for size, atoms in (("one replica", 64), ("one large cell", 128)):
        assert float(rows["GPUMD", size][1]) == atoms
        ratio = float(rows["warps over GPUMD", size][1].rstrip("×"))
        assert ratio == pytest.approx(float(rows["warps", size][1]) / atoms, rel=0.01, abs=0.01)


def test_the_gpu_s_table_keeps_its_rows_when_the_time_is_up(gpu_table):
    gpu, table = gpu_table

    def ring_in_the_batch(kernel, grid, block):
        if grid[1] == 2 and block == 128:
            assert signal.getitimer(signal.ITIMER_REAL)[0]
            signal.raise_signal(signal.SIGALRM)

    gpu.driver.on_launch = ring_in_the_batch
    is_complete, rows, printed = table()
    assert not is_complete and list(rows) == [("warps", "one replica")]
    assert "The time ran out before: warps, a batch; " in printed


def test_the_gpu_s_scripts_and_tests_need_only_numpy_numba_and_pytest():
    absent = (
        "ase calorine h5py hypothesis jinja2 matplotlib pydantic rich scipy snakemake typer yaml"
    )
    script = f"import sys; sys.modules.update(dict.fromkeys({absent.split()}))\n"
    script += "import gpu_speed, gpu_workout, test_cuda, mdflow.engine.cuda.checked"
    pytest.importorskip("numba_cuda")
    subprocess.run([sys.executable, "-c", script], check=True, env=_with(PYTHONPATH=sys.path))


def _with(**lists):
    return os.environ | {name: os.pathsep.join(map(str, each)) for name, each in lists.items()}


def test_on_gpu_goes_on_after_a_failure_and_reports_it_last(tmp_path):
    # A stand-in for Python, which fails if it is given a file that is not there.
    python = 'for each; do case $each in */*.py) test -f "$each" || exit 1; esac; done'
    python += '; case "$*" in *"not reference"*) exit 1; esac'
    program(tmp_path / "compute-sanitizer", 'test "$2" != racecheck && shift 4 && "$@"')
    places = _with(PYTHON=[program(tmp_path / "py", python)], PATH=[tmp_path, os.environ["PATH"]])
    ran = subprocess.run(
        [BENCHMARKS / "on_gpu.sh", tmp_path], env=places, capture_output=True, text=True
    )
    summary = ran.stdout.partition("=== Summary\n")[2].splitlines()
    failed = [line.partition(":")[0] for line in summary if ": passed" not in line]
    assert (ran.returncode, len(summary), failed) == (1, 8, ["CUDA tests", "racecheck"])
