"""Whether to try a failed job again, and the record of why it failed."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from mdflow.store.files import find_disk_fault
from mdflow.workflow.jobs.description import MD_TASK, Job
from mdflow.workflow.scheduler.status import say

MD_ATTEMPTS = 3
"""The most that an MD job may make in a row with no new checkpoint."""


class Retries:
    def __init__(self, out: Path) -> None:
        self.out = out
        self._saved_steps: dict[str, int] = {}
        self._fruitless: Counter[str] = Counter()

    def watch(self, job: Job) -> None:
        """Note how far the job's checkpoints are, to compare after its next attempt."""
        folders = job.folders(self.out)
        self._saved_steps[job.name] = sum(folder.progress()["saved_step"] for folder in folders)

    def allow(self, job: Job, attempts: int = MD_ATTEMPTS) -> bool:
        """Call once after each failure. It refuses after so many `attempts` with no progress."""
        left = [folder for folder in job.folders(self.out) if not folder.is_complete()]
        hopeful = [folder for folder in left if not folder.failure()]
        if left and not hopeful:
            return False
        before = self._saved_steps.get(job.name, 0)
        self.watch(job)
        has_advanced = self._saved_steps[job.name] > before
        self._fruitless[job.name] = 0 if has_advanced else self._fruitless[job.name] + 1
        if self._fruitless[job.name] < attempts:
            return True
        log = self.out / job.log
        cause = last_line(log) or "It was killed, perhaps for want of memory."
        if job.task == MD_TASK:
            cause = f"The job ended {attempts} times in a row with no new checkpoint. {cause}"
        # On a full disk, the job could not record its own cause.
        cause = find_disk_fault(log.parent) or cause
        for folder in hopeful:
            folder.set_failure(cause, log)
        return False


def last_line(log: Path) -> str:
    text = log.read_text(errors="replace") if log.exists() else ""
    return text.strip().rpartition("\n")[2].removeprefix("mdflow: ").strip()


def log_slurm_error(logs: list[Path], verdict: str) -> None:
    """Print how SLURM ended a job, and add that to the last line of the job's logs."""
    say(verdict)
    for log in logs:
        with suppress(OSError):
            said = last_line(log)
            with log.open("a", encoding="utf-8") as file:
                print(said, verdict, file=file)
