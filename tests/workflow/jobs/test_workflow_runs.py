"""Which runs a study needs, and that every way of getting through one gives the same numbers."""

import hashlib
import json
import resource
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from ase.build import bulk
from models import toy_model
from studies import (
    GPU,
    MDFLOW,
    call,
    plan,
    rows,
    run_here,
    samples,
    saved_step,
    started,
    table,
    wait_for,
    write_study,
)

import mdflow
from mdflow.core.errors import InputError, MdflowError
from mdflow.core.formats.extxyz import read_frame
from mdflow.core.formats.nep_file import write_nep
from mdflow.store.checkpoint import read_checkpoint
from mdflow.store.files import try_lock
from mdflow.study.study_file import read_study
from mdflow.workflow.jobs import md_job
from mdflow.workflow.results.table import write_outputs
from mdflow.workflow.scheduler.site import Machine, Site
from mdflow.workflow.scheduler.status import describe_study


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return run_here(tmp_path_factory.mktemp("finished"))


@pytest.fixture
def folder(finished, tmp_path):
    """A finished study, moved, and with new modification times."""
    return Path(shutil.copytree(finished.parent, tmp_path / "moved", copy_function=shutil.copy))


def work(controller):
    return sorted((job.label, job.atom_steps // 64) for job in controller.jobs.values())


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"temperatures_K": [600, 300]}, [("Mixed, 600 K, a1r1", 400)]),
        ({"materials": {"B": "NiO", "Mixed": "(Mg,Ni)O"}}, [("B, 300 K, a1r1", 400)]),
        ({"replicas": 2}, [("Mixed, 300 K, a1r2", 400)]),
        ({"arrangements": 2}, [("Mixed, 300 K, a2r1", 400)]),
        ({"production_ps": 1.0}, [("Mixed, 300 K, a1r1", 300)]),
        ({"production_ps": 0.2}, []),
        ({"seed": 2}, [("Mixed, 300 K, a1r1", 400)]),
        ({"materials": {"Renamed": "Ni0.5Mg0.5O"}}, []),
        ({"plot": {"title": "x", "logarithmic": True}, "checkpoint_minutes": 1}, []),
        ({"machine": GPU, "device": "cuda"}, []),
        ({"machine": Machine(Site(max_hours=1), False, False, 64, 60, 60)}, []),
    ],
)
def test_only_new_work_runs(folder, change, expected):
    assert work(plan(folder, **change)) == expected


def test_an_upgrade_reruns_nothing(folder):
    program = "import mdflow; mdflow.__version__ = '99.0'; import mdflow.cli; mdflow.cli.main()"
    said = call([sys.executable, "-c", program, "run", "study.yaml", "--dry-run"], folder)
    assert "Runs to do: 0." in said


def test_a_new_potential_takes_the_old_kappa_out_of_the_table_at_once(folder):
    write_outputs(folder / "results")
    assert table(folder / "results")[0]["kappa_W_mK"]
    write_nep(folder / "nep.txt", replace(toy_model(), w1=toy_model().w1 * 1.01))
    plan(folder)
    (row,) = table(folder / "results")
    assert (row["kappa_W_mK"], row["missing_runs"]) == ("", "1")


def test_a_potential_on_the_command_line_replaces_a_materials_own(folder):
    path = write_study(folder, materials={"Own": {"formula": "MgO", "potential": "nep.txt"}})
    study, _ = read_study(path, {"potential": "j14"})
    assert list(study.settings_of("Own").potential) == ["j14"]


def test_a_potential_is_known_by_its_content(folder, finished):
    shutil.copy(folder / "nep.txt", folder / "same.txt")
    assert work(plan(folder, potential="same.txt")) == []
    write_nep(folder / "nep.txt", replace(toy_model(), w1=toy_model().w1 * 1.01))
    assert work(plan(folder, potential=["same.txt", "nep.txt"])) == [("Mixed, 300 K, a1r1", 400)]
    both = samples(run_here(folder))
    assert len(both) == 2
    assert samples(finished).items() <= both.items()


