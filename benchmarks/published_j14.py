"""Repeat the published J14 study at 900 K, beside its own numbers.

    python benchmarks/published_j14.py state DATA        about 5 core-minutes
    python benchmarks/published_j14.py kappa DATA OUT    about 80 core-minutes

DATA holds the study's `nep.txt` and `model.xyz`, from github.com/huy310304/GPUMD-UVA.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml

from mdflow.core.formats.extxyz import read_frame
from mdflow.core.formats.nep_file import read_nep
from mdflow.core.protocol import Barostat, Protocol, Stage, Thermostat
from mdflow.core.result import StageResult
from mdflow.engine import Simulation, select_backend
from mdflow.store.record import read_record

TEMPERATURE_K = 900
CELLS_ALONG_A_SIDE = 10


def mean_with_error(samples: np.ndarray, digits: int) -> str:
    means = [block.mean() for block in np.array_split(samples, 6)]
    return f"{np.mean(means):.{digits}f} ± {np.std(means, ddof=1) / np.sqrt(6):.{digits}f}"


def print_state(stage: StageResult, atoms: int) -> None:
    print(f"energy {mean_with_error(stage.potential_eV / atoms, 4)} eV/atom (−4.9034)")
    print(f"pressure {mean_with_error(stage.pressure_GPa[:, :3].mean(axis=1), 3)} GPa (4.306)")


def measure_state(data: Path, threads: int) -> None:
    """Energy and pressure in the published cell, then the cell at zero pressure."""
    system = read_frame(data / "model.xyz").system
    quick, steady = (Thermostat("bussi", TEMPERATURE_K, time) for time in (20, 100))
    barostat = Barostat("stochastic", (0.0,), (150.0,), 200)
    stages = (
        Stage(1000, 2.0, quick, new_velocities_K=2 * TEMPERATURE_K),
        Stage(3000, 1.0, steady, thermo_every=10),
        Stage(1000, 2.0, quick, barostat),
        Stage(1500, 2.0, steady, barostat, thermo_every=10),
    )
    backend = select_backend("auto", threads)
    simulation = Simulation([system], read_nep(data / "nep.txt"), Protocol(stages), [1], backend)
    while not simulation.finished:
        simulation.advance(1000)
    _, fixed, _, relaxed = simulation.results()[0].stages
    print(backend.description)
    print_state(fixed, len(system))
    lattice = relaxed.cell_A[:, 0, 0] / CELLS_ALONG_A_SIDE
    print(f"lattice constant at zero pressure {mean_with_error(lattice, 4)} Å (4.3236)")


def measure_kappa(data: Path, out: Path, threads: int, force_per_A: float, ps: float) -> None:
    """κ along y through the workflow. Run it again to resume."""
    study = {
        "potential": str(data.resolve() / "nep.txt"),
        "materials": {"J14": {"structure": str(data.resolve() / "model.xyz")}},
        "temperatures_K": [TEMPERATURE_K],
        "pressure_GPa": None,
        "arrangements": 1,
        "replicas": 1,
        "time_step_fs": 2,
        "equilibration_ps": 6,
        "production_ps": ps,
        "driving_force_per_A": force_per_A,
    }
    out.mkdir(parents=True, exist_ok=True)
    (out / "study.yaml").write_text(yaml.safe_dump(study))
    command = ["run", str(out / "study.yaml"), "--out", str(out), "--cores", str(threads)]
    subprocess.run([sys.executable, "-m", "mdflow", *command], check=True)
    print((out / "kappa.csv").read_text(encoding="utf-8-sig"), "published: 2.376 ± 0.033 W/m/K")
    record = read_record(next(out.glob("runs/*/*/result.h5")), round(500 * ps))
    print_state(record.production, len(record.start))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["state", "kappa"])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, nargs="?", default=Path("results/published-j14"))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--force", type=float, default=1e-3, help="the driving force, in 1/Å")
    parser.add_argument("--ps", type=float, default=400, help="of production")
    arguments = parser.parse_args()
    if arguments.what == "state":
        measure_state(arguments.data, arguments.threads)
    else:
        measure_kappa(
            arguments.data, arguments.out, arguments.threads, arguments.force, arguments.ps
        )


if __name__ == "__main__":
    main()
