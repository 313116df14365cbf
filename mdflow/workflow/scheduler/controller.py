"""What the Snakefile asks: which jobs there are, what each needs, and whether to try again."""

import re
import shlex
import sys
import threading
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from mdflow.core.errors import InputError, MdflowError
from mdflow.store.files import (
    CONTROLLER_LOCK,
    IMPORT_FILE,
    JOBS_FOLDER,
    PLAN_FILE,
    find_disk_fault,
    read_json,
    try_lock,
    write_json,
)
from mdflow.store.points import Point
from mdflow.store.run_folder import RunFolder
from mdflow.study.keys import Study
from mdflow.study.plan import make_plan
from mdflow.study.yamlfile import Document
from mdflow.workflow.jobs.description import Job, Work, make_jobs, read_job, unfinished_runs
from mdflow.workflow.jobs.gpus import OFFERED
from mdflow.workflow.results.gather import needed_points
from mdflow.workflow.scheduler import cost, slurm
from mdflow.workflow.scheduler.site import Machine

MAX_FRUITLESS_ATTEMPTS = 3
_PROGRESS_EVERY_S = 60
_LATE_RESULT_ROUNDS, _LATE_RESULT_S = 6, 10


def say(message: str) -> None:
    print(message, flush=True)


def _last_line(log: Path) -> str:
    text = log.read_text(errors="replace") if log.exists() else ""
    return text.strip().rpartition("\n")[2].removeprefix("mdflow: ")


def _jobs_with(work: Work, jobs: Iterable[Job]) -> list[Job]:
    return [job for job in jobs if any(run.name in work for run in job.runs)]


class JobView:
    """All that the Snakefile sees inside a SLURM job, where the study file is never read."""

    study: Study | None = None
    dry_run = False
    trained_potential: Callable[[], Path]
    """Set by training.smk."""

    def __init__(self, out: Path, machine: Machine) -> None:
        self.out = self.workdir = out
        self.machine = machine
        self.threads, self.resources = machine.cores, machine.resources

    @property
    def local_command(self) -> str:
        """The shell words that start mdflow. With exec, signals reach it directly."""
        return f"exec {shlex.quote(sys.executable)} -m mdflow"

    @property
    def command(self) -> str:
        """The same on a compute node, with the site's modules loaded."""
        modules = " ".join(self.machine.site.modules)
        loading = f"set +u; module load {modules}; " if modules else ""
        return loading + self.machine.site.exports + self.local_command

    def command_for(self, resources: Any) -> str:
        """The same for a job with these resources, which may take one of this machine's GPUs."""
        cards = self.machine.cards if resources.get("local_gpus") else ()
        offer = f"export {OFFERED}={shlex.quote(','.join(cards))}; " if len(cards) > 1 else ""
        return offer + self.command

    @property
    def md_resources(self) -> dict[str, Any]:
        """A function of the wildcards for each resource that MD jobs ask for."""
        return {
            name: lambda wildcards, name=name: self.job(wildcards.job).resources.get(name)
            for name in replace(self.machine, gpu=True).md_resources(1, 1, 1)
            | self.machine.md_resources(1, 1, 1)
        }

    def job(self, name: str) -> Job:
        return read_job(self.out, name)

    def markers(self) -> list[str]:
        return []


