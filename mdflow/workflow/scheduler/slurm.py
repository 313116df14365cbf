"""The few questions that mdflow asks SLURM itself. Snakemake's plugin submits and watches."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from mdflow.core.errors import InputError, MdflowError

MD_COMMENT = "rule_md_wildcards_"
"""How the plugin's comment on an MD job begins; the job's name follows."""


@dataclass(frozen=True)
class Partition:
    name: str
    default: bool
    minutes: int | None
    cores: int


def call(*command: str, timeout_s: float | None = 120) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout_s)
    except FileNotFoundError:
        raise InputError(
            f"{command[0]} is not on PATH, so SLURM cannot be reached from here",
            "Run this on the cluster's login node, or use the local profile",
        ) from None
    except subprocess.TimeoutExpired:
        raise MdflowError(f"{command[0]} gave no answer in {timeout_s} s") from None
    if done.returncode:
        raise MdflowError(f"{command[0]} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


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


def live_jobs(slurm_name: str) -> dict[str, str]:
    """The SLURM id of each queued or running job with this name, by its comment."""
    lines = call("squeue", "--all", "--noheader", f"--name={slurm_name}", "--format=%i %T %k")
    rows = (line.split(maxsplit=2) for line in lines.splitlines())
    return {comment.strip(): number for number, state, comment in rows if state != "COMPLETING"}


def cancel(numbers: list[str]) -> None:
    if numbers:
        call("scancel", *numbers)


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
