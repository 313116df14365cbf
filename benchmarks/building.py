"""CPU time to build cells, the order left in an SQS, and a Monte Carlo swap's cost and error."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from mdflow.core.formats.nep_file import read_nep
from mdflow.core.shipped import shipped_folder
from mdflow.core.system import System
from mdflow.core.units import BOLTZMANN
from mdflow.crystals.arrangements.local_energy import RigidLattice
from mdflow.crystals.arrangements.swaps import SwapDraws
from mdflow.crystals.arrangements.warren_cowley import warren_cowley
from mdflow.crystals.lattice import site_ranges, system_of
from mdflow.crystals.lattice_source import load_lattice
from mdflow.crystals.occupancy import occupy
from mdflow.crystals.site_pairs import occupants_of
from mdflow.crystals.supercell import build_supercell
from mdflow.engine import ForceField, evaluate, select_backend

LATTICE, CONSTANT_A, ANNEALING_K = load_lattice("rocksalt"), 4.25, 1200
SMALL, MEDIUM, LARGE = (5, 5, 5), (10, 10, 10), (20, 20, 25)
J14, SWAPS = "(Mg,Co,Ni,Cu,Zn)O", 3000


def cpu_seconds(work: Callable[[], object], times: int) -> float:
    """The median."""
    spent = []
    for _ in range(times):
        start = time.process_time()
        work()
        spent.append(time.process_time() - start)
    return float(np.median(spent))


def j14(repeats: tuple[int, int, int], arrangement: str = "random", seed: int = 1) -> System:
    held = occupy(J14, LATTICE, repeats)
    return build_supercell(held.counts, LATTICE, repeats, seed, CONSTANT_A, None, arrangement)


def placing(repeats: tuple[int, int, int]) -> Callable[[], System]:
    return partial(build_supercell, occupy(J14, LATTICE, repeats).counts, LATTICE, repeats, 1)


def random_cells() -> None:
    for what, work in (("From the formula", partial(partial, j14)), ("Placing alone", placing)):
        medium, large = (cpu_seconds(work(repeats), 51) for repeats in (MEDIUM, LARGE))
        print(f"{what}: 8000 atoms in {medium * 1e3:.2f} ms, 80,000 in {large / medium:.1f}x that")


def quasirandom_cells(seeds: int) -> None:
    for arrangement in ("random", "sqs"):
        cells = (j14(SMALL, arrangement, seed) for seed in range(1, seeds + 1))
        largest = [max(abs(p.alpha) for p in warren_cowley(c, LATTICE, SMALL)) for c in cells]
        print(f"Largest |α| of 1000 atoms, {arrangement}: {min(largest):.4f} to {max(largest):.4f}")
    for repeats in (SMALL, MEDIUM, LARGE):
        seconds = cpu_seconds(partial(j14, repeats, "sqs"), 1)
        print(f"SQS of {8 * np.prod(repeats)} atoms: {seconds:.2f} s")


def swaps(path: Path) -> None:
    model, backend = read_nep(path), select_backend("cpu", 1)
    print(path)
    for repeats in (SMALL, MEDIUM, LARGE):
        system = j14(repeats)
        occupants = occupants_of(system, LATTICE, repeats)
        crystal = RigidLattice(occupants, LATTICE, repeats, CONSTANT_A, model)
        draws = SwapDraws(occupants, site_ranges(LATTICE, repeats), np.random.PCG64(1))
        sites, allowances = draws.take(SWAPS)
        # A swap of like atoms costs nothing, and is left out of the mean.
        start = time.process_time()
        made = np.count_nonzero(crystal.try_swaps(sites, BOLTZMANN * ANNEALING_K * allowances))
        each = (time.process_time() - start) / made
        line = f"  {len(system)} atoms: {each * 1e6:.0f} µs a swap"
        if repeats != LARGE:
            field = ForceField(model, [system], backend)
            whole = cpu_seconds(field.evaluate, 5)
            line += f", {whole / each:.0f}x quicker than the engine's whole cell"
        if repeats == SMALL:
            errors = []
            for pair in sites[:20]:
                before = system_of(crystal.occupants, LATTICE, repeats, CONSTANT_A)
                [change] = crystal.try_swaps(pair[None], np.array([np.inf]))
                after = system_of(crystal.occupants, LATTICE, repeats, CONSTANT_A)
                old, new = (evaluate(model, cell, backend).energies for cell in (before, after))
                errors.append(abs(change - (new - old).sum(dtype=float)))
            line += f", within {max(errors):.0e} eV of it"
        print(line)


def main() -> None:
    shipped = shipped_folder("potentials") / "j14" / "nep.txt"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--potentials", type=Path, nargs="*", default=[shipped])
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    random_cells()
    quasirandom_cells(arguments.seeds)
    for path in arguments.potentials:
        swaps(path)


if __name__ == "__main__":
    main()
