"""Compare an import of github.com/huy310304/GPUMD-UVA with the curves that its authors stored.

mdflow import GPUMD-UVA --out OUT
python benchmarks/imported_project.py GPUMD-UVA OUT    about 15 core-seconds for both
"""

import sys
from pathlib import Path

import numpy as np

import mdflow

PUBLISHED = {
    "Co0.25Ni0.75O": ("CoNiO/Running/500K_1.5e-4/PlotAvg", "CoNiO/Running/ballistic"),
    "Mg0.5Ni0.5O": ("MgNiO/Running/Run_F=0.00014/PlotAvg", "MgNiO/Running/ballistic"),
    "Co0.2Cu0.2Mg0.2Ni0.2Zn0.2O": (
        "J14/Running/Temp_900K/diffusive/Run_F=0.0004/PlotAvg",
        "J14/Running/Temp_900K/ballistic",
    ),
}
LENGTHS_NM = (10, 100)
BAND_THZ = (1, 12)


def published(project: Path, material: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """ν in THz, κ(ν) averaged over the replicas, and G(ν)."""
    diffusive, ballistic = (project / folder for folder in PUBLISHED[material])
    kappas = [np.load(path) for path in diffusive.glob("shc_kw_*_400_file.npy")]
    frequencies = np.load(diffusive / "shc_nu_1_400_file.npy")
    conductance = np.load(next(ballistic.glob("Gc*.npy")))
    kept = slice(len(conductance))
    return frequencies[kept], np.mean(kappas, axis=0)[kept], conductance


def main(project: Path, out: Path) -> None:
    results = mdflow.load_results(out)
    for row, curves in zip(results.kappa, results.curves, strict=True):
        if row["method"] != "hnemd":
            continue
        nu, kappa, conductance = published(project, row["material"])
        band = (BAND_THZ[0] < nu) & (nu < BAND_THZ[1])
        print(f"{row['material']}, as mdflow's over the authors' in {BAND_THZ} THz")
        for name, theirs in (
            ("spectral_kappa", kappa),
            ("spectral_conductance", conductance),
            ("mean_free_path", kappa / conductance),
        ):
            x, y, _ = curves[name].values()
            ratios = np.interp(nu[band], x, y) / theirs[band]
            low, middle, high = np.nanquantile(ratios, [0.05, 0.5, 0.95])
            print(f"  {name}: median {middle:.3f}, 90% within {low:.3f} to {high:.3f}")
        lengths, ours, _ = curves["kappa_of_length"].values()
        sound = (kappa > 0) & (conductance > 0)
        for length in LENGTHS_NM:
            weights = 1 / (1 + kappa[sound] / conductance[sound] / length)
            theirs = (kappa[sound] * weights).sum() * (nu[1] - nu[0])
            here = np.interp(np.log(length), np.log(lengths), ours)
            print(f"  κ({length} nm): {here:.2f} W/m/K, and {theirs:.2f} from their curves")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
