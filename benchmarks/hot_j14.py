"""Run mixtures hot on the shipped potential, and ask SevenNet about the last frame.

    python benchmarks/hot_j14.py PS FORMULA...

Each run is the gate's: 250 atoms at 1500 K and zero pressure. It takes a core-minute for 100 ps.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from mdflow.core.formats.nep_file import read_nep
from mdflow.core.shipped import shipped_folder
from mdflow.engine import select_backend
from mdflow.study.keys import Material
from mdflow.study.yamlfile import Document
from mdflow.training.data.labellers import Labeller
from mdflow.training.data.labelling import Labelling
from mdflow.training.data.starting_frames import UnitCell, cube
from mdflow.training.exploration import MdConditions, off_site_share, run_md
from mdflow.training.fit.prediction import predict
from mdflow.workflow.training.hot_tasks import MELT_GROWTH
from mdflow.workflow.training.materials import describe_crystal

SEVENNET = Labeller("sevenn.calculator.SevenNetCalculator", {"model": "7net-0"})


def main(duration_ps: float, formulas: list[str], label: Labelling) -> None:
    model = read_nep(shipped_folder("potentials") / "j14" / "nep.txt")
    backend = select_backend("cpu", 1)
    for formula in formulas:
        rng = np.random.default_rng(1)
        crystal = UnitCell.from_sites(
            **describe_crystal(Material(formula=formula), Document(Path()))
        )
        cell = cube(crystal, 200, rng)
        conditions = MdConditions(1500, 0, 2, duration_ps)
        run = run_md(cell, model, conditions, 100, rng, backend, most_growth=MELT_GROWTH)
        last = run.snapshots[-1]
        (own,), right = predict(model, [last], backend), label(last)
        print(
            f"{formula}: {run.survived_ps:g} ps ({run.failure or 'no failure'}), "
            f"{off_site_share(cell, last):.0%} off their sites, "
            f"{last.volume / len(last):.1f} Å³/atom; "
            f"errors {1000 * (own.energy - right.energy) / len(last):+.1f} meV/atom "
            f"and {1000 * np.sqrt(np.mean((own.forces - right.forces) ** 2)):.0f} meV/Å",
            flush=True,
        )


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as name,
        Labelling(SEVENNET, Path(name), Path(name)) as label,
    ):
        main(float(sys.argv[1]), sys.argv[2:], label)
