"""Where jobs run, and what each asks for."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from mdflow.fields import Count, Number, Schema
from mdflow.gpumd.driver.binary import variable_of
from mdflow.study.yamlfile import read_yaml

SITE_FILE = "site.yaml"
_ATOMS_PER_THREAD = 250
_BASE_MEMORY_MB = 1500
_MB_PER_ATOM = 0.01
_MB_PER_SAMPLE = 0.001
_START_MINUTES = 10

# These reach sbatch and the shell, so they are held to plain names.
Name = Annotated[str, Field(pattern=r"^\w[\w.,+/@:-]*$")]
Program = Annotated[str, Field(pattern=r"^[^{}\x00-\x1f]+$")]
Positive = Annotated[Number, Field(gt=0)]


class Site(Schema):
    """The keys of site.yaml. The shipped cluster/slurm/site.yaml explains each."""

    account: Name | None = None
    qos: Name | None = None
    cpu_partition: Name | None = None
    gpu_partition: Name | None = None
    gpu_type: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.]+$")] | None = None
    gpu_constraint: Name | None = None
    modules: list[Name] = Field(default_factory=list)
    gpumd: Program | None = None
    nep: Program | None = None
    max_hours: Positive = 24.0
    max_jobs: Count = 100
    cores_per_job: Count = 8
    atoms_per_gpu_job: Count = 200_000
    cpu_atom_steps_per_s: Positive = 2e5
    gpu_atom_steps_per_s: Positive = 5e6

    @property
    def exports(self) -> str:
        """Shell commands that tell a job where GPUMD's programs are."""
        programs = {"gpumd": self.gpumd, "nep": self.nep}
        return "".join(
            f"export {variable_of(program)}={shlex.quote(command)}; "
            for program, command in programs.items()
            if command
        )


def read_site(path: Path) -> Site:
    return read_yaml(path).validate(Site) if path.exists() else Site()


@dataclass(frozen=True)
class Machine:
    site: Site
    slurm: bool
    gpu: bool
    """Whether MD and training get a GPU."""
    cores: int
    """The most that one job may use."""
    cpu_minutes: int
    """The longest that one job may ask for."""
    gpu_minutes: int
    gpu_ids: Sequence[str] = ()
    """The GPUs that local jobs share out, as CUDA_VISIBLE_DEVICES names them."""
    gpu_jobs_at_once: int = 1
    """Locally. How many SLURM will run at once is not known."""

    def threads_for(self, atoms: int, jobs: int) -> int:
        """The threads of one of so many MD jobs. Small cells cannot keep many busy."""
        if self.gpu:
            return 1
        share = self.cores if self.slurm else self.cores // jobs
        return max(1, min(share, atoms // _ATOMS_PER_THREAD))

    def seconds_for(self, atom_steps: int, threads: int) -> float:
        site = self.site
        speed = site.gpu_atom_steps_per_s if self.gpu else site.cpu_atom_steps_per_s * threads
        return atom_steps / speed

    def md_resources(self, atoms: int, samples: int, seconds: float) -> dict[str, Any]:
        memory_mb = _BASE_MEMORY_MB * (1 + self.gpu) + atoms * _MB_PER_ATOM
        minutes = _START_MINUTES + 1.5 * seconds / 60
        return self.resources(True, minutes, memory_mb + samples * _MB_PER_SAMPLE)

    def resources(self, wants_gpu: bool, minutes: float, mem_mb: float) -> dict[str, Any]:
        """A job's requests, as Snakemake and its SLURM plugin name them."""
        site, gpu = self.site, wants_gpu and self.gpu
        if not self.slurm:
            return {"local_gpus": int(gpu)}
        named = {
            "slurm_account": site.account,
            "slurm_partition": site.gpu_partition if gpu else site.cpu_partition,
            "qos": site.qos,
            "gres": ":".join(filter(None, ("gpu", site.gpu_type, "1"))) if gpu else None,
            "constraint": site.gpu_constraint if gpu else None,
        }
        return {name: value for name, value in named.items() if value} | {
            "queue_slots": 1,
            "runtime": min(math.ceil(minutes), self.gpu_minutes if gpu else self.cpu_minutes),
            "mem_mb": math.ceil(mem_mb),
        }
