"""The time from a new process to the end of its first step."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from mdflow.bench.cases import simulation_of
from mdflow.engine import select_backend
from timing import cases, peers
from timing.bench import Bench, short, table


def _seconds_to_first_step(bench: Bench) -> float:
    command = [sys.executable, "-m", "timing.start", bench.data, f"{bench.quick:d}"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    if not bench.quick:
        environment["MDFLOW_CACHE_DIR"] = str(bench.scratch / "cold")
    began = time.perf_counter()
    subprocess.run(command, env=environment, check=True)
    return time.perf_counter() - began


def report(bench: Bench) -> None:
    prototype = peers.run_prototype(bench)
    cold = [_seconds_to_first_step(bench)]
    warm = [_seconds_to_first_step(bench) for _ in range(1 if bench.quick else 3)]
    starts = {"A first start" if bench.quick else "An empty cache": cold, "Kernels cached": warm}
    case = cases.j14(bench.data, bench.quick)
    note = f"{case.name}, {len(case.system)} atoms, on one thread: a whole process of one step."
    if prototype:
        starts["The prototype's compile alone"] = [prototype.compile_s]
        note += (
            f" The prototype evaluates {short(prototype.atoms_per_s)} atoms a second at best, "
            f"{prototype.atoms_per_s / prototype.calorine_atoms_per_s:.0f}× calorine, with no "
            "integration and no list builds."
        )
    rows = []
    for name, times in starts.items():
        spread = f" ({min(times):.2f} to {max(times):.2f})" if len(times) > 1 else ""
        rows.append({"Start": name, "Seconds": f"{np.mean(times):.2f}{spread}"})
        if prototype:
            rows[-1]["Over the prototype's"] = f"{np.mean(times) / prototype.compile_s:.3f}"
    table("To the first step", note, rows)


if __name__ == "__main__":
    _, data, quick = sys.argv
    simulation_of(cases.j14(Path(data), quick == "1"), select_backend("cpu", 1)).advance(1)
