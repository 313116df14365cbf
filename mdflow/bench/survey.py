"""`mdflow bench`: check each family of a device's kernels, and time those that agree."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mdflow.bench.answers import fault_on_shipped_answers
from mdflow.bench.cases import Case, read_potential, simulation_of, stock_case
from mdflow.bench.peer import find_gpumd, gpumd_speed
from mdflow.bench.timing import backends_by_family, md_speed, short
from mdflow.core.errors import MdflowError
from mdflow.core.result import BlowUp
from mdflow.engine import Backend, select_backend
from mdflow.engine.cuda.errors import GpuUnfit
from mdflow.engine.md.batching import families_for
from mdflow.engine.potentials import potential_for

CELLS = {"cpu": 7, "cuda": 10}
"""Along an edge: 2744 atoms keep a job's cores busy, and the published J14 cell has 8000."""
BATCH = 16
ROW_SECONDS = 4.0
_GPUMD_PATIENCE_S = 20.0
_TIME_STEPS_FS = (2.0, 0.5, 0.1, 0.01)
_MOST_THREADS = 8
"""As in a cluster's job."""


def survey(device: str, potential: str, say: Callable[[str], None]) -> dict[str, Any]:
    """Says each result as it comes, and returns them all."""
    model = read_potential(potential)
    backend = select_backend(device)
    if getattr(backend, "threads", 0) > _MOST_THREADS:
        backend = select_backend(device, _MOST_THREADS)
    say(f"{backend.description}. A new potential compiles first.")
    bench = _Bench(stock_case(potential, model, CELLS[backend.name]), say)
    system = bench.case.system
    elements, volume_A3 = " ".join(sorted(set(system.symbols))), system.volume / len(system)
    say(
        f"HNEMD with {potential} at {bench.case.temperature_K:g} K, "
        f"on a crystal of {elements} with {volume_A3:.1f} Å³ an atom."
    )
    fitting = potential_for(model, system.numbers[None], backend).families
    families = {name: each for name, each in backends_by_family(backend).items() if name in fitting}
    # The plainest go first, because a crash leaves a GPU unusable for the rest.
    for family in reversed(families):
        if bench.check(family, families[family]):
            bench.time(family, families[family])
    bench.time_gpumd()
    # New runs take the first family that agrees.
    used = next((name for name in families if not bench.faults[name]), None)
    speeds = [row["atom_steps_per_s"] for row in bench.rows if row["kernels"] == used]
    site = {}
    if speeds:
        key = "gpu_atom_steps_per_s" if backend.name == "cuda" else "cpu_atom_steps_per_s"
        site[key] = speeds[-1 if backend.name == "cuda" else 0]
        say("For studies with this potential, put this in cluster/slurm/site.yaml:")
        say(f"{key}: {short(site[key])}")
    return {
        "device": backend.name,
        "description": backend.description,
        "potential": potential,
        "agrees": not any(bench.faults.values()),
        "faults": {family: fault for family, fault in bench.faults.items() if fault},
        "family": used,
        "atom_steps_per_s": speeds[-1] if speeds else None,
        "rows": bench.rows,
        "site": site,
    }


class _Bench:
    def __init__(self, case: Case, say: Callable[[str], None]) -> None:
        self.case, self._say = case, say
        self.faults: dict[str, str] = {}
        self.rows: list[dict[str, Any]] = []
        self._warm: Case | None = None
        """As the latest run left it."""

    def check(self, family: str, backend: Backend) -> bool:
        checks = {"the shipped float64 answers": lambda: fault_on_shipped_answers(backend, family)}
        if backend.name == "cuda":
            checks = {"the CPU": lambda: self._fault_against_cpu(family, backend), **checks}
        for reference, check in checks.items():
            try:
                fault = check()
            except GpuUnfit as error:
                fault = error.reason
            except MdflowError as error:
                fault = str(error)
            self.faults[family] = fault
            if fault:
                self._say(f"The {family} kernels DISAGREE with {reference}, because {fault}.")
                return False
            self._say(f"The {family} kernels agree with {reference}.")
        return True

    def _fault_against_cpu(self, family: str, backend: Any) -> str:
        from mdflow.engine.cuda.checked import Checks
        from mdflow.engine.cuda.variants import DEFAULTS

        model, numbers = self.case.model, np.unique(self.case.system.numbers)
        digest = potential_for(model, numbers[None], backend).digest
        variant = next(each for each in DEFAULTS if each.family == family)
        return Checks(backend.gpu, model, numbers, digest).try_out(variant)

    def time(self, family: str, backend: Any) -> None:
        """The site file's CPU speed is one core's, and comes first; its GPU speed is a batch's."""
        if backend.name == "cuda":
            self._add(family, 1, None, self._speed(family, backend, 1))
            self._time_batch(family, backend)
        else:
            for threads in sorted({1, backend.threads}):
                speed = self._speed(family, select_backend("cpu", threads), 1)
                self._add(family, 1, threads, speed)

    def _time_batch(self, family: str, backend: Backend) -> None:
        """It is halved until the card holds it."""
        replicas = BATCH
        while replicas > 1:
            if family in families_for([self.case.system] * replicas, self.case.model, backend):
                with suppress(MemoryError):
                    self._add(family, replicas, None, self._speed(family, backend, replicas))
                    return
            replicas //= 2

    def _speed(self, family: str, backend: Backend, replicas: int) -> float:
        """A stock crystal may be far from stable for this potential, so the step may shrink."""
        for time_step_fs in _TIME_STEPS_FS[_TIME_STEPS_FS.index(self.case.time_step_fs) :]:
            self.case = self.case._replace(time_step_fs=time_step_fs)
            simulation = simulation_of(self.case, backend, replicas, family)
            try:
                speed = md_speed(simulation, ROW_SECONDS)
            except BlowUp:
                self._say(f"This crystal blows up with steps of {time_step_fs:g} fs.")
            else:
                self._warm = self.case._replace(system=simulation.systems()[0])
                return speed
        raise MdflowError(
            f"{self.case.name} cannot be timed, as it holds no stock crystal together"
        )

    def time_gpumd(self) -> None:
        if not (binary := find_gpumd()):
            self._say("GPUMD is not installed, so it is not timed.")
        elif self._warm:
            try:
                speed = gpumd_speed(binary, self._warm, ROW_SECONDS, _GPUMD_PATIENCE_S)
            except MdflowError as error:
                self._say(f"GPUMD is not timed: {error}")
            else:
                self._add("GPUMD", 1, None, speed)

    def _add(self, kernels: str, replicas: int, threads: int | None, speed: float) -> None:
        atoms = len(self.case.system)
        self.rows.append(
            {"kernels": kernels, "replicas": replicas, "atoms": atoms, "threads": threads}
            | {"time_step_fs": self.case.time_step_fs, "atom_steps_per_s": speed}
        )
        cores = f", {threads} thread{'s' * (threads > 1)}" if threads else ""
        label = f"{kernels}, {replicas} × {atoms} atoms{cores}"
        self._say(f"  {label:<36}{short(speed)} atom-steps/s")
