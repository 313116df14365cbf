"""SLURM's commands, and what their answers mean."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mdflow.core.errors import InputError, MdflowError

_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}
# Its processes are gone or going, but SLURM may yet queue it again.
_ENDING = {"COMPLETING", "STAGE_OUT"}
_HELD = {"REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
# Any other state is of a job that runs or will: PENDING, RUNNING, SUSPENDED, CONFIGURING,
# EXPEDITING, POWER_UP_NODE, REQUEUED, REQUEUE_FED, RESIZING, SIGNALING, STOPPED and UPDATE_DB.
# LAUNCH_FAILED and RECONFIG_FAIL give way to another state, and a REVOKED job has a live sibling.

_CLIENT_SETTINGS = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
_WILDCARDS = "_wildcards_"


@dataclass(frozen=True)
class Partition:
    name: str
    default: bool
    minutes: int | None
    cores: int


@dataclass(frozen=True)
class ListedJob:
    number: str
    state: str
    reason: str
    partitions: str
    comment: str

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED

    @property
    def has_work_ahead(self) -> bool:
        return self.state not in _ENDED | _ENDING

    @property
    def is_held(self) -> bool:
        return self.state in _HELD or self.reason.startswith("JobHeld")

    @property
    def is_waiting(self) -> bool:
        return self.state == "PENDING" or self.is_held

    @property
    def is_of_a_rule(self) -> bool:
        """False for a controller."""
        return self.comment.startswith("rule_")

    @property
    def wildcards(self) -> str:
        """For one of mdflow's own jobs, this is its name."""
        return self.comment.partition(_WILDCARDS)[2]


def comment_on(rule: str, wildcards: str) -> str:
    """As Snakemake's plugin words it, so that the jobs of an earlier release are known too."""
    return f"rule_{rule}{_WILDCARDS}{wildcards}" if wildcards else f"rule_{rule}"


def call(
    *command: str, timeout_s: float | None = 120, stdin: str = "", name: str | None = None
) -> str:
    name = name or command[0]
    # A user's own defaults for these commands would hide jobs.
    filters = ("SQUEUE_", "SCANCEL_", "SINFO_")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(filters)}
    try:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            errors="replace",
            timeout=timeout_s,
            env=environment,
            process_group=0 if timeout_s else None,  # Ctrl-C is for the controller to handle.
        )
    except FileNotFoundError:
        raise InputError(
            f"{name} is not on PATH, so SLURM cannot be reached from here",
            "Run this on the cluster's login node, or use the local profile",
        ) from None
    except subprocess.TimeoutExpired:
        raise MdflowError(f"{name} gave no answer in {timeout_s} s") from None
    if done.returncode:
        said = (done.stderr or done.stdout).replace(f"{name}: error: ", "").strip()
        raise MdflowError(f"{name} failed: {'; '.join(said.splitlines())}")
    return done.stdout


def submit(command: str, script: str) -> str:
    """Give a script to this shell command, an `sbatch --parsable`. Returns the job's number."""
    said = call("sh", "-c", f"exec {command}", stdin=script, name="sbatch")
    # Some sites print a notice too.
    if not (found := re.search(r"^(?:Submitted batch job )?(\d+)(?:;(\S+))?\s*$", said, re.M)):
        raise MdflowError(f"sbatch gave no job number, but {said.strip()!r}")
    if found[2]:  # The job went to another cluster, which squeue and scancel must then ask.
        os.environ.setdefault("SLURM_CLUSTERS", found[2])
    return found[1]


def partitions() -> list[Partition]:
    rows = map(str.split, call("sinfo", "--all", "--noheader", "--format=%P %l %c").splitlines())
    return [
        Partition(
            name.rstrip("*"), name.endswith("*"), limit_in_minutes(limit), int(cores.rstrip("+"))
        )
        for name, limit, cores in rows
    ]


def limit_in_minutes(limit: str) -> int | None:
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", limit)
    if not match:
        return None
    days, hours, minutes = (int(part or 0) for part in match.groups())
    return max(1, (days * 24 + hours) * 60 + minutes)


def listed_jobs(slurm_name: str, timeout_s: float = 120) -> dict[str, ListedJob]:
    """Each job of this name, by its number. SLURM forgets a job some minutes after its end."""
    options = ("--all", "--states=all", "--noheader", "--format=%i\t%T\t%r\t%P\t%k")
    lines = call("squeue", f"--name={slurm_name}", *options, timeout_s=timeout_s).splitlines()
    return {row[0]: ListedJob(*row) for line in lines if len(row := line.split("\t", 4)) == 5}


def recorded_end(number: str) -> str | None:
    """The state in which a forgotten job ended, if the site keeps accounts."""
    options = ("--allocations", "--noheader", "--parsable2", "--format=State")
    with suppress(MdflowError):
        words = call("sacct", f"--jobs={number}", *options, timeout_s=10).split()
        return next((word for word in words if word in _ENDED), None)
    return None


def cancel(numbers: list[str], timeout_s: float = 120) -> None:
    if numbers:
        call("scancel", "--quiet", *numbers, timeout_s=timeout_s)


def leave_job_environment() -> None:
    """Keep the variables of the SLURM job that this process is in from the jobs that it submits."""
    if "SLURM_JOB_ID" in os.environ:
        for key in [key for key in os.environ if key.startswith("SLURM_")]:
            if key not in _CLIENT_SETTINGS:
                del os.environ[key]


def check_paths(*paths: Path) -> None:
    """Refuse what would not survive the shell command that the plugin wraps a job in."""
    for path in paths:
        if found := re.search(r"""["'`$\\%\x00-\x1f]""", str(path)):
            raise InputError(
                f"SLURM jobs cannot be given a path with {found[0]!r} in it",
                "Rename the folder, or put the results elsewhere with --out",
                path=path,
            )
    if found := re.search(r"[^\w@+=:,./-]", sys.executable):
        raise InputError(
            f"SLURM jobs cannot start a Python with {found[0]!r} in its path",
            "Install mdflow in another folder",
            path=sys.executable,
        )
