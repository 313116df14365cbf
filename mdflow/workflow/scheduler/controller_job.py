"""The controller as a SLURM job, for sites that forbid long processes on a login node."""

import shlex
import sys
from pathlib import Path

from mdflow.core.errors import InputError, MdflowError
from mdflow.store.files import JOBS_FOLDER, free_own_names
from mdflow.workflow.scheduler.site import Machine
from mdflow.workflow.scheduler.takeover import lasting_slurm_name, lock_results
from mdflow.workflow.slurm import commands
from mdflow.workflow.slurm.refusals import patiently

_COMMENT = "controller"
_MEMORY_MB = 4000
"""It also makes the report."""
_WARNING_S = 60

# Shortly before its time limit the job queues itself again, and then takes over the study's jobs.
# The signal cuts the first wait short.
_SCRIPT = """#!/usr/bin/env bash
trap 'scontrol requeue "$SLURM_JOB_ID"' USR1
{command} &
wait $! || wait $!
"""


def submit_controller(out: Path, machine: Machine, arguments: list[str]) -> str:
    """Queue `mdflow run` with these arguments, in this working directory."""
    log = out / JOBS_FOLDER / "controller.log"
    with lock_results(out):
        free_own_names(out)
        name = lasting_slurm_name(out)

        def queued() -> str | None:
            listed = commands.listed_jobs(name).values()
            return next(
                (j.number for j in listed if j.comment == _COMMENT and not j.has_ended), None
            )

        if number := patiently(queued):
            raise InputError(
                f"SLURM job {number} is already this study's controller",
                "Let it finish, or end it with `mdflow stop`",
                path=out,
            )
    sbatch = [
        *machine.sbatch(False, machine.cpu_minutes, _MEMORY_MB),
        *(f"--job-name={name}", f"--comment={_COMMENT}", f"--output={log}", "--open-mode=append"),
        *("--parsable", "--export=ALL", "--requeue", f"--signal=B:USR1@{_WARNING_S}"),
        *machine.site.controller_sbatch_options,
    ]
    script = _SCRIPT.format(command=shlex.join([sys.executable, "-m", "mdflow", "run", *arguments]))
    try:
        # An sbatch whose answer was lost may have queued the job all the same.
        number = patiently(lambda: queued() or commands.submit(shlex.join(sbatch), script))
    except MdflowError as error:
        raise machine.refused(str(error), wants_gpu=False, is_controller=True) from None
    return f"The controller is SLURM job {number}. Its output goes to {log}"
