"""How many cores this process may use."""

import os


def visible_cores() -> int:
    """The number of cores on which the operating system will run this process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def allowed_threads() -> int:
    """The threads to use: one for each visible core, or fewer if SLURM or the user says so."""
    limits = [os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS")]
    return min([visible_cores(), *(int(text) for text in limits if text.isdecimal() and int(text))])
