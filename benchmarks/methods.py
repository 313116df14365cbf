"""Hold the three ways to measure κ against one another, on the shipped J14 potential at 900 K.

It takes about half an hour of one core. Run it again to resume.
"""

import argparse
import math
import subprocess
import sys
from pathlib import Path

import yaml

from mdflow.stats.estimate import Estimate
from mdflow.workflow.results.table import analyse_folder

J14 = "(Mg,Co,Ni,Cu,Zn)O"
STUDY = {
    "potential": "j14",
    "supercell": [3, 5, 3],
    "temperatures_K": [900],
    "arrangements": 2,
    "time_step_fs": 3,
    "relaxation_ps": 12,
    "equilibration_ps": 18,
    "production_ps": 750,
    "driving_force_per_A": 2e-3,
    "materials": {
        "J14": {"formula": J14, "method": ["hnemd", "green-kubo"], "arrangements": 4},
        "J14 bar": {
            "formula": J14,
            "method": "nemd",
            "supercell": [3, 15, 3],
            "production_ps": 150,
        },
    },
}


def show(estimate: Estimate) -> str:
    return f"{estimate.mean:.3f} ± {estimate.error:.3f}"


def apart(first: Estimate, second: Estimate) -> str:
    return f"{abs(first.mean - second.mean) / math.hypot(first.error, second.error):.2f} σ apart"


def describe(out: Path) -> str:
    hnemd, green_kubo, bar = analyse_folder(out).points
    baths, spectral = bar.details.flux_GW_m2, bar.details.spectral_flux_GW_m2
    return "\n".join(
        [
            f"HNEMD {show(hnemd.kappa_W_mK)} and Green–Kubo {show(green_kubo.kappa_W_mK)} W/m/K: "
            f"{apart(hnemd.kappa_W_mK, green_kubo.kappa_W_mK)}",
            f"HNEMD's spectrum over its direct κ: {hnemd.spectrum.sum_rule:.4f}",
            f"NEMD's flux from the baths {show(baths)} and from its spectrum {show(spectral)} "
            f"GW/m²: {apart(baths, spectral)}",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?", default=Path("results/methods"))
    parser.add_argument("--cores", default="1")
    arguments = parser.parse_args()
    study = arguments.out / "study.yaml"
    arguments.out.mkdir(parents=True, exist_ok=True)
    study.write_text(yaml.safe_dump(STUDY, sort_keys=False))
    command = ["run", str(study), "--out", str(arguments.out), "--cores", arguments.cores]
    subprocess.run([sys.executable, "-m", "mdflow", *command], check=True)
    print(describe(arguments.out))


if __name__ == "__main__":
    main()
