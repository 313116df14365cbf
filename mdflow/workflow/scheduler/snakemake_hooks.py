"""Every use of Snakemake's internals, for what it has no setting for."""

import os
import signal
from pathlib import Path
from typing import Any

from mdflow.workflow.jobs.description import MD_TASK, Job
from mdflow.workflow.scheduler.controller import Controller
from mdflow.workflow.scheduler.launcher import job_name
from mdflow.workflow.scheduler.retries import MD_ATTEMPTS, log_slurm_error

_CHATTER = (
    *("Assuming unrestricted", "Building DAG", "Using shell", "Provided ", "Rules claiming"),
    *("Conda environments", "Select jobs", "Execute ", "SLURM run ID", "Cleaning up SLURM log"),
    *("No SLURM account given", "No account was given", "Unable to guess SLURM account"),
    *("DAG of jobs will be updated", "Touching output file", "Updating checkpoint dependencies"),
    # The controller gives each failure's cause and log instead.
    "RuleException:\nCalledProcessError",
)


def drop_chatter() -> None:
    """Hide the lines that no --quiet setting covers, which bury the runs' own progress."""
    from snakemake.logging import logger

    logger.addFilter(lambda record: not str(record.msg).startswith(_CHATTER))


def gpu_jobs_asked_for(options: Any) -> int | None:
    """The resource `local_gpus`, if the profile or the command line sets it."""
    asked = (options.resources or {}).get("local_gpus")
    return None if asked is None else int(asked.value)


def hide_study_from_jobs(workflow: Any) -> None:
    """Stop Snakemake from loading the study file in each job, as the user may be editing it."""
    workflow.config_settings.configfiles = []
    workflow.config_settings.config_args = []


def _own_job(controller: Controller, rule_job: Any) -> Job | None:
    """mdflow's description of one of Snakemake's jobs, if it has one."""
    job = controller.jobs.get(job_name(rule_job.wildcards))
    return job if job and job.task == rule_job.rule.name else None


def retry_while_progressing(controller: Controller) -> None:
    """Let `Retries` decide. A fixed count is too few for a long run, and too many for a bad one."""
    from snakemake import jobs

    fixed: Any = jobs.Job.restart_times

    def restart_times(rule_job: Any) -> int:
        retries = fixed.fget(rule_job)
        if job := _own_job(controller, rule_job):
            attempts = MD_ATTEMPTS if job.task == MD_TASK else 1 + retries
            return rule_job.attempt if controller.retries.allow(job, attempts) else 0
        if rule_job.attempt > retries:
            controller.failed_logs += map(str, rule_job.log)
        return retries

    jobs.Job.restart_times = property(restart_times)


def end_at_once_on_sigterm() -> None:
    """Exit on SIGTERM and leave the jobs running. Snakemake would wait for them, perhaps a day."""
    from snakemake.scheduling.job_scheduler import JobScheduler

    JobScheduler.exit_gracefully = lambda *_: os._exit(128 + signal.SIGTERM)


def keep_slurm_errors(out: Path) -> None:
    """Log why SLURM refused or ended a job, for `mdflow status`. Snakemake only prints it."""
    from snakemake_executor_plugin_slurm import Executor

    report = Executor.report_job_error

    def keep_and_report(executor: Any, info: Any, msg: str | None = None, **options: Any) -> None:
        for log in info.job.log:
            log_slurm_error(out / str(log), msg or "")
        report(executor, info, msg=msg, **options)

    Executor.report_job_error = keep_and_report


def adopt_surviving_jobs(controller: Controller) -> None:
    """Watch the jobs of a killed controller, instead of submitting them again."""
    from snakemake_executor_plugin_slurm import Executor
    from snakemake_executor_plugin_slurm.utils import get_job_wildcards
    from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo

    if not (survivors := controller.survivors):
        return
    set_up, submit = Executor.__post_init__, Executor.run_job

    def set_up_with_lasting_name(executor: Any, *args: Any, **options: Any) -> None:
        set_up(executor, *args, **options)
        # The plugin names its jobs by this, and asks for their state by name.
        executor.run_uuid = survivors.slurm_name

    def submit_or_adopt(executor: Any, job: Any) -> None:
        rule, wildcards = f"rule_{job.name}", get_job_wildcards(job)
        if number := survivors.adopt(f"{rule}_wildcards_{wildcards}" if wildcards else rule):
            log = executor.slurm_logdir / rule / wildcards / f"{number}.log"
            info = SubmittedJobInfo(job, external_jobid=number, aux={"slurm_logfile": log})
            executor._report_job_submission_threadsafe(info)
        elif (own := _own_job(controller, job)) and own.is_complete(controller.out):
            # A survivor has done this job's work before its turn came.
            (controller.out / own.marker).touch()
            executor.report_job_success(SubmittedJobInfo(job))
        else:
            submit(executor, job)

    Executor.__post_init__, Executor.run_job = set_up_with_lasting_name, submit_or_adopt
