"""Time whole HNEMD steps on the published J14 cell, beside calorine's force call.

    python benchmarks/speed.py DATA [--device cpu|cuda]

DATA holds the published study's `nep.txt` and `model.xyz`. Run it on an idle machine. The rivals
take turns, so that a change in the machine's pace falls on all of them.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import llvmlite.binding
import numba
import numba.core.event
import numpy as np

from mdflow.core.extxyz import read_frame
from mdflow.core.nep import NepModel
from mdflow.core.nep_file import read_nep, write_nep
from mdflow.core.protocol import Protocol, Stage, Thermostat
from mdflow.core.system import System
from mdflow.engine import Backend, Simulation, select_backend

Timer = Callable[[], float]
"""Does one round of work and returns its seconds for each atom-step."""

HNEMD = Stage(
    steps=10**9,
    time_step_fs=2.0,
    thermostat=Thermostat("nose-hoover", 900, 200),
    driving_force_per_A=(0, 1e-3, 0),
    thermo_every=50,
    heat_every=50,
)


def start(systems: list[System], model: NepModel, backend: Backend, steps: int) -> Simulation:
    simulation = Simulation(systems, model, Protocol((HNEMD,)), range(len(systems)), backend)
    simulation.advance(steps)
    return simulation


def heated(system: System, model: NepModel, backend: Backend) -> System:
    stage = Stage(200, 2.0, Thermostat("bussi", 900, 20), new_velocities_K=1800)
    simulation = Simulation([system], model, Protocol((stage,)), [0], backend)
    simulation.advance(stage.steps)
    return simulation.systems()[0]


def repeated(system: System, repeats: tuple[int, int, int]) -> System:
    shifts = np.indices(repeats).reshape(3, -1).T @ system.cell
    return System(
        np.tile(system.numbers, len(shifts)),
        (shifts[:, None] + system.positions).reshape(-1, 3),
        system.cell * np.array(repeats)[:, None],
        velocities=np.tile(system.velocities, (len(shifts), 1)),
    )


def md_timer(simulation: Simulation, steps: int) -> Timer:
    atoms = sum(map(len, simulation.systems()))

    def timer() -> float:
        began = time.perf_counter()
        simulation.advance(steps)
        return (time.perf_counter() - began) / (steps * atoms)

    return timer


def calorine_timer(system: System, model: NepModel, folder: Path) -> Timer:
    from ase import Atoms
    from calorine.calculators import CPUNEP
    from threadpoolctl import threadpool_limits

    write_nep(folder / "nep.txt", replace(model, version=4))
    atoms = Atoms(system.numbers, system.positions, cell=system.cell, pbc=True)
    atoms.calc = CPUNEP(str(folder / "nep.txt"))
    atoms.get_forces()

    def timer() -> float:
        with threadpool_limits(1):
            began = time.perf_counter()
            atoms.calc.calculate(atoms, ["energy", "forces"], ["positions"])
            return (time.perf_counter() - began) / len(atoms)

    return timer


def race(timers: dict[str, Timer], rounds: int) -> dict[str, float]:
    """The mean of each, so that every neighbour-list build counts."""
    times = np.array([[timer() for timer in timers.values()] for _ in range(rounds)]).T
    for name, row in zip(timers, times, strict=True):
        spread = f"{1 / row.max():.3g} to {1 / row.min():.3g}"
        print(f"  {name:32} {1 / row.mean():.3g} atom-steps/s ({spread})", flush=True)
    return dict(zip(timers, times.mean(axis=1), strict=True))


def with_peak_memory(make: Callable[[], Simulation]) -> tuple[Simulation, int]:
    tracemalloc.start()
    simulation = make()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return simulation, peak


def measure_cpu(system: System, model: NepModel, folder: Path) -> None:
    one, two = select_backend("cpu", 1), select_backend("cpu", 2)
    system = heated(system, model, two)
    single, double = (start([system], model, backend, 200) for backend in (one, two))
    times = race(
        {
            "calorine's force call": calorine_timer(system, model, folder),
            "mdflow, one thread": md_timer(single, 100),
            "mdflow, two threads": md_timer(double, 100),
        },
        rounds=6,
    )
    peer, alone, together = times.values()
    print(f"One thread is {peer / alone:.1f}× calorine; two are {alone / together:.2f}× one.")

    timers = {}
    for each in (system, repeated(system, (5, 2, 1))):
        simulation, peak = with_peak_memory(lambda s=each: start([s], model, two, 100))
        print(f"  {len(each)} atoms: {peak / len(each) / 1000:.1f} kB an atom at the peak")
        timers[f"{len(each)} atoms, two threads"] = md_timer(simulation, 25)
    small, large = race(timers, rounds=6).values()
    print(f"An atom-step in the large cell takes {large / small:.2f}× as long.")


def measure_gpu(system: System, model: NepModel, folder: Path) -> None:
    backend = select_backend("cuda")
    print(backend.description)
    system = heated(system, model, backend)
    timers = {
        f"mdflow, {replicas} replicas": md_timer(
            start([system] * replicas, model, backend, 500), 200
        )
        for replicas in (1, 4, 16)
    }
    if find_spec("calorine"):
        timers["calorine's force call"] = calorine_timer(system, model, folder)
    race(timers, rounds=5)


def first_step(system: System, model: NepModel, device: str) -> None:
    began = time.perf_counter()
    with numba.core.event.install_recorder("numba:compile") as compiled:
        start([system], model, select_backend(device, 1), 1)
    seconds = time.perf_counter() - began
    print(f"{seconds:.1f} s to the first step, {len(compiled.buffer) // 2} functions compiled")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--first-step", action="store_true", help="time only the start")
    arguments = parser.parse_args()
    model = read_nep(arguments.data / "nep.txt")
    system = read_frame(arguments.data / "model.xyz").system
    if arguments.first_step:
        first_step(system, model, arguments.device)
        return
    features = llvmlite.binding.get_host_cpu_features()
    vectors = next((name for name in ("avx512f", "avx2", "neon") if features.get(name)), "plain")
    print(f"{llvmlite.binding.get_host_cpu_name()} with {vectors}", end=", ")
    print(f"Python {platform.python_version()}, Numba {numba.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MDFLOW_CACHE_DIR"] = folder
        if arguments.device == "cuda":
            measure_gpu(system, model, Path(folder))
            return
        for which in ("A first start", "A second start"):
            print(which, end=": ", flush=True)
            subprocess.run([sys.executable, __file__, arguments.data, "--first-step"], check=True)
        measure_cpu(system, model, Path(folder))


if __name__ == "__main__":
    main()
