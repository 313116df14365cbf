"""Take a results folder, and the jobs that an earlier controller left running in it."""

import uuid
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import IO

from mdflow.core.errors import InputError
from mdflow.store.files import (
    CONTROLLER_LOCK,
    IMPORT_FILE,
    JOBS_FOLDER,
    read_json,
    try_lock,
    write_json,
)
from mdflow.workflow.jobs.description import Job, MdJob, read_job
from mdflow.workflow.jobs.stop_requests import ask_to_stop, forget_killed_jobs, running_jobs
from mdflow.workflow.scheduler.job_requests import Work
from mdflow.workflow.scheduler.status import say
from mdflow.workflow.slurm import commands
from mdflow.workflow.slurm.refusals import patiently

_NAME_FILE = JOBS_FOLDER / "slurm.json"


def lock_results(out: Path) -> IO[bytes]:
    """No other controller can start in `out` until this lock is closed or its process ends."""
    if (out / IMPORT_FILE).exists():
        raise InputError("this folder holds imported runs", "Choose another --out", path=out)
    try:
        (out / JOBS_FOLDER).mkdir(parents=True, exist_ok=True)
        lock = try_lock(out / CONTROLLER_LOCK, patience_s=1)
    except OSError as error:
        problem = f"cannot write results here ({error.strerror})"
        raise InputError(problem, "Choose another --out", path=out) from None
    if lock is None:
        raise InputError(
            "another mdflow or Snakemake is running a study in this folder",
            "Let it finish, or end it with `mdflow stop`; `mdflow status` shows how far it is",
            path=out,
        )
    lock.truncate(0)  # It may hold a request to stop, which was for an earlier controller.
    return lock


def stored_slurm_name(out: Path) -> str | None:
    """The name that all this folder's SLURM jobs have, if it has had any."""
    stored = read_json(out / _NAME_FILE)
    origin = Path(stored.get("folder", out))
    # A copy of the folder must not touch the original's jobs.
    is_a_copy = origin != out and read_json(origin / _NAME_FILE) == stored
    return None if is_a_copy else stored.get("name")


def lasting_slurm_name(out: Path) -> str:
    stored = read_json(out / _NAME_FILE)
    # Jobs that were queued before a move look for the folder in its old place.
    if stored.get("folder") != str(out):
        stored = {"folder": str(out), "name": f"mdflow-{uuid.uuid4().hex[:12]}"}
        write_json(out / _NAME_FILE, stored)
    return stored["name"]


class SurvivingJobs:
    """The folder's jobs that are running anywhere, or that SLURM holds under `slurm_name`.

    One that is kept is watched by the queue. Locally, the job that is started in its place waits
    for its locks, and then finds the work done.
    """

    def __init__(self, out: Path, slurm_name: str | None) -> None:
        forget_killed_jobs(out)
        self.out, self._locks = out, running_jobs(out)
        listed = patiently(lambda: commands.listed_jobs(slurm_name)) if slurm_name else {}
        self._queued = {n: job.wildcards for n, job in listed.items() if job.has_work_ahead}
        self._jobs: list[Job] = []
        for name in sorted({*self._locks.values(), *self._queued.values()} - {""}):
            with suppress(InputError):  # The job of a user's own rule has no description.
                self._jobs.append(read_job(out, name))
        # A local job's requests would not do for SLURM, nor the reverse.
        self._unfit = {
            job.name
            for job in self._jobs
            if job.name not in self._queued.values() and (slurm_name or "runtime" in job.resources)
        }

    def keep_or_stop(self, work: Work) -> list[MdJob]:
        """The MD jobs that the study still wants, whose runs leave `work`. The rest are stopped."""
        kept, jobs = [], [job for job in self._jobs if isinstance(job, MdJob)]
        for job in jobs:
            wanted = [run for run in job.runs if run.name in work and work[run.name][1] == run]
            is_wanted = all(f.run in wanted or f.is_complete() for f in job.folders(self.out))
            if is_wanted and job.name not in self._unfit:
                kept.append(job)
                for run in wanted:
                    del work[run.name]
        self._keep_only({job.name for job in kept}, {job.name for job in jobs})
        return kept

    def keep_or_stop_training(self, wanted: Collection[str]) -> None:
        names = {job.name for job in self._jobs if not isinstance(job, MdJob)}
        self._keep_only(names.intersection(wanted) - self._unfit, names)

    def _keep_only(self, kept: set[str], names: set[str]) -> None:
        outdated = names - kept
        numbers = [number for number, name in self._queued.items() if name in outdated]
        patiently(lambda: commands.cancel(numbers))
        for lock in (lock for lock, name in self._locks.items() if name in outdated):
            ask_to_stop(lock)
        if names:
            say(
                f"Jobs of an earlier launch: {len(kept)} taken over, and {len(outdated)} "
                "stopped at a checkpoint because the study has changed."
            )
