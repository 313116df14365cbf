"""Take a results folder, and the SLURM jobs that an earlier controller left running in it."""

import uuid
from pathlib import Path
from typing import IO

from mdflow.core.errors import InputError, MdflowError
from mdflow.store.files import (
    CONTROLLER_LOCK,
    IMPORT_FILE,
    JOBS_FOLDER,
    read_json,
    try_lock,
    write_json,
)
from mdflow.workflow.jobs.description import MdJob, read_job
from mdflow.workflow.scheduler import slurm
from mdflow.workflow.scheduler.job_requests import Work
from mdflow.workflow.scheduler.status import say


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
            "Let it finish or stop it; `mdflow status` shows how far it is",
            path=out,
        )
    return lock


class SurvivingJobs:
    """The folder's jobs that SLURM still holds. They all have one `slurm_name`."""

    def __init__(self, out: Path) -> None:
        path = out / JOBS_FOLDER / "slurm.json"
        stored = read_json(path)
        # A copy of the folder must not take over the original's jobs.
        if stored.get("folder") != str(out):
            stored = {"folder": str(out), "name": f"mdflow-{uuid.uuid4().hex[:12]}"}
            write_json(path, stored)
        self.out, self.slurm_name = out, stored["name"]
        self._ids = slurm.live_jobs(self.slurm_name)

    def keep_or_stop(self, work: Work) -> list[MdJob]:
        """The MD jobs that the study still wants, whose runs leave `work`. The rest are stopped."""
        kept, outdated = [], []
        for comment in [each for each in self._ids if each.startswith(slurm.MD_COMMENT)]:
            job = read_job(self.out, comment.removeprefix(slurm.MD_COMMENT))
            assert isinstance(job, MdJob)
            wanted = [run for run in job.runs if run.name in work and work[run.name][1] == run]
            if all(each.run in wanted or each.is_complete() for each in job.folders(self.out)):
                kept.append(job)
                for run in wanted:
                    del work[run.name]
            else:
                outdated.append(self._ids.pop(comment))
        slurm.cancel(outdated)
        if kept or outdated:
            say(
                f"Jobs of an earlier launch: {len(kept)} taken over, and {len(outdated)} "
                "stopped at a checkpoint because the study has changed."
            )
        return kept

    def adopt(self, comment: str) -> str | None:
        """The SLURM id of the survivor with this comment, if it is still there to be watched."""
        number = self._ids.pop(comment, None)
        try:
            return number and slurm.live_jobs(self.slurm_name).get(comment)
        except MdflowError:
            return number
