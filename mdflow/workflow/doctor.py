"""Checks of the install, the device and the scheduler."""

import os
import platform
import shutil
import tempfile
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from mdflow import __version__
from mdflow.core.errors import InputError, MdflowError
from mdflow.core.shipped import shipped_folder
from mdflow.gpumd.driver.binary import find_binary, variable_of
from mdflow.store.files import is_locked, try_lock
from mdflow.workflow.scheduler.launcher import Launcher
from mdflow.workflow.scheduler.machine_choice import find_profile, slurm_machine
from mdflow.workflow.scheduler.site import SITE_FILE, Machine, Site, read_site
from mdflow.workflow.scheduler.snakemake_hooks import check_internals
from mdflow.workflow.scheduler.status import say
from mdflow.workflow.slurm import commands
from mdflow.workflow.slurm.refusals import passing_cause

_PACKAGES = ("numpy", "numba", "ase", "h5py", "snakemake", "snakemake-executor-plugin-slurm")


def examine(profile: str, submit: bool) -> None:
    """Print a line for each check, and raise if any failed."""
    site_file = find_profile(profile, Path()) / SITE_FILE
    checks: dict[str, Callable[[], str]] = {
        "Install": _install,
        "Snakemake": check_internals,
        "File locks": _locks,
        "Device": _device,
        "GPUMD": lambda: _gpumd(read_site(site_file), "gpumd"),
        "GPUMD's trainer": lambda: _gpumd(read_site(site_file), "nep"),
        "SLURM": lambda: _scheduler(site_file),
    }
    if submit:
        checks["Test job"] = lambda: _test_job(site_file)
    failed = []
    for name, check in checks.items():
        try:
            say(f"ok      {name}: {check()}")
        except (MdflowError, OSError, ImportError, PackageNotFoundError) as error:
            # Many machines have sbatch and no cluster. A mistake in site.yaml still fails.
            if name == "SLURM" and not (submit or isinstance(error, InputError)):
                say(f"warning SLURM: only the local profile works here for now, as {error}")
            else:
                failed.append(name)
                say(f"FAILED  {name}: {error}")
    if failed:
        raise MdflowError(f"these checks failed: {', '.join(failed)}")


def check_node(device: str) -> None:
    """The checks that the test job runs on a compute node."""
    say(f"{platform.node()} ran mdflow {__version__}; {_locks()}; {_device(device)}")
    say(f"GPUMD there: {_gpumd(Site(), 'gpumd')}; {_gpumd(Site(), 'nep')}")


def _install() -> str:
    for name in ("workflows", "cluster", "structures"):
        if not shipped_folder(name).is_dir():
            raise MdflowError(f"{shipped_folder(name)} is missing. Install mdflow again.")
    packages = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    return f"mdflow {__version__}, Python {platform.python_version()}, {packages}"


def _locks() -> str:
    with tempfile.TemporaryDirectory(prefix=".mdflow-", dir=".") as folder:
        path = Path(folder, "lock")
        lock = try_lock(path)
        held = is_locked(path)
        if lock:
            lock.close()
    if not held:
        raise MdflowError("they have no effect in this folder. Keep results on another disk.")
    return "locks work in this folder"


def _device(device: str = "auto") -> str:
    from mdflow.engine import select_backend

    return select_backend(device).description


def _gpumd(site: Site, program: str) -> str:
    configured = getattr(site, program)
    try:
        binary = find_binary(configured, program)
    except InputError:
        if site.modules:
            return f"{program} is not here without the site's modules; --submit looks in a job"
        if configured or os.environ.get(variable_of(program)):
            raise
        return f"{program} is not on PATH; mdflow's own engine and trainer need none"
    version = binary.version()
    return f"{binary.description}, " + (f"version {version}" if version else "gives no version")


def _scheduler(site_file: Path) -> str:
    if not shutil.which("sbatch"):
        return "sbatch is not on PATH, so only the local profile works here"
    commands.check_paths(Path.cwd())
    names = ", ".join(sorted({partition.name for partition in commands.partitions()}))
    machine, reason = slurm_machine("auto", site_file, False)
    for wants_gpu in {False, machine.gpu}:
        try:
            commands.call(*_sbatch(machine, wants_gpu), "--test-only", "--wrap=true")
        except MdflowError as error:
            if passing_cause(str(error)):
                raise
            raise machine.refused(str(error), wants_gpu) from None
    release = commands.call("sbatch", "--version").strip()
    return f"{release}, with partitions {names}, would accept a job. {reason}"


def _sbatch(machine: Machine, wants_gpu: bool) -> list[str]:
    """An sbatch command with the requests that a small job would make."""
    small = machine.md_resources(1, 1, 1)
    command = machine.sbatch(wants_gpu, small["runtime"], small["mem_mb"])
    return [*command, "--job-name=mdflow-doctor"]


def _test_job(site_file: Path) -> str:
    commands.partitions()  # It fails where `slurm_machine` would wait for an answer.
    machine = slurm_machine("auto", site_file, False)[0]
    command = f"{Launcher(Path(), machine).command} job node {'cuda' if machine.gpu else 'cpu'}"
    say("Waiting for a test job, named mdflow-doctor, to get through the queue.")
    with tempfile.TemporaryDirectory(prefix=".mdflow-", dir=".") as folder:
        script, log = Path(folder, "job.sh"), Path(folder, "log")
        script.write_text(f"#!/usr/bin/env bash\nset -e\n{command}\n")
        try:
            sbatch = [*_sbatch(machine, machine.gpu), "--wait", f"--output={log}", str(script)]
            commands.call(*sbatch, timeout_s=None)
        except MdflowError as error:
            raise MdflowError(
                log.read_text(errors="replace").strip() if log.exists() else str(error)
            ) from None
        return log.read_text(errors="replace").strip()
