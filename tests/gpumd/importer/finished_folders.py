"""Folders as GPUMD 3.9 leaves them, with made-up numbers whose answers are known."""

from dataclasses import replace

import numpy as np
from models import rock_salt

from mdflow.core.formats.extxyz import write_system

START = "potential ../nep.txt\nvelocity {T}\n"
HOLD = "ensemble nvt_nhc {T} {T} 100\ndump_thermo 1000\nrun 20000\n"
RELAX = "ensemble npt_ber {T} {T} 100 1 200 1000\ndump_thermo 1000\nrun 20000\n"
HNEMD = "ensemble nvt_nhc {T} {T} 100\ncompute_hnemd 1000 0 4e-4 0\nrun 200000\n"
NEMD = "ensemble heat_lan {T} 100 10 1 3\nfix 0\ncompute 0 10 100 temperature\nrun 100000\n"
ATOMS, EDGE_A = 64, 8.4


def structure(seed=0):
    system = rock_salt((2, 2, 2), seed=seed)
    return replace(system, groups=np.rint(system.positions[:, 1:2] / 2.1).astype(int))


def table(rows, number):
    return "".join("".join(number % value for value in row) + "\n" for row in rows)


def thermo(rows=20, kelvin=300.0, edge_A=EDGE_A, vectors=False, seed=0):
    temperatures = kelvin + np.random.default_rng(seed).normal(0, 3, rows)
    cell = (edge_A * np.eye(3)).ravel() if vectors else [edge_A] * 3
    kinetic = 1.5 * ATOMS * 8.617343e-5 * temperatures
    rest = np.tile([-300, 2, 2, 2, 0, 0, 0, *cell], (rows, 1))
    return table(np.column_stack([temperatures, kinetic, rest]), "%20.10e")


def kappa(rows=200, value=3.0, noise=1.0, seed=0):
    """The mean of y in and y out together is exactly `value`."""
    scatter = np.random.default_rng(seed).normal(0, noise, (rows, 5))
    return table(scatter - scatter.mean(axis=0) + [0, 0, value * 0.6, value * 0.4, 0], "%25.15f")


def compute(rows=100, eV_per_row=1.0, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.1, (rows, 6))
    carried = eV_per_row * np.arange(1, rows + 1)
    columns = [0 * carried, *(np.full(rows, kelvin) for kelvin in (310, 300, 290))]
    return table(
        np.column_stack([*columns, -carried, carried]) + noise * [0, 1, 1, 1, 1, 1], "%15.6e"
    )


def write_folder(folder, script=HOLD + HNEMD, kelvin=300, system=None, seed=0, **files):
    """An HNEMD run, unless told otherwise. A file given as None is left out."""
    folder.mkdir(parents=True)
    (folder / "run.in").write_text((START + script).format(T=kelvin))
    if system is not False:
        write_system(folder / "model.xyz", system or structure())
    usual = {"thermo": thermo(kelvin=kelvin, seed=seed)}
    if "compute_hnemd" in script:
        usual["kappa"] = kappa(seed=seed)
    for name, text in (usual | files).items():
        if text is not None:
            (folder / f"{name}.out").write_text(text)
    return folder
