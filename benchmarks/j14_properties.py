"""J14's structure, moduli and strength on the published potential, through the workflow.

    python benchmarks/j14_properties.py NEP [OUT]    about 12 core-minutes; run it again to resume

NEP is the `nep.txt` of github.com/huy310304/GPUMD-UVA (J. Appl. Phys. 136, 155109).
"""

import argparse
import csv
import subprocess
import sys
from pathlib import Path

import yaml

from mdflow.render.wording import align, with_error

STUDY = {
    "materials": {
        "J14": "(Mg,Co,Ni,Cu,Zn)O",
        # The control for what copper does to the elastic constants.
        "No-Cu": {
            "formula": "(Mg,Co,Ni,Zn)O",
            "supercell": [3, 3, 3],
            "temperatures_K": [300],
            "properties": {"measure": "elastic", "sampling_ps": 21},
        },
    },
    # The smallest cell near 512 atoms that holds five cations in equal parts.
    "supercell": [5, 4, 4],
    "temperatures_K": [300, 600, 900],
    "arrangements": 2,
    "time_step_fs": 3,
    "relaxation_ps": 4.5,
    "method": [],
    "properties": {
        "measure": "all",
        "sampling_ps": 21,
        "strain_rate_per_s": 1.2e10,
        "max_strain": 0.24,
    },
}
SHOWN = {
    "lattice": ("lattice_constant_A",),
    "expansion": ("upper_temperature_K", "linear_expansion_ppm_K"),
    "displacement": ("element", "displacement_A", "distortion_A"),
    "bonds": ("element", "bond_A", "instant_split_A", "lasting_split_A"),
    "mixing_enthalpy": ("mixing_enthalpy_meV_atom",),
    "elastic": (
        *(f"cubic_C{indices}_GPa" for indices in (11, 12, 44)),
        *(f"{name}_modulus_GPa" for name in ("bulk", "shear", "youngs")),
    ),
    "tensile": ("strength_GPa", "strain_at_strength", "initial_modulus_GPa"),
}


def shown(row: dict[str, str], name: str) -> str:
    """A column, with the error that follows it."""
    following = list(row)[list(row).index(name) + 1]
    if row[name] and "_err" in following and row[following]:
        return with_error(float(row[name]), float(row[following]))
    return row[name]


def print_results(out: Path) -> None:
    for file, columns in SHOWN.items():
        text = (out / "properties" / f"{file}.csv").read_text(encoding="utf-8-sig")
        rows, names = (
            list(csv.DictReader(text.splitlines())),
            ("material", "temperature_K", *columns),
        )
        print("", *align([names, *([shown(r, name) for name in names] for r in rows)]), sep="\n")
        for row in {(row["material"], row["temperature_K"]): row for row in rows}.values():
            if row["warnings"]:
                print(f"{row['material']} at {row['temperature_K']} K: {row['warnings']}")
    print("\nThe measured expansion is 10.8 to 14.1 ppm/K.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nep", type=Path)
    parser.add_argument("out", type=Path, nargs="?", default=Path("results/j14-properties"))
    parser.add_argument("--cores", type=int, default=1)
    arguments = parser.parse_args()
    out = arguments.out
    out.mkdir(parents=True, exist_ok=True)
    path = out / "study.yaml"
    path.write_text(yaml.safe_dump(STUDY | {"potential": str(arguments.nep.resolve())}))
    command = ["run", str(path), "--out", str(out), "--cores", str(arguments.cores)]
    subprocess.run([sys.executable, "-m", "mdflow", *command], check=True)
    print_results(out)


if __name__ == "__main__":
    main()
