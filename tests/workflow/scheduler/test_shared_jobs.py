"""Runs of several points in one GPU job. The jobs are dealt for a GPU, and run on the CPU."""

import gc
import json
import shutil
import weakref
from dataclasses import replace

import pytest
from studies import GPU, plan, run_here, samples

from mdflow.core.errors import InputError
from mdflow.core.result import BlowUp
from mdflow.engine import Simulation
from mdflow.engine.variant import TILES, WARPS
from mdflow.store.checkpoint import read_checkpoint, write_checkpoint
from mdflow.store.record import read_record
from mdflow.store.run_folder import RunFolder
from mdflow.workflow.jobs import md_job
from mdflow.workflow.jobs.description import read_job
from mdflow.workflow.jobs.md_job import run_md_job
from mdflow.workflow.scheduler.site import Site
from mdflow.workflow.scheduler.status import describe_study

POINTS = {
    "device": "cpu",
    "temperatures_K": [300, 900],
    "materials": {
        "Mixed": "(Mg,Ni)O",
        "Pure": {"formula": "MgO", "driving_force_per_A": 2e-3, "production_ps": 0.6},
    },
}


@pytest.fixture(scope="module")
def apart(tmp_path_factory):
    return run_here(tmp_path_factory.mktemp("apart"), **POINTS)


@pytest.fixture
def batches(monkeypatch):
    """The replicas and the family that each simulation is made with."""
    made = []

    def noted(systems, model, protocols, seeds, backend, family):
        made.append((len(systems), family))
        return Simulation(systems, model, protocols, seeds, backend, family)

    monkeypatch.setattr(md_job, "Simulation", noted)
    return made


def sizes(batches):
    return [size for size, _ in batches]


def only_job(folder, **changes):
    controller = plan(folder, GPU, **POINTS | changes)
    (job,) = controller.jobs.values()
    return controller, job


def test_points_of_other_temperatures_forces_elements_and_lengths_keep_their_numbers(
    apart, tmp_path, batches
):
    controller, job = only_job(tmp_path)
    assert job.label == "Mixed, 300 K, a1r1 and 3 more, of 4 points"
    assert job.atom_steps == 64 * 2 * (400 + 500)
    run_md_job(controller.out, read_job(controller.out, job.name), 1)
    assert sizes(batches) == [4, 4, 2]
    assert samples(controller.out) == samples(apart)
    assert "The study is complete" in describe_study(tmp_path)


@pytest.mark.parametrize(
    ("change", "atoms_per_job", "cards", "expected"),
    [
        ({}, 200, 1, [2, 2]),
        ({}, 10**5, 3, [2, 1, 1]),
        ({}, 10**5, 8, [1, 1, 1, 1]),
        ({"replicas": 3}, 256, 2, [3, 3, 3, 3]),
        ({"direction": ["x", "y"]}, 10**5, 2, [4, 4]),
        (
            {"materials": {"A": "MgO", "B": {"formula": "NiO", "supercell": [2, 2, 3]}}},
            999,
            1,
            [2, 2],
        ),
    ],
)
def test_jobs_fill_a_card_but_leave_none_idle(tmp_path, change, atoms_per_job, cards, expected):
    machine = replace(GPU, site=Site(atoms_per_gpu_job=atoms_per_job), gpu_jobs_at_once=cards)
    jobs = plan(tmp_path, machine, dry_run=True, **POINTS | change).jobs.values()
    assert [len(job.runs) for job in jobs] == expected
    assert len({run.name for job in jobs for run in job.runs}) == sum(expected)


def test_cells_that_need_different_boxes_do_not_step_together(tmp_path, batches):
    materials = {
        name: {"formula": "MgO", "supercell": cells}
        for name, cells in (("Cube", [2, 2, 2]), ("Bar", [4, 2, 1]))
    }
    controller, job = only_job(tmp_path, materials=materials, equilibration_ps=0.02)
    run_md_job(controller.out, job, 1)
    assert sizes(batches) == [2, 2, 2, 2]


def test_a_cell_that_outgrows_the_shared_box_parts_the_batch(apart, tmp_path, monkeypatch, batches):
    advance = Simulation.advance

    def widen_the_first_box(simulation, steps):
        if len(batches) == 1 and not simulation.steps_done:
            simulation._field.resume(simulation._field.neighbours.span + 1)
        advance(simulation, steps)

    monkeypatch.setattr(Simulation, "advance", widen_the_first_box)
    assert samples(run_here(tmp_path, GPU, **POINTS)) == samples(apart)
    assert sizes(batches) == [4, 1, 1, 1, 1, 4, 2]


def test_a_batch_that_ran_out_of_memory_gives_it_back_first(tmp_path, monkeypatch):
    made, alive = [], []

    def run_out(simulation, steps):
        gc.collect()
        alive.append(sum(each() is not None for each in made))
        made.append(weakref.ref(simulation))
        raise MemoryError if len(made) == 1 else InputError("that is all")

    monkeypatch.setattr(Simulation, "advance", run_out)
    controller, job = only_job(tmp_path, temperatures_K=[300])
    with pytest.raises(md_job.MdflowError, match="that is all"):
        run_md_job(controller.out, job, 1)
    assert alive == [0, 0, 0]


