"""Deal the unfinished runs into jobs, each with a frozen description of its own."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mdflow.core.errors import InputError
from mdflow.registry import measures_kappa, method_named
from mdflow.store.files import JOBS_FOLDER, read_json, write_json
from mdflow.store.points import SAMPLE_STEPS, Point, Run, digest, with_conditions
from mdflow.store.run_folder import RunFolder
from mdflow.workflow.scheduler.site import Machine

# What finding a minimum at 0 K and a sweep of annealing cost, in MD steps.
_STATIC_STEPS = 1000
_STEPS_PER_SWEEP = 40

Work = dict[str, tuple[Point, Run]]


@dataclass(frozen=True)
class Job:
    runs: list[Run]
    """Replicas of one point, all of one length."""
    label: str
    device: str
    checkpoint_s: float
    threads: int
    atom_steps: int
    """Those still to do."""
    seconds: float
    resources: dict[str, Any]
    may_be_too_strong: bool = False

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
    return Job([Run(**with_conditions(run)) for run in fields.pop("runs")], **fields)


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
    alike: dict[tuple[str, int, int], list[tuple[Point, Run]]] = defaultdict(list)
    for point, run in work:
        saved_step = RunFolder(out, run).progress()["saved_step"]
        alike[run.conditions.key, run.steps, saved_step].append((point, run))
    batches = []
    for (_, steps, saved_step), pairs in alike.items():
        point, runs = pairs[0][0], [run for _, run in pairs]
        is_batched = machine.gpu and point.conditions.engine == "native"
        fit = max(1, machine.site.atoms_per_gpu_job // runs[0].atoms) if is_batched else 1
        count = -(-len(runs) // fit)
        left = max(0, steps - saved_step) if steps else _STATIC_STEPS
        if not saved_step:
            left += _STEPS_PER_SWEEP * (point.conditions.recipe.annealing_sweeps or 0)
        batches += [(point, runs[i::count], left) for i in range(count)]
    # GPUMD needs a GPU whether or not mdflow's own engine can use one.
    machines = {"native": machine, "gpumd": replace(machine, gpu=device != "cpu")}
    jobs = []
    for point, runs, steps in batches:
        atoms, used = runs[0].atoms * len(runs), machines[point.conditions.engine]
        threads = used.threads_for(atoms, len(batches))
        seconds = used.seconds_for(atoms * steps, threads)
        samples = len(runs) * runs[0].production_steps // SAMPLE_STEPS
        if measures_kappa(point.conditions):
            samples *= method_named(point.conditions.method).stored_samples
        which = runs[0].name.rpartition("/")[2] + (f" and {len(runs) - 1} more" if runs[1:] else "")
        resources = used.md_resources(atoms, samples, seconds)
        # GPUMD loses its segment at a time limit, so several must fit in a job.
        is_segmented = point.conditions.engine == "gpumd" and "runtime" in resources
        jobs.append(
            Job(
                runs,
                f"{point.label}, {which}",
                device,
                min(checkpoint_s, resources["runtime"] * 15) if is_segmented else checkpoint_s,
                threads,
                atoms * steps,
                seconds,
                resources,
                point.may_be_too_strong,
            )
        )
    return jobs
