"""Snakemake's SLURM plugin, with mdflow's queue behind the interface that executors implement.

The plugin still words each sbatch command, so a profile's settings for it hold.
"""

import shlex
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from snakemake_executor_plugin_slurm import Executor
from snakemake_executor_plugin_slurm.submit_string import get_submit_command
from snakemake_executor_plugin_slurm.utils import get_job_wildcards, set_gres_string
from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo

from mdflow.core.errors import MdflowError
from mdflow.workflow.scheduler.controller import Controller
from mdflow.workflow.scheduler.retries import log_slurm_error
from mdflow.workflow.slurm import commands
from mdflow.workflow.slurm.queue import FORGOTTEN, Queue, Refusal, Ticket

_TICK_S = 0.5
"""How often the queue is given a turn. It asks SLURM far less often."""


class PatientExecutor(Executor):
    controller: Controller
    """Set on the class, since Snakemake makes the instance."""

    def __post_init__(self) -> None:
        super().__post_init__()
        halt, settings = self.controller.halt, self.workflow.executor_settings
        assert halt.slurm_name
        self.run_uuid = halt.slurm_name
        self.queue = Queue(halt.slurm_name, settings.init_seconds_before_status_checks, halt.is_due)

    def run_jobs(self, jobs: list[Any]) -> None:
        """Take the jobs on. `check_active_jobs` submits them, as SLURM allows."""
        for job in jobs:
            self.run_job_pre(job)
            ticket = Ticket(
                commands.comment_on(job.name, get_job_wildcards(job)),
                submit=partial(self._sbatch, job),
                is_done=partial(self._is_done, job),
                pool=tuple(map(job.resources.get, ("slurm_partition", "slurm_account", "qos"))),
            )
            self.report_job_submission(SubmittedJobInfo(job, aux={"ticket": ticket}))

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        self.next_seconds_between_status_checks = _TICK_S
        halt, infos = self.controller.halt, {info.aux["ticket"]: info for info in active_jobs}
        with halt.submitting:
            try:
                for ticket, state in self.queue.advance(list(infos)) if infos else ():
                    self._judge(infos.pop(ticket), ticket, state)
            except Refusal as refusal:
                wants_gpu = bool(infos[refusal.ticket].job.resources.get("gres"))
                halt.request(self.controller.machine.refused(str(refusal), wants_gpu))
            except OSError:
                if not halt.is_due():  # It is if the results folder has been moved.
                    raise
        for info in infos.values():
            yield info

    def cancel_jobs(self, active_jobs: list[Any]) -> None:
        """Snakemake calls this after an error of its own. Its list lacks the jobs being checked."""
        with suppress(MdflowError):
            listed = commands.listed_jobs(self.run_uuid).values()
            commands.cancel([j.number for j in listed if j.is_of_a_rule and not j.has_ended])

    def _is_done(self, job: Any) -> bool:
        own, out = self.controller.job_of(job), self.controller.out
        return bool(own and ((out / own.marker).exists() or own.is_complete(out)))

    def _log_of(self, job: Any, number: str) -> Path:
        return self.slurm_logdir / f"rule_{job.name}" / get_job_wildcards(job) / f"{number}.log"

    def _sbatch(self, job: Any) -> str:
        settings, account = self.workflow.executor_settings, job.resources.get("slurm_account")
        log, gres = self._log_of(job, "%j"), job.resources.get("gres")
        log.parent.mkdir(parents=True, exist_ok=True)
        try:
            parameters = {
                "run_uuid": self.run_uuid,
                "slurm_logfile": log,
                "comment_str": commands.comment_on(job.name, get_job_wildcards(job)),
                "account": f"--account={shlex.quote(str(account))}" if account else "",
                "partition": self.get_partition_arg(job),
                "workdir": self.workflow.workdir_init,
            }
            excluded = set(filter(None, (settings.exclude_failed_nodes or "").split(",")))
            command = get_submit_command(job, parameters, settings, excluded)
            # The plugin's own pattern refuses common names, such as v100-32.
            command += f" --gres={shlex.quote(gres)}" if gres else set_gres_string(job)
        except WorkflowError as error:
            raise MdflowError(" ".join(str(error).split())) from None
        return commands.submit(command, f"#!/bin/sh\n{self.format_job_exec(job)}\n")

    def _judge(self, info: Any, ticket: Ticket, state: str) -> None:
        """Report a job that has ended. Its files count for more than SLURM's word."""
        own, log = self.controller.job_of(info.job), self._log_of(info.job, ticket.number)
        is_done = ticket.is_done()
        if own and is_done:
            (self.controller.out / own.marker).touch()
        # Snakemake then looks for the outputs, and waits for a slow file system to show them.
        if is_done or state == "COMPLETED" or (state == FORGOTTEN and not own):
            if not self.workflow.executor_settings.keep_successful_logs:
                with suppress(OSError):
                    log.unlink()
            self.report_job_success(info)
            return
        end = (
            "is no longer listed, and is unfinished" if state == FORGOTTEN else f"ended as {state}"
        )
        message = f"SLURM job {ticket.number} {end}. Its output is in {log}"
        log_slurm_error([self.controller.out / str(each) for each in info.job.log], message)
        self.report_job_error(info, msg=message)
