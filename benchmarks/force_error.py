"""Whether the force-error correction recovers a known κ in real MD, at several time steps.

    python benchmarks/force_error.py    about 4 core-minutes

A NEP is too slow for the 1% that this needs. So the crystal is a toy, the φ⁴ model: a simple cubic
lattice of springs, whose atoms move along one axis in anharmonic wells. Its "force error" is a
Langevin thermostat of one fixed strength. The added noise and the extrapolation are mdflow's own.
"""

import argparse
import math

import numba
import numpy as np

from mdflow.core.units import BOLTZMANN, EV_PER_AMU_A2_FS2, W_MK_PER_EV_FS_A_K
from mdflow.methods.hnemd import force_error
from mdflow.render.wording import align
from mdflow.stats.estimate import Estimate, with_interval
from mdflow.stats.fitting import fit_resistivity, reciprocal

SIDE, SPACING_A, MASS_AMU, TEMPERATURE_K = 16, 3.0, 40.0, 300.0
ATOMS, MASS, KT = SIDE**3, MASS_AMU * EV_PER_AMU_A2_FS2, BOLTZMANN * TEMPERATURE_K
SPRING, PINNING = 3.0, 1000.0
"""A bond stretched by d Å pulls with 3 d eV/Å, and a site pulls its atom back with 1000 u³."""
FORCE_ERROR_EV_A = 0.2
BLOCKS, THERMOSTAT_FS = 40, 200.0
f32 = np.float32


@numba.njit(fastmath=True)
def _mean_current(
    state: np.ndarray, dice: np.ndarray, steps: int, step_fs: float, drive: float, friction: float
) -> float:
    """Leapfrog steps of HNEMD; returns ⟨J⟩ in eV Å/fs. `friction` is 1/τ in 1/fs.

    The boundaries are helical: atom i is bonded to i + 1, i + SIDE and i + SIDE².
    """
    plane, v = SIDE**2, state[1]
    # The displacements, between copies of the planes at the other end.
    u = np.concatenate((state[0, -plane:], state[0], state[0, :plane]))
    kept = math.exp(-friction * step_fs)
    # Random integers are uniform over 2³², and so have the variance 2⁶⁴/12.
    spread = f32(math.sqrt(12 * (1 - kept**2) * KT / MASS) / 2**32)
    kick, lean, current = f32(step_fs / MASS), f32(drive * SPACING_A / 2), 0.0
    scale, drift = f32(1), f32(0)
    for _ in range(steps):
        power = momentum = squares = f32(0)
        for i in range(ATOMS):
            own, ahead, behind = u[i + plane], u[i + (plane + 1)], u[i + (plane - 1)]
            beside = u[i + (plane + SIDE)] + u[i + (plane - SIDE)] + u[i + 2 * plane] + u[i]
            force = f32(SPRING) * (ahead + behind + beside - f32(6) * own)
            force -= f32(PINNING) * own * own * own
            virial = f32(SPRING) * (behind - ahead)
            dice[i] = dice[i] * 1664525 + 1013904223
            before = scale * (v[i] - drift) + spread * f32(dice[i])
            v[i] = after = before + kick * (force + lean * virial)
            power += virial * (before + after)
            momentum += after
            squares += after * after
        drift = momentum / f32(ATOMS)
        for i in range(ATOMS):
            u[i + plane] += f32(step_fs) * (v[i] - drift)
        for i in range(plane):
            u[i], u[i + (ATOMS + plane)] = u[i + ATOMS], u[i + plane]
        current += power * SPACING_A / 4
        # A global thermostat takes away the drive's heat, and scatters no phonons.
        excess = MASS * squares / (ATOMS * KT)
        scale = f32(kept * math.sqrt(1 + step_fs / THERMOSTAT_FS * (1 / excess - 1)))
    state[0] = u[plane:-plane]
    return current / steps


def conductivity(
    rng: np.random.Generator, ps: float, step_fs: float, drive: float, friction: float
) -> Estimate:
    """In W/m/K, from blocks that follow one more as equilibration."""
    state = np.array([[0], [math.sqrt(2 * KT / MASS)]]) * rng.normal(size=ATOMS)
    arrays = state.astype(np.float32), rng.integers(-(2**31), 2**31, ATOMS, np.int32)
    steps = round(1000 * ps / BLOCKS / step_fs)
    currents = [_mean_current(*arrays, steps, step_fs, drive, friction) for _ in range(BLOCKS + 1)]
    per_current = W_MK_PER_EV_FS_A_K / (TEMPERATURE_K * ATOMS * SPACING_A**3 * drive)
    kappas = per_current * np.array(currents[1:])
    return with_interval(kappas.mean(), kappas.std(ddof=1) / math.sqrt(BLOCKS), BLOCKS - 1)


def _shown(kappa: Estimate | None) -> str:
    return f"{kappa.mean:.2f} ± {kappa.error:.2f}" if kappa else "not bounded"


def trial(ps: float, step_fs: float, drive: float) -> dict[str, str]:
    rng, error = np.random.default_rng(round(1000 * step_fs)), FORCE_ERROR_EV_A
    own = error**2 * force_error.NOISE_HELD_FS / (2 * MASS * KT)
    couplings = [
        force_error.coupling_for(level * error, MASS_AMU, TEMPERATURE_K, step_fs)
        for level in force_error.NOISE_LEVELS
    ]
    frictions = [0, own, *(own + 1 / each for each in couplings)]
    truth, *kappas = [conductivity(rng, ps, step_fs, drive, float(each)) for each in frictions]
    added = [0, *(force_error.noise_of(each, MASS_AMU, TEMPERATURE_K) for each in couplings)]
    found = force_error.extrapolate(np.hypot(error, added).tolist(), kappas)
    each_step = np.hypot(error, error * np.array([0, *force_error.NOISE_LEVELS])).tolist()
    return {
        "Step (fs)": f"{step_fs:g}",
        "No error": _shown(truth),
        "With the error": _shown(kappas[0]),
        "With added noise": ", ".join(f"{each.mean:.3f}" for each in kappas[1:]),
        "Corrected": _shown(found and found.corrected_W_mK),
        "By a straight line in each step's noise": _shown(
            reciprocal(fit_resistivity(each_step, kappas).intercept)
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ps", type=float, default=8000, help="of each run")
    parser.add_argument("--steps", type=float, nargs="+", default=[1, 2, 3], help="in fs")
    parser.add_argument("--drive", type=float, default=8e-4, help="the driving force in 1/Å")
    arguments = parser.parse_args()
    rows = [trial(arguments.ps, step_fs, arguments.drive) for step_fs in arguments.steps]
    print(f"κ in W/m/K, from {ATOMS} atoms and {arguments.ps:g} ps a run.")
    print(*align([tuple(rows[0]), *(tuple(row.values()) for row in rows)]), sep="\n")


if __name__ == "__main__":
    main()
