"""Time whole HNEMD steps on a GPU: batched J14 replicas, beside GPUMD if it is installed.

    python benchmarks/gpu_speed.py DATA

DATA is the folder of published potentials. GPUMD has no batches, so it is given one cell with as
many atoms as the batch. The last table has every variant that the tuner timed and found exact.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from timing import cases, md, peers
from timing.bench import Bench, short, speed, table

from mdflow.core.system import System
from mdflow.engine import Backend, ForceField, select_backend
from mdflow.engine.cuda import tuner
from mdflow.engine.variant import Variant

GOAL, GOAL_RATIO = 2e7, 2
BATCHES = ((1, 1, 1), (2, 2, 1), (4, 2, 2))


def _joined(system: System, repeats: tuple[int, int, int]) -> System:
    shifts = np.indices(repeats).reshape(3, -1).T @ system.cell
    return System(
        np.tile(system.numbers, len(shifts)),
        (shifts[:, None] + system.positions).reshape(-1, 3),
        system.cell * np.array(repeats)[:, None],
        velocities=np.tile(system.velocities, (len(shifts), 1)),
    )


def compare(bench: Bench, case: cases.Case, gpu: Backend, steps: int) -> None:
    rows, best = [], {}
    for repeats in BATCHES:
        replicas = int(np.prod(repeats))
        simulation = cases.simulation_of(case, gpu, replicas)
        simulation.advance(steps)  # It is tuned, and the skin settles.
        timers = {"mdflow": md.md_timer(simulation, steps)}
        (folder := bench.scratch / f"gpumd-{replicas}").mkdir()
        joined = case._replace(system=_joined(simulation.systems()[0], repeats))
        if peer := peers.gpumd_timer(joined, folder, max(steps, 50)):
            timers["GPUMD"] = peer
        times = bench.race(timers, rounds=3)
        best = {name: max(best.get(name, 0), 1 / each.mean()) for name, each in times.items()}
        speeds = {name: speed(each) for name, each in times.items()}
        variant = Variant(*simulation.snapshot()["variant"][0])
        rows.append({"Replicas": replicas} | speeds | {"Variant": variant})
    table("Batches", f"{case.name}, {len(case.system)} atoms each, in atom-steps a second.", rows)
    print(f"\nAt best {short(best['mdflow'])}; the goal on an H100 is {short(GOAL)}.")
    if "GPUMD" in best:
        ratio = best["mdflow"] / best["GPUMD"]
        print(f"That is {ratio:.2f}× GPUMD's best; the goal is {GOAL_RATIO}×.")
    else:
        print("GPUMD is not installed, so there is no ratio.")


def show_variants(case: cases.Case, gpu: Backend) -> None:
    field = ForceField(case.model, [case.system] * int(np.prod(BATCHES[-1])), gpu)
    timed = sorted(tuner.time_variants(field).items(), key=lambda pair: pair[1])
    rows = [
        {"Variant": variant, "Forces (ms)": f"{1e3 * seconds:.3f}"} for variant, seconds in timed
    ]
    table("Variants", "For the largest batch.", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data.resolve()
    gpu, case = select_backend("cuda"), cases.j14(data)
    print(gpu.description)
    with tempfile.TemporaryDirectory() as scratch:
        compare(Bench(data, Path(scratch), quick=False), case, gpu, steps=800)
    show_variants(case, gpu)


if __name__ == "__main__":
    main()
