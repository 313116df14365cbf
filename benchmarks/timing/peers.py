"""Other programs that evaluate a NEP. Each is timed if it is installed."""

import re
import subprocess
import sys
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from mdflow.bench.cases import Case
from mdflow.bench.peer import find_gpumd, reported_speed
from mdflow.core.formats.nep_file import write_nep
from timing.bench import Bench, Timer


def calorine_timer(case: Case, folder: Path) -> Timer | None:
    """Its force call on one thread, which includes its neighbour search."""
    if not find_spec("calorine"):
        return None
    from ase import Atoms
    from calorine.calculators import CPUNEP
    from threadpoolctl import threadpool_limits

    system = case.system
    write_nep(folder / "nep.txt", replace(case.model, version=max(4, case.model.version)))
    atoms = Atoms(system.numbers, system.positions, cell=system.cell, pbc=True)
    atoms.calc = CPUNEP(str(folder / "nep.txt"))
    atoms.get_forces()

    def timer() -> float:
        with threadpool_limits(1):
            began = time.perf_counter()
            atoms.calc.calculate(atoms, ["energy", "forces"], ["positions"])
            return (time.perf_counter() - began) / len(atoms)

    return timer


def gpumd_timer(case: Case, steps: int) -> Timer | None:
    binary = find_gpumd()
    return (lambda: 1 / reported_speed(binary, case, steps)) if binary else None


class Prototype(NamedTuple):
    compile_s: float
    atoms_per_s: float
    calorine_atoms_per_s: float


def run_prototype(bench: Bench) -> Prototype | None:
    """A forces-only Numba kernel for the published J14 model, which some copies of DATA have."""
    script, j14 = bench.data.parent / "spikes" / "nep_spike.py", bench.data / "j14"
    needs = all(find_spec(package) for package in ("sympy", "calorine"))
    if bench.quick or not (script.is_file() and needs):
        return None
    command = [sys.executable, "-B", script, j14 / "nep.txt", j14 / "model.xyz"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.search(r"(?s)compiled in (\S+) s.*spike (\S+), calorine (\S+) atoms/s", said)
    return Prototype(*map(float, found.groups()))
