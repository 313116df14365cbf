"""Kill a study at seeded random moments, and compare it with one that was left alone.

Each SIGKILL goes to the MD job, to the controller, or to both. With --profile slurm, the jobs run
under whatever SLURM is on PATH.
"""

import argparse
import random
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "workflow"))

import psutil
from studies import (
    MDFLOW,
    call,
    md_processes,
    run_here,
    samples,
    saved_step,
    started,
    wait_for,
    write_study,
)

from mdflow.store.checkpoint import read_checkpoint

# Checkpoints follow every half second of work, so that some kills meet one being written.
STUDY = {"relaxation_ps": 20, "equilibration_ps": 20, "checkpoint_minutes": 1e-4}


def kill_at_random(folder: Path, command: list[str], kills: int, seed: int) -> int:
    """Returns the step that the run has reached."""
    chance, out, done, kept = random.Random(seed), folder / "results", 0, 0
    while done < kills:
        with started(command, folder) as controller:
            victim = "job"
            while victim == "job" and done < kills:
                before = saved_step(out)
                wait_for(lambda n=before, c=controller: saved_step(out) > n or c.poll() is not None)
                if controller.poll() is not None:
                    sys.exit((folder / "said.txt").read_text())
                time.sleep(chance.uniform(0, 1))
                victim, done = chance.choice(["job", "job", "controller", "both"]), done + 1
                announced = saved_step(out)
                if victim != "job":
                    controller.kill()
                if victim != "controller" or done == kills:
                    for process in md_processes(out):
                        with suppress(psutil.NoSuchProcess):
                            process.kill()
                    step = read_checkpoint(next(out.glob("runs/*/*")), print).step
                    if step < max(kept, announced):
                        sys.exit(f"kill {done} lost a checkpoint: {step} < {max(kept, announced)}")
                    kept = step
                print(
                    f"kill {done}: {victim}, after the checkpoint at step {announced}", flush=True
                )
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--profile", default="local")
    options = parser.parse_args()
    command = [*MDFLOW, "run", "study.yaml", "--profile", options.profile]
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        killed, whole = Path(scratch, "killed").resolve(), Path(scratch, "whole").resolve()
        # The run cannot end among the kills; its length is set once they are over.
        write_study(killed, production_ps=1e5, **STUDY)
        step = kill_at_random(killed, command, options.kills, options.seed)
        study = STUDY | {"production_ps": max(0, step - 20_000) * 0.002 + 40}
        write_study(killed, **study)
        call(command, killed)
        if samples(killed / "results") != samples(run_here(whole, **study)):
            sys.exit("The killed run differs from the uninterrupted one.")
    print(
        f"After {options.kills} kills, every sample and the last frame are the same, bit for bit."
    )


if __name__ == "__main__":
    main()
