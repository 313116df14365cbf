"""The steps that make frames and label them."""

from pathlib import Path
from typing import Any

import numpy as np

from mdflow.core.errors import InputError, MdflowError
from mdflow.engine import select_backend
from mdflow.store.points import COVERAGE_FILE
from mdflow.training import physical_checks
from mdflow.training.data.data_checks import label_doubts
from mdflow.training.data.dataset import read_dataset
from mdflow.training.data.labelling import LabelFailure, Labeller, Labelling
from mdflow.training.data.starting_frames import (
    UnitCell,
    draw_crystal,
    pinched,
    random_cell,
    starting_frame,
)
from mdflow.training.exploration import MdConditions, Trajectory, run_md
from mdflow.training.fit.prediction import predict
from mdflow.training.novelty import Coverage, most_novel
from mdflow.workflow.jobs.description import TrainingJob
from mdflow.workflow.training import step_files, steps

SNAPSHOTS = 20
"""The frames that each exploring run offers for labelling."""
_BLOCKS = 20
_HOPELESS_FAILURES = 5


def read(step: TrainingJob, threads: int) -> dict[str, Any]:
    spec = step.spec
    paths = [
        step_files.unchanged(*pair) for pair in zip(spec["paths"], spec["digests"], strict=True)
    ]
    files = list(map(read_dataset, paths))
    frames = [frame for own in files for frame in own]
    # The stored copy has standard keys, and no longer tells the files apart.
    doubts = [doubt for own in files for doubt in label_doubts(own)]
    if spec["part"] != "all":
        if len(frames) < 2:
            raise InputError("one frame cannot both train and test", "Add more", path=paths[0])
        # Neighbours in a file are often neighbours in time, so whole stretches are held out.
        blocks = np.array_split(np.arange(len(frames)), min(_BLOCKS, len(frames)))
        held_out = set(np.concatenate(blocks[::-10]))
        frames = [f for i, f in enumerate(frames) if (i in held_out) == (spec["part"] == "rest")]
    step_files.save_labelled(step.name, frames)
    return {"frames": len(frames), "doubts": doubts}


def rattle(step: TrainingJob, threads: int) -> dict[str, Any]:
    spec = step.spec
    recipe = (step_files.crystals(spec), spec["temperatures_K"], spec["atoms"], spec["mixtures"])
    frames = (starting_frame(*recipe, [*spec["seed"], index]) for index in range(spec["frames"]))
    step_files.save_frames(step.name, frames)
    return {"frames": spec["frames"]}


