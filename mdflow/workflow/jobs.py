"""Deal the unfinished runs into jobs, each with a frozen description of its own."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mdflow.core.errors import InputError
from mdflow.workflow.points import SAMPLE_STEPS, Point, Run, digest, with_conditions
from mdflow.workflow.run_folder import RunFolder
from mdflow.workflow.site import Machine
from mdflow.workflow.storage import read_json, write_json

JOBS_FOLDER = Path("jobs")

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
        fit = max(1, machine.site.atoms_per_gpu_job // runs[0].atoms) if machine.gpu else 1
        count = -(-len(runs) // fit)
        batches += [(point, runs[i::count], max(0, steps - saved_step)) for i in range(count)]
    jobs = []
    for point, runs, steps in batches:
        atoms = runs[0].atoms * len(runs)
        threads = machine.threads_for(atoms, len(batches))
        seconds = machine.seconds_for(atoms * steps, threads)
        samples = len(runs) * runs[0].production_steps // SAMPLE_STEPS
        which = runs[0].name.rpartition("/")[2] + (f" and {len(runs) - 1} more" if runs[1:] else "")
        label = f"{point.material}, {point.conditions.temperature_K:g} K, {which}"
        resources = machine.md_resources(atoms, samples, seconds)
        jobs.append(
            Job(runs, label, device, checkpoint_s, threads, atoms * steps, seconds, resources)
        )
    return jobs
