"""Deal the unfinished runs into jobs, each with a frozen description of its own."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mdflow.core.errors import InputError
from mdflow.registry import method_named
from mdflow.store.files import JOBS_FOLDER, read_json, write_json
from mdflow.store.points import SAMPLE_STEPS, Point, Run, digest, with_conditions
from mdflow.store.run_folder import RunFolder
from mdflow.workflow.scheduler.grouping import Share, deal
from mdflow.workflow.scheduler.site import Machine

Work = dict[str, tuple[Point, Run]]


@dataclass(frozen=True)
class Job:
    runs: list[Run]
    """Of one size. On a GPU they may be of several points, and of several lengths."""
    label: str
    device: str
    checkpoint_s: float
    threads: int
    atom_steps: int
    """Those still to do."""
    seconds: float
    resources: dict[str, Any]
    on_trial: list[str]
    """The names of the runs whose force may be too strong."""

    @cached_property
    def name(self) -> str:
        work = digest([[run.name, run.production_steps] for run in self.runs])
        return f"{self.runs[0].name.replace('/', '_')}_{work[:8]}"

    @property
    def marker(self) -> Path:
        """The only output that Snakemake knows of, because it deletes outputs on failure."""
        return JOBS_FOLDER / f"{self.name}.done"

    @property
    def log(self) -> Path:
        return JOBS_FOLDER / f"{self.name}.log"

    def freeze(self, out: Path) -> None:
        write_json(out / JOBS_FOLDER / f"{self.name}.json", asdict(self))


def read_job(out: Path, name: str) -> Job:
    path = out / JOBS_FOLDER / f"{name}.json"
    if not (fields := read_json(path)):
        raise InputError("the job's description is missing", "Run the study again", path=path)
    runs = [Run(**with_conditions(run)) for run in fields.pop("runs")]
    # When a job held one point, its description had one flag for all its runs.
    is_on_trial = fields.pop("may_be_too_strong", False)
    fields.setdefault("on_trial", [run.name for run in runs if is_on_trial])
    return Job(runs, **fields)


def unfinished_runs(out: Path, points: Iterable[Point]) -> Work:
    """By name. Points that differ only in name or length share their runs."""
    wanted: Work = {}
    for point in points:
        for run in point.runs:
            if run.name not in wanted or run.steps > wanted[run.name][1].steps:
                wanted[run.name] = point, run
    return {
        name: pair for name, pair in wanted.items() if not RunFolder(out, pair[1]).is_complete()
    }


def make_jobs(
    out: Path, work: Iterable[tuple[Point, Run]], machine: Machine, device: str, checkpoint_s: float
) -> list[Job]:
    shares = [Share(*pair, RunFolder(out, pair[1]).progress()["saved_step"]) for pair in work]
    hands = deal(shares, machine)
    # GPUMD needs a GPU whether or not mdflow's own engine can use one.
    machines = {"native": machine, "gpumd": replace(machine, gpu=device != "cpu")}
    jobs = []
    for hand in hands:
        runs, conditions = [share.run for share in hand], hand[0].run.conditions
        atoms, used = runs[0].atoms * len(runs), machines[conditions.engine]
        atom_steps = sum(share.atom_steps for share in hand)
        threads = used.threads_for(atoms, len(hands))
        seconds = used.seconds_for(atom_steps, threads)
        samples = sum(run.production_steps for run in runs) // SAMPLE_STEPS
        if conditions.measures_kappa:
            samples *= method_named(conditions.method).stored_samples
        resources = used.md_resources(atoms, samples, seconds)
        # GPUMD loses its segment at a time limit, so several must fit in a job.
        is_segmented = conditions.engine == "gpumd" and "runtime" in resources
        jobs.append(
            Job(
                runs,
                _label(hand),
                device,
                min(checkpoint_s, resources["runtime"] * 15) if is_segmented else checkpoint_s,
                threads,
                atom_steps,
                seconds,
                resources,
                [share.run.name for share in hand if share.point.may_be_too_strong],
            )
        )
    return jobs


def _label(hand: list[Share]) -> str:
    first, points = hand[0], len({share.run.conditions.key for share in hand})
    more = f" and {len(hand) - 1} more" if hand[1:] else ""
    label = f"{first.point.label}, {first.run.name.rpartition('/')[2]}{more}"
    return f"{label}, of {points} points" if points > 1 else label
