"""Count what an HNEMD step asks of a GPU, for each family of kernels, in the emulator.

    python benchmarks/gpu_counts.py DATA

DATA is the folder of published potentials. Every launch is checked for races too. The last table
holds the counts by which the tuner prunes the warp kernels.
"""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from emulator import Counts, emulated_backend
from timing import cases
from timing.bench import table

from mdflow.bench.cases import Case, simulation_of
from mdflow.engine import ForceField, select_backend
from mdflow.engine.backend import assign
from mdflow.engine.cuda.variants import COUNTED, DEFAULTS, Traffic
from mdflow.engine.variant import WARPS, Variant

CELLS = 5
"""1000 atoms: the fewest whose box needs no periodic images."""
SKIN_A = 1.5
COLUMNS = {
    "Warp instructions": "warp_instructions",
    "Global atomics": "global_atomics",
    "Sectors": "sectors",
    "Shared wavefronts": "shared_wavefronts",
    "Bank conflicts": "bank_conflicts",
}


def heated(case: Case) -> Case:
    simulation = simulation_of(
        case._replace(system=cases.j14_crystal(CELLS)), select_backend("cpu")
    )
    simulation.advance(100)
    return case._replace(system=simulation.systems()[0])


def step_counts(case: Case, variant: Variant) -> dict[str, Counts]:
    """Of one step between list builds and pressure samples, by kernel."""
    backend = emulated_backend(variant=variant)
    simulation = simulation_of(case, backend)
    simulation._field.neighbours.skin = SKIN_A
    simulation.advance(0)
    backend.gpu.driver.counts.clear()
    simulation.advance(1)
    return dict(backend.gpu.driver.counts)


def force_traffic(case: Case, lanes: int) -> Traffic:
    backend = emulated_backend(variant=Variant(lanes, 64, family=WARPS))
    field = ForceField(case.model, [case.system], backend)
    field.neighbours.skin = SKIN_A
    assign(backend, field.whole_virial, 0)
    field.compute()
    backend.gpu.driver.counts.clear()
    for launch in field.bound.forces:
        launch()
    total = sum(backend.gpu.driver.counts.values(), Counts())
    return Traffic(*(round(getattr(total, name) / len(case.system)) for name in Traffic._fields))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    case = heated(cases.j14(parser.parse_args().data))
    for variant in DEFAULTS:
        by_kernel = {f"`{name}`": each for name, each in step_counts(case, variant).items()}
        by_kernel["**The whole step**"] = sum(by_kernel.values(), Counts())
        rows = [
            {"Kernel": name, "Launches": each.launches}
            | {title: f"{getattr(each, x) / len(case.system):.1f}" for title, x in COLUMNS.items()}
            for name, each in by_kernel.items()
        ]
        table(variant.family, f"{case.name}. All but launches are for one atom.", rows)
    shipped = heated(cases.shipped_j14())
    rows = [{"Threads an atom": n} | force_traffic(shipped, n)._asdict() for n in COUNTED]
    table("Variants of warps", shipped.name, rows)


if __name__ == "__main__":
    main()