def blow_up(simulation, replica):
    return BlowUp("it went wrong", replica, simulation.systems()[replica])


@pytest.mark.parametrize("error", [blow_up, lambda *_: InputError("it went wrong")])
def test_one_run_s_failure_leaves_the_others_whole(apart, tmp_path, monkeypatch, capsys, error):
    advance = Simulation.advance

    def fail_when_hot_and_strong(simulation, steps):
        advance(simulation, min(steps, 50))
        for replica, stage in enumerate(simulation._own_stages):
            if 2e-3 in (stage.driving_force_per_A or ()) and stage.thermostat.temperature_K == 900:
                raise error(simulation, replica)

    monkeypatch.setattr(Simulation, "advance", fail_when_hot_and_strong)
    controller, job = only_job(tmp_path)
    run_md_job(controller.out, job, 1)
    found = samples(controller.out)
    assert len(found) == 3 and found.items() < samples(apart).items()
    logs = [RunFolder(controller.out, run).log.read_text() for run in job.runs]
    assert ["failed" in log for log in logs] == [False, False, False, True]
    with pytest.raises(SystemExit, match="1"):
        controller.check_for_failures()
    assert "Failed: Pure, 900 K, a1r1" in capsys.readouterr().err


def test_only_a_force_that_is_on_trial_may_be_too_strong(tmp_path, monkeypatch):
    advance = Simulation.advance

    def blow_up_if_driven(simulation, steps):
        if simulation._protocol.stages[0].driving_force_per_A:
            raise blow_up(simulation, 0)
        advance(simulation, steps)

    monkeypatch.setattr(Simulation, "advance", blow_up_if_driven)
    materials = {"Trial": {"formula": "NiO", "driving_force_per_A": "auto"}, "Given": "MgO"}
    controller, job = only_job(
        tmp_path, materials=materials, temperatures_K=[300], target_error=0.1, max_production_ps=1
    )
    run_md_job(controller.out, job, 1)
    found = {run.name[:3]: RunFolder(controller.out, run).failure() for run in job.runs}
    assert (found["NiO"]["too_strong"], found["MgO"]["too_strong"]) == (True, False)


@pytest.mark.parametrize("flag", [False, True])
def test_a_description_with_one_flag_for_all_its_runs_still_opens(tmp_path, flag):
    controller, job = only_job(tmp_path)
    path = controller.out / job.marker.with_suffix(".json")
    fields = json.loads(path.read_text()) | {"may_be_too_strong": flag}
    del fields["on_trial"]
    path.write_text(json.dumps(fields))
    on_trial = [run.name for run in job.runs if flag]
    assert read_job(controller.out, job.name) == replace(job, on_trial=on_trial)


def test_a_run_names_its_family_and_takes_it_into_production(tmp_path, batches):
    out = run_here(tmp_path, device="cpu")
    (segments,) = [read_record(path, 200).segments for path in out.glob("runs/*/*/result.h5")]
    (family,) = {segment["kernel_family"] for segment in segments}
    assert family and batches == [(1, None), (1, family)]


def test_a_run_from_before_families_stays_on_tiles_and_apart_from_other_families(
    apart, tmp_path, monkeypatch
):
    folder = shutil.copytree(apart.parent, tmp_path / "copy")
    changes = {"materials": {"Mixed": "(Mg,Ni)O"}, "production_ps": 0.6}
    controller, job = only_job(folder, **changes)
    for run, named in zip(job.runs, ({}, {"kernel_family": WARPS}), strict=True):
        state = read_checkpoint(path := RunFolder(controller.out, run).path, print)
        write_checkpoint(path, replace(state, segments=[{"device": "cpu"} | named]))
    asked = []

    def refuse(systems, model, protocols, seeds, backend, family):
        asked.append((len(systems), family))
        raise InputError("that is all")

    monkeypatch.setattr(md_job, "Simulation", refuse)
    with pytest.raises(md_job.MdflowError, match="that is all"):
        run_md_job(controller.out, job, 1)
    assert asked == [(1, TILES), (1, WARPS)]


def test_each_kind_of_device_keeps_its_own_family(apart):
    state = read_checkpoint(next(apart.glob("runs/*/*")), print)
    on_gpu = replace(state, segments=[{"device": "cuda", "kernel_family": WARPS}])
    assert (on_gpu.family_on("cuda"), on_gpu.family_on("cpu")) == (WARPS, None)
    moved = replace(on_gpu, segments=[*on_gpu.segments, {"device": "cpu", "kernel_family": TILES}])
    assert (moved.family_on("cuda"), moved.family_on("cpu")) == (WARPS, TILES)