def pinch(step: TrainingJob, threads: int) -> dict[str, Any]:
    """Make frames with atoms pushed together. They are small and cool, as only that matters."""
    spec, fewest, coolest = step.spec, step.spec["atoms"][0], step.spec["temperatures_K"][0]
    atoms = (fewest, min(spec["atoms"][1], fewest + fewest // 4))
    recipe = (step_files.crystals(spec), (coolest, coolest), atoms, spec["mixtures"])
    seeds = [[*spec["seed"], index] for index in range(spec["frames"])]
    frames = (pinched(starting_frame(*recipe, s), np.random.default_rng([*s, 1])) for s in seeds)
    step_files.save_frames(step.name, frames)
    return {"frames": spec["frames"]}


def explore(step: TrainingJob, threads: int) -> dict[str, Any]:
    """Run MD on new arrangements, and choose the snapshots to label."""
    spec, selection = step.spec, step.spec["selection"]
    if selection != "held-out" and steps.result(spec["fit"])["converged"]:
        step_files.save_frames(step.name, [])
        return {"frames": 0}
    model, backend = step_files.load_model(spec["fit"]), select_backend("cpu", threads)
    crystals = step_files.crystals(spec)
    runs: list[Trajectory] = []
    for index in range(spec["md_runs"]):
        rng = np.random.default_rng([*spec["seed"], index])
        cell = random_cell(draw_crystal(crystals, spec["mixtures"], rng), spec["atoms"], rng)
        temperature = rng.uniform(*spec["temperatures_K"])
        pressure = rng.uniform(*spec["pressures_GPa"]) if spec["pressures_GPa"] else None
        conditions = MdConditions(temperature, pressure, spec["time_step_fs"], spec["md_ps"])
        runs.append(run_md(cell, model, conditions, SNAPSHOTS, rng, backend))
        ending = runs[-1].failure or "stable"
        print(f"Run {index + 1}: {len(cell)} atoms, {temperature:.0f} K, {ending}", flush=True)
    pool = [snapshot for run in runs for snapshot in run.snapshots]
    if not pool:
        raise MdflowError(
            f"every MD run failed at once; in the last, {runs[-1].failure}. Give the first "
            "potential more starting_frames or epochs, or shorten time_step_fs."
        )
    if selection == "held-out":
        chosen = [run.snapshots[-1] for run in runs if run.snapshots]
    elif selection == "random":
        order = np.random.default_rng([*spec["seed"], len(runs)]).permutation(len(pool))
        chosen = [pool[index] for index in order[: spec["frames"]]]
    else:
        coverage = Coverage.read(steps.folder(spec["fit"]) / COVERAGE_FILE)
        picks = most_novel(coverage, predict(model, pool, backend), spec["frames"])
        chosen = [pool[index] for index in picks]
    step_files.save_frames(step.name, chosen)
    return {"frames": len(chosen), "unstable_runs": sum(bool(run.failure) for run in runs)}


def _labelling(step: TrainingJob) -> Labelling:
    fields = step.spec["labeller"]
    labeller = Labeller(**fields | {"folder": Path(fields["folder"])})
    if labeller.key != step.spec["labeller_key"]:
        raise InputError("a file of the labeller changed after the study began", "Run it again")
    return Labelling(labeller, steps.LABELS, step.folder / "work")


def label(step: TrainingJob, threads: int) -> dict[str, Any]:
    spec = step.spec
    systems = step_files.load_frames(spec["source"])
    share = np.array_split(np.arange(len(systems)), spec["parts"])[spec["part"]]
    frames, failures = [], {}
    with _labelling(step) as labelling:
        for index in share.tolist():
            try:
                frames.append(labelling(systems[index]))
            except LabelFailure as failure:
                failures[index] = f"Frame {index + 1} of {spec['source']} failed: {failure}"
                print(failures[index], flush=True)
                if not frames and len(failures) == _HOPELESS_FAILURES:
                    raise MdflowError(
                        f"the labeller failed on its first {len(failures)} frames ({failure}). "
                        "Check its arguments."
                    ) from None
    # The step stays unfinished, so the next launch tries again; its good labels are stored.
    if len(failures) > len(frames):
        raise MdflowError(
            f"the labeller failed on {len(failures)} of {len(share)} frames; see this job's log. "
            "Mend the cause and run the same command again."
        )
    step_files.save_labelled(step.name, frames)
    if failures:
        step_files.save_frames(step.name, [systems[index] for index in failures], "failed.xyz")
    print(f"Labelled {labelling.computed} frames, and found {len(frames) - labelling.computed}.")
    return {"frames": len(frames), "failures": list(failures.values())}


def reference(step: TrainingJob, threads: int) -> dict[str, Any]:
    """Relax one material with the labeller, and label what the physical checks need."""
    spec = step.spec
    cell = physical_checks.check_cell(
        UnitCell.from_sites(**spec["crystal"]), spec["atoms"], spec["seed"]
    )
    with _labelling(step) as labelling:
        try:
            cell = physical_checks.relax(cell, labelling)
            frames = [labelling(probe) for probe in physical_checks.probes(cell, spec["phonons"])]
        except physical_checks.NoStress as failure:
            return {"failure": str(failure)}
        except LabelFailure as failure:
            raise MdflowError(
                f"the labeller failed on a cell for the physical checks ({failure}). "
                "Mend the cause and run the same command again."
            ) from None
    step_files.save_frames(step.name, [cell])
    step_files.save_labelled(step.name, frames)
    return {"failure": None}
