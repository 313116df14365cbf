"""What the correlations add to an HNEMD step, in CPU time on one thread.

    python benchmarks/spectrum_cost.py NEP MODEL_XYZ [--rounds N]

The runs follow one trajectory and take turns, so that only their measurements differ.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdflow.core.formats.extxyz import read_frame
from mdflow.core.formats.nep_file import read_nep
from mdflow.core.nep import NepModel
from mdflow.core.protocol import Correlation, Protocol, Stage, Thermostat
from mdflow.core.system import System
from mdflow.engine import Simulation, select_backend

STEPS = 80
"""In a round: a whole number of every setting's batches."""
_TURN = 8
"""Steps that one run takes before the next: few, so that the machine's pace is the same for all."""
_HNEMD = Stage(10**9, 2.0, Thermostat("nose-hoover", 900, 200), driving_force_per_A=(0, 1e-3, 0))
_EIGHTH, _ALL = Correlation(5, 100, axis=1, group=(1, 1)), Correlation(5, 250, axis=1)
SETTINGS = {
    "Spectrum and vibrations of an eighth of the atoms, 100 lags of 5 steps": (_EIGHTH, _EIGHTH),
    "Spectrum of a tenth, 250 lags of 2 steps": (Correlation(2, 250, axis=1, group=(0, 1)), None),
    "Spectrum of all, 250 lags of 5 steps": (_ALL, None),
    "Spectrum and vibrations of all, 250 lags of 5 steps": (_ALL, _ALL),
}


def with_full_rings(system: System, model: NepModel, stage: Stage) -> Simulation:
    """The cost does not depend on what the rings hold, so this skips the steps that fill them."""
    simulation = Simulation([system], model, Protocol((stage,)), [0], select_backend("cpu", 1))
    simulation.advance(0)
    snapshot = simulation.snapshot()
    for name, wanted in (("spectrum", stage.spectrum), ("vibrations", stage.vibrations)):
        if wanted:
            snapshot[f"{name}.ring"][...] = 1
            snapshot[f"{name}.begun"][...] = (1 - wanted.lags) * wanted.sample_every
    simulation.restore(snapshot)
    simulation.advance(STEPS)
    return simulation


def extra_shares(system: System, model: NepModel, rounds: int) -> tuple[float, np.ndarray]:
    """Seconds for a plain atom-step, and each setting's extra share of that in each round."""
    rank = system.positions[:, 1].argsort().argsort() / len(system)
    system = replace(system, groups=np.column_stack([rank < 1 / 10, rank < 1 / 8]).astype(int))
    plain = replace(_HNEMD, new_velocities_K=1800, thermo_every=50, heat_every=50)
    stages = [plain, *(replace(plain, spectrum=s, vibrations=v) for s, v in SETTINGS.values())]
    runs = [with_full_rings(system, model, stage) for stage in stages]
    seconds = np.zeros((rounds, len(runs)))
    for each_round, _, index in np.ndindex(rounds, STEPS // _TURN, len(runs)):
        began = time.process_time()
        runs[index].advance(_TURN)
        seconds[each_round, index] += time.process_time() - began
    return seconds[:, 0].mean() / (STEPS * len(system)), seconds[:, 1:] / seconds[:, :1] - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nep", type=Path)
    parser.add_argument("structure", type=Path)
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    system, model = read_frame(arguments.structure).system, read_nep(arguments.nep)
    plain, shares = extra_shares(system, model, arguments.rounds)
    print(f"A plain step of {len(system)} atoms: {1e9 * plain:.0f} ns an atom")
    for name, share in zip(SETTINGS, shares.T, strict=True):
        print(f"{share.mean():+6.1%} ± {share.std(ddof=1) / np.sqrt(len(share)):.1%}  {name}")


if __name__ == "__main__":
    main()
