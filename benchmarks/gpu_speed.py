"""Time whole HNEMD steps of J14 on a GPU, beside GPUMD if it is installed.

    python benchmarks/gpu_speed.py [DATA] [--seconds 110] [--tune]

DATA is the folder of published potentials. Without it the shipped J14 potential stands in, to which
the targets do not apply. Rows are printed as they come, those that the targets need first. Whatever
is not done when the time is up is left out; a second run finds its kernels compiled.
"""

import argparse
import os
import signal
import sys
import time
from contextlib import suppress
from math import prod
from pathlib import Path

from timing.cases import j14

from mdflow.bench.cases import Case, simulation_of
from mdflow.bench.peer import find_gpumd, gpumd_speed
from mdflow.bench.timing import backends_by_family, md_speed, short
from mdflow.core.errors import MdflowError
from mdflow.engine import Backend, select_backend

REPEATS = (4, 2, 2)
"""GPUMD has no batches, so it is compared on one large cell with as many atoms as the batch."""
ONE, BATCH, LARGE = "one replica", "a batch", "one large cell"
GPUMD = "GPUMD"
TARGETS = {ONE: "4e7", BATCH: "7e7; the goal is 1.5e8"}
RATIO_TARGET = "3×; the goal is 5×"
ROW_SECONDS = 4.0
_SHARE_FOR_STEPS = 0.5
"""Of the time that is left. The rest is for compiling, and for starting GPUMD."""
_GPUMD_PATIENCE_S = 20.0


class Table:
    def __init__(self, case: Case, backends: dict[str, Backend]) -> None:
        """The first of `backends` is the family that new runs take, and that has the targets."""
        large = case._replace(system=case.system.repeated(REPEATS))
        self._cases = {ONE: case, BATCH: case, LARGE: large}
        self._backends, self._gpumd = backends, find_gpumd()
        self._best, *others = backends
        self.left = [(self._best, size) for size in (ONE, BATCH, LARGE)]
        self.left += [(GPUMD, size) for size in (ONE, LARGE) if self._gpumd]
        self.left += [(family, size) for family in others for size in (ONE, BATCH)]
        self.failures = 0
        self._speeds: dict[tuple[str, str], float] = {}
        self._warm: dict[str, Case] = {}
        """As mdflow left them, for GPUMD to start from."""

    def fill(self, deadline: float) -> None:
        if not self._gpumd:
            print("GPUMD is not installed, so there is no ratio.\n")
        _line("Kernels", "Case", "Atoms", "Atom-steps/s", "Target on an H100", "Took (s)")
        _line(*["---"] * 6)
        while self.left:
            (kernels, size), began = self.left[0], time.monotonic()
            seconds = min(ROW_SECONDS, _SHARE_FOR_STEPS * (deadline - began) / len(self.left))
            replicas = prod(REPEATS) if size == BATCH else 1
            try:
                self._speeds[kernels, size] = self._measure(kernels, size, replicas, seconds)
                outcome = short(self._speeds[kernels, size])
            except Exception as error:  # Each CUDA library has its own errors, with no common base.
                outcome, self.failures = f"failed: {error!r:.300}", self.failures + 1
            atoms = f"{replicas} × {len(self._cases[size].system)}"
            target = TARGETS.get(size, "") if kernels == self._best else ""
            _line(kernels, size, atoms, outcome, target, f"{time.monotonic() - began:.0f}")
            if kernels == GPUMD and {(GPUMD, size), (self._best, size)} <= self._speeds.keys():
                ratio = self._speeds[self._best, size] / self._speeds[GPUMD, size]
                _line(f"{self._best} over GPUMD", size, atoms, f"{ratio:.2f}×", RATIO_TARGET, "")
            del self.left[0]

    def _measure(self, kernels: str, size: str, replicas: int, seconds: float) -> float:
        case = self._cases[size]
        if kernels == GPUMD:
            return gpumd_speed(self._gpumd, self._warm.get(size, case), seconds, _GPUMD_PATIENCE_S)
        simulation = simulation_of(case, self._backends[kernels], replicas, kernels)
        speed = md_speed(simulation, seconds)
        self._warm[size] = case._replace(system=simulation.systems()[0])
        return speed


def _line(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def compare(case: Case, backends: dict[str, Backend], seconds: float) -> bool:
    """Returns whether every row was measured."""
    table = Table(case, backends)
    # Compiling cannot be told to hurry, so the end of the time comes as a Ctrl-C would.
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            table.fill(time.monotonic() + seconds)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, earlier)
    if table.left:
        print("\nThe time ran out before:", "; ".join(map(", ".join, table.left)))
    return not (table.left or table.failures)


def main() -> None:
    began = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=os.devnull)
    parser.add_argument("--seconds", type=float, default=110, help="for the whole script")
    parser.add_argument(
        "--tune", action="store_true", help="check and tune as a long run does; allow more seconds"
    )
    arguments = parser.parse_args()
    try:
        gpu, case = select_backend("cuda"), j14(arguments.data.resolve())
    except MdflowError as error:
        sys.exit(str(error))
    backends = backends_by_family(gpu)
    if arguments.tune:
        backends = dict.fromkeys(backends, gpu)
    variants = "tuned" if arguments.tune else "default"
    print(f"{gpu.description}. {case.name}, on each family's {variants} variant.\n", flush=True)
    seconds = max(1.0, arguments.seconds - (time.monotonic() - began))
    sys.exit(0 if compare(case, backends, seconds) else 1)


if __name__ == "__main__":
    main()
