"""Selection by novelty against selection at random, at an equal number of labels.

    python benchmarks/active_learning.py FOLDER [SEEDS]

The shipped J14 potential is the labeller, because it is cheap. For each seed, both selections
start from the same frames and potential. Both are scored on MD that the labeller itself ran.
"""

import io
import json
import sys
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdflow.core.formats.nep_file import read_nep
from mdflow.core.nep import NepModel
from mdflow.core.shipped import shipped_folder
from mdflow.core.system import System
from mdflow.engine import select_backend
from mdflow.study.study_file import read_study
from mdflow.training.data.starting_frames import UnitCell, draw_crystal, random_cell
from mdflow.training.exploration import MdConditions, run_md
from mdflow.training.fit.prediction import predict
from mdflow.workflow.tasks import run_task
from mdflow.workflow.training import steps
from mdflow.workflow.training.plan import TrainingPlan, plan_training

TEACHER = shipped_folder("potentials") / "j14" / "nep.txt"
BACKEND = select_backend("cpu", 1)
SELECTIONS = ("novelty", "random")


def make_plan(folder: Path, seed: int, selection: str) -> TrainingPlan:
    recipe, _ = read_study(TEACHER.with_name("recipe.yaml"))
    training = {
        "labeller": {"calculator": "mdflow.NepCalculator", "arguments": {"path": str(TEACHER)}},
        "atoms": [16, 32],
        "mixtures": 0.4,
        "starting_frames": 60,
        "pinched_frames": 20,
        "held_out_frames": 5,
        "nep": recipe.training.nep | {"epoch": 100},
        "active_learning": {
            "rounds": 2,
            "frames": 30,
            "md_runs": 30,
            "md_ps": 1,
            "selection": selection,
            "until_force_meV_A": 0,
            "hot": {"rounds": 0},
        },
    }
    materials = {name: material.formula for name, material in recipe.materials.items()}
    keys = {"materials": materials, "temperatures_K": [100, 1500], "seed": seed}
    (folder / "study.yaml").write_text(json.dumps(keys | {"training": training}))
    study, document = read_study(folder / "study.yaml")
    return plan_training(study, study.training, document, folder)


def learn(plan: TrainingPlan) -> tuple[NepModel, int]:
    """The last round's potential, and its number of training frames."""
    last = plan.steps[plan.gate].spec["last_round"]
    plan = replace(plan, gate=last)
    plan.freeze()
    with chdir(plan.out), redirect_stdout(io.StringIO()):
        for name in plan.unfinished():
            run_task("training", [name], 1)
        return read_nep(plan.potential), steps.result(last)["rounds"][-1]["frames"]


def test_frames(plan: TrainingPlan, teacher: NepModel) -> list[System]:
    crystals = [
        UnitCell.from_sites(**each) for each in next(iter(plan.steps.values())).spec["crystals"]
    ]
    rng, frames = np.random.default_rng(0), []
    for temperature in np.linspace(100, 1500, 60):
        cell = random_cell(draw_crystal(crystals, 0.4, rng), (32, 64), rng)
        conditions = MdConditions(temperature, 0.0, 2.0, 1.0)
        frames += run_md(cell, teacher, conditions, 5, rng, BACKEND).snapshots
    return frames


def forces(model: NepModel, frames: list[System]) -> np.ndarray:
    return 1000 * np.concatenate([each.forces for each in predict(model, frames, BACKEND)])


def main(folder: Path, seeds: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    teacher = read_nep(TEACHER)
    frames = test_frames(make_plan(folder, 1, "random"), teacher)
    right = forces(teacher, frames)
    print("seed selection labels  force RMSE  99.9th percentile (meV/Å)")
    for seed in range(1, seeds + 1):
        for selection in SELECTIONS:
            model, labels = learn(make_plan(folder, seed, selection))
            errors = abs(forces(model, frames) - right)
            rmse, tail = np.sqrt((errors**2).mean()), np.quantile(errors, 0.999)
            print(f"{seed:4} {selection:9} {labels:6} {rmse:11.1f} {tail:11.0f}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]) if sys.argv[2:] else 3)
