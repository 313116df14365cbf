"""Decide, without needing a GPU here, what this launch's jobs will run on."""

from importlib.util import find_spec
from pathlib import Path

from mdflow.core.errors import InputError
from mdflow.core.shipped import shipped_folder
from mdflow.study.yamlfile import read_yaml
from mdflow.workflow.jobs.gpus import visible_gpus
from mdflow.workflow.scheduler.site import Machine, Site, read_site
from mdflow.workflow.slurm.commands import Partition, partitions
from mdflow.workflow.slurm.refusals import patiently


def find_profile(profile: str, study_folder: Path) -> Path:
    """A profile's folder: as given, or under `cluster/` beside the study, here, or as shipped."""
    roots = (study_folder / "cluster", Path("cluster"), shipped_folder("cluster"))
    for folder in (Path(profile), *(root / profile for root in roots)):
        if any(folder.glob("config*.yaml")) or any(folder.glob("profile*.yaml")):
            return folder.resolve()
    raise InputError(
        f"there is no profile {profile!r}", "Use local, slurm, or a folder that has a config.yaml"
    )


def local_machine(
    device: str, cores: int, dry_run: bool, gpu_jobs: int | None = None
) -> tuple[Machine, str]:
    """The machine, and a sentence on which device was chosen and why.

    `gpu_jobs` may run at once; by default, one on each GPU.
    """
    if device == "cpu" or (device == "cuda" and dry_run):
        gpu, reason = device == "cuda", f"Device: {device}, as the study says."
    elif device == "auto" and not find_spec("cupy"):
        gpu, reason = False, "Device: cpu, because mdflow's CUDA extra is not installed."
    else:
        from mdflow.engine import select_backend

        backend = select_backend(device, 1)
        gpu, reason = backend.name == "cuda", backend.description
    ids = [] if device == "cpu" else visible_gpus()
    at_once = max(1, min(cores, gpu_jobs or len(ids)))
    if len(ids) > 1:
        reason = f"{reason.rstrip('.')}. GPUs here: {len(ids)}. GPU jobs at once: {at_once}."
    return Machine(Site(), False, gpu, cores, 0, 0, ids, at_once), reason


def slurm_machine(device: str, site_file: Path, dry_run: bool) -> tuple[Machine, str]:
    site = read_site(site_file)
    gpu = device == "cuda" or (device == "auto" and site.gpu_partition is not None)
    named = "a" if site.gpu_partition else "no"
    why = f"{site_file} names {named} GPU partition" if device == "auto" else "the study says so"
    # A dry run also works away from the cluster.
    known = [] if dry_run else patiently(partitions)
    cpu_partitions = _chosen(known, site.cpu_partition, "cpu_partition", site_file)
    gpu_partitions = _chosen(known, site.gpu_partition, "gpu_partition", site_file) if gpu else []
    cores = min([site.cores_per_job, *(each.cores for each in cpu_partitions if each.cores)])
    minutes = (_longest(site, cpu_partitions), _longest(site, gpu_partitions))
    reason = f"Jobs ask SLURM for {'a GPU' if gpu else 'CPU cores'}, because {why}."
    if gpu and not find_spec("cupy"):
        reason += " Warning: mdflow's CUDA extra is not installed, so they cannot use it."
    return Machine(site, True, gpu, cores, *minutes, site_file=str(site_file.absolute())), reason


def _chosen(
    known: list[Partition], names: str | None, key: str, site_file: Path
) -> list[Partition]:
    if names is None or not known:
        return [each for each in known if each.default]
    choices = sorted({each.name for each in known})
    if unknown := [name for name in names.split(",") if name not in choices]:
        problem = f"this cluster has no partition {unknown[0]!r}"
        raise read_yaml(site_file).error((key,), problem, f"Choose from {', '.join(choices)}")
    return [each for each in known if each.name in names.split(",")]


def _longest(site: Site, chosen: list[Partition]) -> int:
    limits = [each.minutes for each in chosen if each.minutes]
    return min([max(1, round(site.max_hours * 60)), *limits])