def test_lengthening_continues_bit_for_bit(folder, tmp_path):
    longer = run_here(folder, production_ps=1.0)
    assert samples(longer) == samples(run_here(tmp_path / "whole", production_ps=1.0))
    assert "checkpoint at step 400 of 700" in next(longer.glob("runs/*/*/log.txt")).read_text()


def test_a_shortened_study_uses_only_what_it_asks_for(folder):
    (before,) = rows(folder / "results")
    run_here(folder, production_ps=1.0)
    (after,) = rows(plan(folder).out)
    assert (after.kappa_W_mK, after.sampled_ps) == (before.kappa_W_mK, before.sampled_ps)


def test_replicas_that_fit_share_a_job_with_the_same_numbers(folder, tmp_path):
    small = replace(GPU, site=Site(atoms_per_gpu_job=200))
    jobs = plan(tmp_path / "dry", small, replicas=7).jobs.values()
    assert [len(job.runs) for job in jobs] == [3, 2, 2]
    shared = run_here(tmp_path / "shared", GPU, replicas=3)
    assert samples(shared) == samples(run_here(folder, replicas=3))
    # Checkpoints that were made apart go on together.
    assert len(plan(folder, GPU, replicas=3, production_ps=0.6).jobs) == 1
    together = run_here(folder, GPU, replicas=3, production_ps=0.6)
    assert samples(together) == samples(run_here(shared.parent, replicas=3, production_ps=0.6))


def overwrite_a_velocity(data):
    """An archive also has bytes that nothing reads."""
    place = data.find(b"engine/velocities") + 500
    return data[:place] + b"xx" + data[place + 2 :]


@pytest.mark.parametrize(
    ("damaged", "step"), [(["checkpoint.npz"], 100), (["checkpoint.npz", "checkpoint.p*"], 0)]
)
@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: b"", overwrite_a_velocity],
)
def test_a_damaged_checkpoint_falls_back(folder, finished, damaged, step, damage):
    (run,) = folder.glob("results/runs/*/*")
    for path in (next(run.glob(name)) for name in [*damaged, "result.h5"]):
        path.write_bytes(damage(path.read_bytes()))
    (run / "result.h5").write_bytes((run / "result.h5").read_bytes()[:-100])
    assert samples(run_here(folder)) == samples(finished)
    assert "checkpoint.npz is damaged" in (run / "log.txt").read_text()
    assert read_checkpoint(run, print).segments[-1 if step else 0]["first_step"] == step


@pytest.mark.parametrize("stop_at", [37, 100, 141, 200, 333])
def test_a_stop_at_any_step_of_any_stage_resumes(finished, tmp_path, monkeypatch, stop_at):
    def signal_at_the_step(progress, step, label):
        if step == stop_at:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(md_job.Progress, "next_steps", lambda progress: 1)
        patch.setattr(md_job.Progress, "update", signal_at_the_step)
        with pytest.raises(md_job.Interrupted):
            run_here(tmp_path)
    assert saved_step(tmp_path / "results") == stop_at
    assert samples(run_here(tmp_path)) == samples(finished)


def test_a_signal_ends_a_minimisation_at_once(tmp_path, monkeypatch):
    def interrupted(*_):
        signal.raise_signal(signal.SIGTERM)
        pytest.fail("the job went on")

    monkeypatch.setattr(md_job, "record_properties", interrupted)
    with pytest.raises(md_job.Interrupted):
        run_here(tmp_path, method=[], properties="order")


def test_a_disk_that_takes_no_more_loses_nothing(folder, tmp_path):
    def refuse_large_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    controller = plan(folder, production_ps=1.0)
    (name,) = controller.jobs
    said = call([*MDFLOW, "job", "md", name], controller.out, 1, preexec_fn=refuse_large_files)
    assert "Check the disk and your quota" in said
    assert not controller.retries.allow(controller.jobs[name])
    assert "Check the disk" in describe_study(folder)
    whole = run_here(tmp_path / "whole", production_ps=1.0)
    assert samples(run_here(folder, production_ps=1.0)) == samples(whole)


