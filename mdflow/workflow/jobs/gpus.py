"""The GPUs of this machine, and which one a local job takes. Under SLURM that is SLURM's choice."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path

from mdflow.store.files import JOBS_FOLDER, try_lock

OFFERED = "MDFLOW_GPUS"
"""The variable that tells a job which GPUs it may choose from."""
_VISIBLE = "CUDA_VISIBLE_DEVICES"
_PATIENCE_S = 60


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. This starts no CUDA, so it serves GPUMD too."""
    if _VISIBLE in os.environ:
        names = [name.strip() for name in os.environ[_VISIBLE].split(",")]
        # CUDA too stops at the first entry that is not a GPU, such as -1.
        return list(takewhile(re.compile(r"\d+|(GPU|MIG)-[\w/-]+").fullmatch, names))
    try:
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.check_output(
            query, stderr=subprocess.DEVNULL, text=True, timeout=_PATIENCE_S
        ).split()
    except (OSError, subprocess.SubprocessError):
        return []


@contextmanager
def own_gpu(out: Path) -> Iterator[None]:
    """Hide all offered GPUs but a free one. Its lock ends with this process, however that ends.

    Where more jobs run than there are GPUs, they share the GPUs evenly.
    """
    if not (offered := os.environ.pop(OFFERED, "")):
        yield
        return
    for slot in count(1):
        for number, gpu in enumerate(offered.split(","), start=1):
            if lock := try_lock(out / JOBS_FOLDER / f".gpu-{number}-slot-{slot}.lock"):
                os.environ[_VISIBLE] = gpu
                with lock:
                    yield
                return
