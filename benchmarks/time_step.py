"""How long a time step the published J14 potential allows at 900 K, in a cell of 512 atoms.

    python benchmarks/time_step.py single DATA      about 2 core-minutes
    python benchmarks/time_step.py multiple DATA    a trial of multiple time steps; about as long

DATA holds j14/nep.txt and j14/model.xyz. Without it the shipped potential is used.
"""

import argparse
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.neighborlist import neighbor_list
from timing import cases
from timing.bench import table

from mdflow.core.nep import NepModel
from mdflow.core.protocol import Protocol, Stage, Thermostat
from mdflow.core.result import BlowUp, RunResult
from mdflow.core.system import System
from mdflow.core.units import BOLTZMANN, EV_PER_AMU_A2_FS2
from mdflow.engine import ForceField, Simulation, select_backend
from mdflow.engine.nep.physics import radial

TEMPERATURE_K = 900
BLOCKS = 6
CPU = select_backend("cpu", 1)


def run(system: System, model: NepModel, *stages: Stage) -> RunResult:
    simulation = Simulation([system], model, Protocol(stages), [1], CPU)
    while not simulation.finished:
        simulation.advance(10**6)
    return simulation.results()[0]


def with_error(values: list[float], digits: int) -> str:
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{np.mean(values):.{digits}f} ± {error:.{digits}f}"


def conservation(energies_eV: np.ndarray, atoms: int, every_fs: float) -> dict[str, str]:
    """The drift as the heating that it would cause, with an error from the blocks' own slopes."""
    kelvin = energies_eV / (3 * atoms * BOLTZMANN)
    blocks = np.array_split(kelvin, BLOCKS)
    rises = np.diff([block.mean() for block in blocks]) / (len(kelvin) / BLOCKS * every_fs * 1e-6)
    ripple = np.mean([block.std() for block in blocks]) * 3000 * BOLTZMANN
    return {"NVE drift (K/ns)": with_error(list(rises), 1), "Ripple (meV/atom)": f"{ripple:.3f}"}


