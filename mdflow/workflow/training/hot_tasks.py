"""The steps of long, hot MD: one finds frames to learn from, and one tests stability."""

from typing import Any

import numpy as np

from mdflow.core.system import System
from mdflow.engine import select_backend
from mdflow.training import exploration
from mdflow.training.data.starting_frames import UnitCell, cube, random_cell, rich_in
from mdflow.training.exploration import MdConditions, run_md
from mdflow.training.fit.prediction import predict
from mdflow.training.novelty import Coverage, most_novel
from mdflow.workflow.jobs.description import TrainingJob
from mdflow.workflow.training import step_files, steps

STABILITY_ATOMS = 200
SNAPSHOTS = 100
LOST_SHARE = 0.5
"""A run ends at this share of novel atoms, as later frames are of states that never occur."""
MELT_GROWTH = 2.0
"""The most that a stability run's volume may grow. Only the labeller can pass such a melt."""


def _conditions(spec: dict[str, Any]) -> MdConditions:
    return MdConditions(**{name: spec[name] for name in MdConditions.__dataclass_fields__})


def heat(step: TrainingJob, threads: int) -> dict[str, Any]:
    """Run each material hot, rerun those that leave their sites, and choose frames to label."""
    spec = step.spec
    if spec["previous"] and not steps.result(spec["previous"])["frames"]:
        step_files.save_frames(step.name, [])
        return {"frames": 0, "runs": 0, "strayed": 0}
    model, backend = step_files.load_model(spec["fit"]), select_backend("cpu", threads)
    known = [frame.system for frame in step_files.load_labelled(*spec["known"])]
    coverage = Coverage.of(predict(model, known, backend), len(model.elements))
    crystals = step_files.crystals(spec)
    atoms = (sum(spec["atoms"]) // 2, spec["atoms"][1])

    def is_lost(snapshot: System) -> bool:
        novelty = coverage.novelty(predict(model, [snapshot], backend)[0])
        return bool((novelty > 1).mean() > LOST_SHARE)

    suspects: list[UnitCell] = []
    off_site: list[System] = []
    pool: list[System] = []
    runs = strayed = 0
    while runs < len(crystals) + (spec["md_runs"] if suspects else 0):
        rng = np.random.default_rng([*spec["seed"], runs])
        is_trial = runs < len(crystals)
        crystal = crystals[runs] if is_trial else suspects[runs % len(suspects)]
        if not is_trial and rng.random() < spec["mixtures"]:
            crystal = rich_in(crystal, crystals, rng)
        cell = random_cell(crystal, atoms, rng)
        run = run_md(cell, model, _conditions(spec), SNAPSHOTS, rng, backend, is_lost)
        runs += 1
        pool += run.snapshots
        ending = "kept its sites"
        if (first := exploration.departure(cell, run, mobile=crystal.mobile)) is not None:
            strayed += 1
            off_site += run.snapshots[first:]
            suspects += [crystal] if is_trial else []
            ending = run.failure or "left its sites"
        elements = "".join(sorted(set(cell.symbols)))
        print(
            f"Run {runs}: {len(cell)} of {elements}, {run.survived_ps:g} ps, {ending}", flush=True
        )
    chosen = []
    if strayed:
        # Novelty cannot see a gap amid the data, so half the frames are evenly spaced in time.
        chosen = exploration.evenly(off_site, spec["frames"] // 2)
        taken = set(map(id, chosen))
        pool = [snapshot for snapshot in pool if id(snapshot) not in taken]
        picks = most_novel(coverage, predict(model, pool, backend), spec["frames"] - len(chosen))
        chosen += [pool[index] for index in picks]
    step_files.save_frames(step.name, chosen)
    return {"frames": len(chosen), "runs": runs, "strayed": strayed}


def stability(step: TrainingJob, threads: int) -> dict[str, Any]:
    """The gate's run. If the crystal melts, its frames are those for the labeller to confirm."""
    spec, conditions = step.spec, _conditions(step.spec)
    rng = np.random.default_rng(spec["seed"])
    crystal = UnitCell.from_sites(**spec["crystal"])
    cell = cube(crystal, STABILITY_ATOMS, rng)
    snapshots = max(1, min(SNAPSHOTS, round(spec["duration_ps"])))
    model, backend = step_files.load_model(spec["fit"]), select_backend("cpu", threads)
    run = run_md(cell, model, conditions, snapshots, rng, backend, most_growth=MELT_GROWTH)
    last = run.snapshots[-1] if run.snapshots else cell
    melt = exploration.to_confirm(cell, run, steps.MELT_FRAMES, crystal.mobile)
    step_files.save_frames(step.name, melt)
    step_files.save_frames(step.name, [last], "last.xyz")
    return vars(conditions) | {
        "atoms": len(cell),
        "survived_ps": run.survived_ps,
        "failure": run.failure,
        "volume_A3_atom": last.volume / len(last),
        "off_site_share": exploration.off_site_share(cell, last, crystal.mobile),
        "frames": len(melt),
    }