def test_a_second_job_waits_for_the_first(finished, tmp_path):
    controller = plan(tmp_path)
    (job,) = controller.jobs.values()
    run = controller.out / "runs" / job.runs[0].name
    run.mkdir(parents=True)
    lock = try_lock(run / ".lock")
    with started([*MDFLOW, "job", "md", job.name], controller.out) as second:
        wait_for(lambda: "another job" in (controller.out / "said.txt").read_text())
        assert "1 running" in describe_study(tmp_path)
        assert not list(run.glob("*.npz"))
        lock.close()
        assert second.wait(400) == 0
    assert samples(controller.out) == samples(finished)


def test_attempts_go_on_only_while_they_get_somewhere(tmp_path):
    controller = plan(tmp_path)
    (job,) = controller.jobs.values()
    folder = md_job.RunFolder(controller.out, job.runs[0])
    folder.path.mkdir(parents=True)
    for step in range(1, 200):
        folder.set_progress(step, step, 1)
        assert controller.retries.allow(job)
    assert [controller.retries.allow(job) for _ in range(3)] == [True, True, False]
    assert "3 times in a row with no new checkpoint" in describe_study(tmp_path)


def test_a_job_that_cannot_even_record_a_full_disk_is_diagnosed(tmp_path):
    controller = plan(tmp_path)
    (name,) = controller.jobs
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        retries = [controller.retries.allow(controller.jobs[name]) for _ in range(3)]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert retries == [True, True, False]
    assert "Check the disk" in describe_study(tmp_path)


def test_a_blow_up_keeps_its_frame_and_gives_no_number(tmp_path):
    with pytest.raises(MdflowError, match=r"In relaxation, the run blew up at step \d+"):
        run_here(tmp_path, GPU, replicas=2, time_step_fs=60, equilibration_ps=20)
    out = tmp_path / "results"
    frames = [read_frame(path).system for path in out.glob("runs/*/*/last_good_frame.xyz")]
    assert [np.isfinite(frame.positions).all() for frame in frames] == [True, True]
    write_outputs(out)
    (row,) = table(out)
    assert (row["kappa_W_mK"], row["kappa_err_W_mK"], row["missing_runs"]) == ("", "", "2")
    assert row["warnings"].startswith("Missing 2 of 2 runs, after a failure")


def test_cells_reach_their_pressure_or_are_kept(tmp_path, reference_data):
    (bulk("MgO", "rocksalt", a=4.0) * 3).write(tmp_path / "sheared.xyz")
    materials = {"Built": "MgO", "File": {"structure": "sheared.xyz"}}
    out = run_here(
        tmp_path,
        potential=str(reference_data / "j14" / "nep.txt"),
        materials=materials,
        pressure_GPa=[None, 3],
        equilibration_ps=4,
        production_ps=2,
    )
    kept, built, kept_file, file = rows(out)
    assert (kept.lattice_constant_A, kept_file.lattice_constant_A) == pytest.approx((4.25, 4.0))
    assert "pressure" in " ".join(kept_file.warnings)
    assert (built.pressure_GPa.mean, file.pressure_GPa.mean) == pytest.approx((3, 3), abs=0.3)
    assert built.lattice_constant_A == pytest.approx(file.lattice_constant_A, abs=0.01)
    # One of these small, short runs knows its temperature to only 3%.
    kelvin = np.mean([row.mean_temperature_K.mean for row in (kept, built, kept_file, file)])
    assert kelvin == pytest.approx(300, rel=0.05)


def test_a_result_records_where_it_came_from(finished):
    with h5py.File(next(finished.glob("runs/*/*/result.h5"))) as file:
        run, seeds, segments = (json.loads(file.attrs[key]) for key in ("run", "seeds", "segments"))
        assert (file.attrs["format_version"], file["production/cell_A"].attrs["unit"]) == (1, "Å")
    sha256 = hashlib.sha256((finished.parent / "nep.txt").read_bytes()).hexdigest()
    assert run["conditions"]["potential_sha256"] == sha256
    assert len(set(seeds.values())) == 3
    assert (segments[0]["device"], segments[0]["versions"]["mdflow"]) == ("cpu", mdflow.__version__)


def test_files_of_a_newer_format_are_refused_and_left_alone(folder):
    with h5py.File(next(folder.glob("results/runs/*/*/result.h5")), "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(InputError, match="a newer mdflow wrote this file"):
        plan(folder)