def single(system: System, model: NepModel, ps: float, steps_fs: list[float]) -> None:
    rows, atoms = [], len(system)
    for step_fs in steps_fs:
        steps = round(1000 * ps / step_fs)
        settle = Stage(steps // 10, step_fs, Thermostat("berendsen", TEMPERATURE_K, 100))
        row = {"Step (fs)": f"{step_fs:g}"}
        try:
            nve = run(system, model, settle, Stage(steps, step_fs, thermo_every=3)).stages[1]
        except BlowUp:
            rows.append(row | {"NVE drift (K/ns)": "blew up"})
            continue
        # In a nearly harmonic solid U − K barely depends on the temperature that the run ended at.
        at_900_K = (nve.potential_eV - nve.kinetic_eV) / atoms + 1.5 * BOLTZMANN * TEMPERATURE_K
        means = [1000 * block.mean() for block in np.array_split(at_900_K, BLOCKS)]
        row |= conservation(nve.potential_eV + nve.kinetic_eV, atoms, 3 * step_fs)
        row["Potential energy at 900 K (meV/atom)"] = with_error(means, 2)
        row["Mean T (K)"] = f"{nve.kinetic_eV.mean() / (1.5 * atoms * BOLTZMANN):.0f}"
        rows.append(row)
    table("", f"{atoms} atoms, {ps:g} ps at constant energy.", rows)


def _basis(distances: np.ndarray, cutoff: float, terms: int) -> np.ndarray:
    y = radial.depth(distances, 1 / cutoff) ** 2
    return radial.cutoff_function(y) * (np.array(radial.chebyshev(2 * y - 1, terms, y**0)) + 1) / 2


def near_part(model: NepModel, system: System, cutoff: float) -> NepModel:
    """The model with its radial functions faded out by `cutoff`, and their far sums at the mean.

    It is a potential in its own right, so a split into it and the rest is symplectic.
    """
    full, inner, terms = model.radial_cutoffs[0], model.angular_cutoffs[0], model.c_radial.shape[1]
    r = np.linspace(1.5, cutoff, 400)
    fading = np.cos(np.pi / 2 * np.clip((r - inner) / (cutoff - inner), 0, 1)) ** 2
    faded = _basis(r, full, terms) * fading
    # An exact fit has huge coefficients, whose rounding in float32 would heat the crystal.
    refit = np.linalg.lstsq(_basis(r, cutoff, terms).T, faded.T, rcond=1e-3)[0]
    c_near = np.einsum("jk,nkab->njab", refit, model.c_radial)
    atoms = Atoms(system.numbers, system.positions, cell=system.cell, pbc=True)
    first, second, distances = neighbor_list("ijd", atoms, full)
    kinds = model.kinds_of(system.numbers)
    pairs = (slice(None), slice(None), kinds[first], kinds[second])
    far = np.einsum("nkp,kp->pn", model.c_radial[pairs], _basis(distances, full, terms))
    far -= np.einsum("nkp,kp->pn", c_near[pairs], _basis(distances, cutoff, terms))
    b0, functions = model.b0.copy(), len(c_near)
    for kind in np.unique(kinds):
        mean = far[kinds[first] == kind].sum(axis=0) / (kinds == kind).sum()
        b0[kind] -= model.w0[kind, :, :functions] @ (mean * model.q_scaler[:functions])
    cutoffs = np.full(len(model.elements), cutoff)
    return replace(model, radial_cutoffs=cutoffs, c_radial=c_near, b0=b0)


def respa(
    system: System, models: list[NepModel], step_fs: float, inner: int, ps: float
) -> np.ndarray:
    """Total energies under r-RESPA, with the far force as a kick at each outer step."""
    full, near = (ForceField(model, [system], CPU) for model in models)
    full.neighbours.skin = near.neighbours.skin = 1.5
    x, v = system.positions.copy(), system.velocities.copy()
    masses = system.masses[:, None] * EV_PER_AMU_A2_FS2

    def evaluate(field: ForceField) -> tuple[float, np.ndarray]:
        field.move([replace(system, positions=x)])
        energies, forces, _ = field.evaluate()[0]
        return energies.sum(), 0.5 * step_fs * forces / masses

    fast, totals = evaluate(near)[1], []
    slow = evaluate(full)[1] - fast
    for _ in range(round(1000 * ps / step_fs / inner)):
        v += inner * slow
        for _ in range(inner):
            v += fast
            x += step_fs * v
            fast = evaluate(near)[1]
            v += fast
        potential, whole = evaluate(full)
        slow = whole - fast
        v += inner * slow
        totals.append(potential + 0.5 * (masses * v * v).sum())
    return np.array(totals)


def relative_cost(system: System, models: list[NepModel], rounds: int) -> float:
    """Of the engine's step with the second model, in turn with the first."""
    simulations = [
        Simulation([system], m, Protocol((Stage(10**6, 2.0),)), [1], CPU) for m in models
    ]
    times = np.zeros((rounds, 2))
    for turn, which in np.ndindex(times.shape):
        began = time.thread_time()
        simulations[which].advance(16)
        times[turn, which] = time.thread_time() - began
    return float(np.median(times[:, 1] / times[:, 0]))


def multiple(system: System, model: NepModel, ps: float, inners: list[int]) -> None:
    cutoff = (model.angular_cutoffs[0] + 1.1).round(1)
    models = [model, near_part(model, system, cutoff)]
    full, near = (ForceField(each, [system], CPU).evaluate()[0].forces for each in models)
    cost = relative_cost(system, models, rounds=max(3, round(4 * ps)))
    rows = [
        {
            "Outer step (fs)": 2 * inner,
            **conservation(respa(system, models, 2.0, inner, ps), len(system), 2.0 * inner),
            "Speed-up": f"{inner / (inner * cost + 1):.2f}×",
            "If the outer step shared all work": f"{inner / ((inner - 1) * cost + 1):.2f}×",
        }
        for inner in inners
    ]
    note = (
        f"{len(system)} atoms, {ps:g} ps, with inner steps of 2 fs. A step within {cutoff:g} Å "
        f"costs {cost:.2f} of a full one. The far force is {(full - near).std() / full.std():.0%} "
        "of the whole."
    )
    table("", note, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["single", "multiple"])
    parser.add_argument("data", type=Path, nargs="?", default=os.devnull)
    parser.add_argument("--ps", type=float, default=15, help="of each run")
    parser.add_argument(
        "--steps", type=int, nargs="+", help="in fs, or inner steps to an outer one"
    )
    arguments = parser.parse_args()
    case, cold = cases.j14(arguments.data), cases.j14_crystal(4)
    scale = case.system.cell[0, 0] / 10 / (cold.cell[0, 0] / 4)
    cold = replace(cold, positions=scale * cold.positions, cell=scale * cold.cell)
    quick = Thermostat("bussi", TEMPERATURE_K, 20)
    heat = Stage(round(60 * arguments.ps), 2.0, quick, new_velocities_K=2 * TEMPERATURE_K)
    hot = run(cold, case.model, heat).final
    print(case.name)
    if arguments.what == "single":
        single(hot, case.model, arguments.ps, arguments.steps or [1, 2, 3, 4, 5, 6, 8])
    else:
        multiple(hot, case.model, arguments.ps, arguments.steps or [2, 4, 6])


if __name__ == "__main__":
    main()