class Controller(JobView):
    study: Study

    def __init__(
        self, out: Path, machine: Machine, study: Study, document: Document, dry_run: bool
    ) -> None:
        super().__init__(out, machine)
        self.study, self.dry_run = study, dry_run
        self.plan = make_plan(study, document)
        # Snakemake changes directory, and the study's own paths are relative to its file.
        self.document = replace(document, path=document.path.absolute())
        self.study_folder = self.document.path.parent
        self.jobs: dict[str, Job] = {}
        self.slurm_name = ""
        self.survivors: dict[str, str] = {}
        """The SLURM ids of jobs that outlived an earlier controller, by their comments."""
        self.failed_logs: list[str] = []
        """Of jobs other than MD."""
        self._scheduled = False
        self._sizing: dict[str, list[Point]] = defaultdict(list)
        """The points that size themselves, by the name of the runs that they share."""
        self._rounds: dict[str, list[list[Job]]] = {}
        """For each of those names, each round of jobs so far. Points may share a job."""
        self._sized: set[str] = set()
        """Those that want no more rounds."""
        self._lock: IO[bytes] | None = None
        self._saved_steps: dict[str, int] = {}
        self._fruitless: Counter[str] = Counter()

    def job(self, name: str) -> Job:
        return self.jobs[name]

    def markers(self) -> list[str]:
        if not self._scheduled:
            # This raises, for Snakemake to ask again, until the potential has passed its gate.
            trained = self.out / self.trained_potential()
            self.plan = make_plan(self.study, self.document, trained)
            self._schedule()
        sized = [str(JOBS_FOLDER / f"{name}.sized") for name in self._rounds]
        return [str(job.marker) for job in self.jobs.values()] + sized

    def round_markers(self, name: str, number: str) -> list[str]:
        return sorted(str(job.marker) for job in self._rounds[name][int(number)])

    def size(self, name: str, checkpoint: Any) -> list[str]:
        """Raises, for Snakemake to ask again, for as long as the point wants another round."""
        rounds = self._rounds[name]
        while True:
            checkpoint.get(point=name, round=len(rounds) - 1)
            if not (work := self._next_work(name)):
                return self.round_markers(name, "-1")
            if not self._repeats_round(name, work):
                self._open_rounds({name: work} | self._ready_beside(name))
                continue
            # A network file system can show a job's result some time after its end.
            if rounds.count(rounds[-1]) > _LATE_RESULT_ROUNDS:
                label = self._sizing[name][0].label
                raise MdflowError(f"{label}: a job has ended, but its result is unreadable")
            time.sleep(_LATE_RESULT_S)
            rounds.append(rounds[-1])

    def _next_work(self, name: str) -> Work:
        """For a point whose round has ended. Nothing if one of that round's runs has failed."""
        work = {} if name in self._sized else self._unfinished(self._sizing[name])
        done = [folder for job in self._rounds[name][-1] for folder in self._folders(job)]
        if not work or any(folder.run.name in work and folder.has_failed() for folder in done):
            self._sized.add(name)
            return {}
        return work

    def _repeats_round(self, name: str, work: Work) -> bool:
        done = [run for job in self._rounds[name][-1] for run in job.runs]
        return all(run in done for _, run in work.values())

    def _ready_beside(self, name: str) -> dict[str, Work]:
        """The next work of the other points whose round has ended, which can share a GPU."""
        ready = {
            other: self._next_work(other)
            for other, rounds in (self._rounds.items() if self.machine.gpu else ())
            if other != name and all((self.out / job.marker).exists() for job in rounds[-1])
        }
        return {
            other: work for other, work in ready.items() if not self._repeats_round(other, work)
        }

    def _open_rounds(self, works: dict[str, Work]) -> None:
        jobs = self._make_jobs({run: pair for work in works.values() for run, pair in work.items()})
        self._launch([job for job in jobs if job.name not in self.jobs])
        for name, work in works.items():
            point, run = next(iter(work.values()))
            force, ps = run.conditions.driving_force_per_A, run.production_ps
            say(f"{point.label}: next, runs of {ps:g} ps{f' at Fe = {force:g}/Å' if force else ''}")
            self._rounds[name].append(_jobs_with(work, jobs))

    def start(self) -> None:
        """Take the results folder, and find the work that is left."""
        if not self.dry_run:
            self._find_gpumd()
            self._take_folder()
        if not self.study.training:
            self._schedule()
        elif self.dry_run:
            say("After training, and if none of it has been run before:")
            self._announce(self._make_jobs(self._unfinished(self.plan.points)))
        if self.machine.slurm and not self.dry_run:
            threading.Thread(target=self._show_progress, daemon=True).start()

    def _find_gpumd(self) -> None:
        """A module may put it on the path only once a job starts."""
        is_needed = any(point.conditions.engine == "gpumd" for point in self.plan.points)
        if is_needed and not self.machine.site.modules:
            from mdflow.gpumd.driver.binary import find_binary

            find_binary(self.machine.site.gpumd)

    def retire_results(self) -> None:
        """While a new potential is trained, the last one's table is not the study's."""
        (self.out / PLAN_FILE).unlink(missing_ok=True)
        for path in (self.out / "kappa.csv", self.out / "report.html"):
            with suppress(FileNotFoundError):
                path.replace(path.with_stem(f"{path.stem}.previous"))

    def release(self) -> None:
        """Let another controller take the folder, as the end of this process also does."""
        if self._lock:
            self._lock.close()

    def _take_folder(self) -> None:
        if (self.out / IMPORT_FILE).exists():
            raise InputError(
                "this folder holds imported runs", "Choose another --out", path=self.out
            )
        try:
            (self.out / JOBS_FOLDER).mkdir(parents=True, exist_ok=True)
            self._lock = try_lock(self.out / CONTROLLER_LOCK, patience_s=1)
        except OSError as error:
            raise InputError(
                f"cannot write results here ({error.strerror})",
                "Choose another --out",
                path=self.out,
            ) from None
        if self._lock is None:
            raise InputError(
                "another mdflow or Snakemake is running a study in this folder",
                "Let it finish or stop it; `mdflow status` shows how far it is",
                path=self.out,
            )
        if self.machine.slurm:
            path = self.out / JOBS_FOLDER / "slurm.json"
            stored = read_json(path)
            # A copy of the folder must not take over the original's jobs.
            if stored.get("folder") != str(self.out):
                stored = {"folder": str(self.out), "name": f"mdflow-{uuid.uuid4().hex[:12]}"}
                write_json(path, stored)
            self.slurm_name = stored["name"]
            # Asked before the results are read, so a job that ends meanwhile is never doubled.
            self.survivors = slurm.live_jobs(self.slurm_name)

    def _unfinished(self, points: list[Point]) -> Work:
        return unfinished_runs(self.out, needed_points(self.out, points))

    def _schedule(self) -> None:
        work = self._unfinished(self.plan.points)
        self._keep_or_stop_survivors(work)
        self._saved_steps = {name: self._saved(job) for name, job in self.jobs.items()}
        if not self.dry_run:
            self.plan.freeze(self.out)
        self._launch(self._make_jobs(work))
        self._start_rounds()
        if not self.dry_run and self.jobs and (self.out / "kappa.csv").exists():
            from mdflow.workflow.results.table import write_outputs

            # Until the runs end, the table must not pass an earlier study's κ off as theirs.
            write_outputs(self.out)
        self._scheduled = True
        self._announce(list(self.jobs.values()))

    def _launch(self, jobs: list[Job]) -> None:
        """Make these known, for Snakemake to run."""
        self.jobs |= {job.name: job for job in jobs}
        for job in [] if self.dry_run else jobs:
            job.freeze(self.out)
            for folder in self._folders(job):
                folder.clear_failure()
            self._saved_steps[job.name] = self._saved(job)
            (self.out / job.marker).unlink(missing_ok=True)

    def _start_rounds(self) -> None:
        for point in self.plan.points:
            if point.sizes_itself and not self.dry_run:
                # A round must not wait for runs that decide nothing.
                self._sizing[point.conditions.name].append(replace(point, companions=[]))
        for path in (self.out / JOBS_FOLDER).iterdir() if self._sizing else ():
            if path.suffix in (".sized", ".reviewed"):
                path.unlink()
        for name, points in self._sizing.items():
            # A job that was taken over may have finished since, and opened the next round.
            if work := self._unfinished(points):
                self._rounds[name] = [_jobs_with(work, self.jobs.values())]

    def _make_jobs(self, work: Work) -> list[Job]:
        checkpoint_s = self.study.checkpoint_minutes * 60
        return make_jobs(self.out, work.values(), self.machine, self.study.device, checkpoint_s)

    def _keep_or_stop_survivors(self, work: Work) -> None:
        """Take out of `work` what an earlier controller's MD jobs are still doing."""
        outdated = []
        for comment in [each for each in self.survivors if each.startswith(slurm.MD_COMMENT)]:
            job = read_job(self.out, comment.removeprefix(slurm.MD_COMMENT))
            left = [folder.run for folder in self._folders(job) if not folder.is_complete()]
            if all(run.name in work and work[run.name][1] == run for run in left):
                self.jobs[job.name] = job
                for run in job.runs:
                    if run.name in work and work[run.name][1] == run:
                        del work[run.name]
            else:
                outdated.append(self.survivors.pop(comment))
        slurm.cancel(outdated)
        if self.jobs or outdated:
            say(
                f"Jobs of an earlier launch: {len(self.jobs)} taken over, and {len(outdated)} "
                "stopped at a checkpoint because the study has changed."
            )

    def _announce(self, jobs: list[Job]) -> None:
        points = self.plan.points
        details = (
            [*cost.list_jobs(jobs), *cost.forecast(points, self.machine)] if self.dry_run else []
        )
        say("\n".join([*details, cost.describe_work(points, jobs, self.machine)]))

    def _folders(self, job: Job) -> list[RunFolder]:
        return [RunFolder(self.out, run) for run in job.runs]

    def _saved(self, job: Job) -> int:
        return sum(folder.progress()["saved_step"] for folder in self._folders(job))

    def adopt(self, comment: str) -> str | None:
        """The SLURM id of the survivor with this comment, if it is still there to be watched."""
        number = self.survivors.pop(comment, None)
        try:
            return number and slurm.live_jobs(self.slurm_name).get(comment)
        except MdflowError:
            return number

    def mark_if_complete(self, name: str) -> bool:
        """A survivor may finish a job's runs before that job's turn comes."""
        job = self.jobs[name]
        if complete := all(folder.is_complete() for folder in self._folders(job)):
            (self.out / job.marker).touch()
        return complete

    def note_slurm_error(self, log: str, message: str) -> None:
        verdict = " ".join(re.split(r"sbatch call:|Detailed failure", message)[0].split())
        say(verdict)
        path = self.out / log
        with suppress(OSError):
            said = _last_line(path)
            with path.open("a", encoding="utf-8") as file:
                print(said, verdict, file=file)

    def should_retry(self, name: str) -> bool:
        """After a job has ended badly: go on for as long as its attempts get somewhere."""
        job = self.jobs[name]
        left = [folder for folder in self._folders(job) if not folder.is_complete()]
        hopeful = [folder for folder in left if not folder.failure()]
        if left and not hopeful:
            return False
        saved = self._saved(job)
        self._fruitless[name] = 0 if saved > self._saved_steps[name] else self._fruitless[name] + 1
        self._saved_steps[name] = saved
        if self._fruitless[name] < MAX_FRUITLESS_ATTEMPTS:
            return True
        log = self.out / job.log
        # On a full disk, the job could not record its own cause.
        cause = find_disk_fault(log.parent) or (
            f"The job ended {MAX_FRUITLESS_ATTEMPTS} times in a row with no new checkpoint. "
            + (_last_line(log).strip() or "It was killed, perhaps for want of memory.")
        )
        for folder in hopeful:
            folder.set_failure(cause, log)
        return False

    def _show_progress(self) -> None:
        """SLURM jobs cannot reach the terminal, so their progress files are read for them."""
        from mdflow.workflow.scheduler.status import overall_progress

        while True:
            time.sleep(_PROGRESS_EVERY_S)
            folders = [folder for job in list(self.jobs.values()) for folder in self._folders(job)]
            if folders:
                say(overall_progress(folders))

    def check_for_failures(self) -> None:
        """A job of several points ends well if one of them does, and so may every rule."""
        jobs = [] if self.dry_run else self.jobs.values()
        if any(folder.has_failed() for job in jobs for folder in self._folders(job)):
            self.report_failure()
            sys.exit(1)

    def report_failure(self) -> None:
        """Snakemake skips the table rule after a failure, so the table is written here."""
        from mdflow.workflow.results.table import write_outputs
        from mdflow.workflow.scheduler.status import describe_failures

        lines = []
        for log in (self.out / name for name in self.failed_logs):
            lines += [f"Failed: {_last_line(log) or 'a job was killed'}", f"    Log: {log}"]
        if self._scheduled:
            try:
                say(write_outputs(self.out))
            except OSError as error:
                lines.append(f"The table could not be written: {error.strerror}.")
            lines += describe_failures(self.out, needed_points(self.out, self.plan.points))
        lines.append("The study is incomplete. The same command tries the rest again.")
        print(*lines, sep="\n", file=sys.stderr)
