"""Error against MD speed, for potentials of different sizes."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mdflow.core.nep import NepModel
from mdflow.core.protocol import Protocol, Stage
from mdflow.core.result import BlowUp
from mdflow.core.system import System
from mdflow.engine import Backend, Simulation

_TURNS, _STEPS = 5, 20


def md_speeds(models: Sequence[NepModel], system: System, backend: Backend) -> list[float]:
    """Atom-steps a second, or NaN for a potential that blows up.

    The potentials take turns and each keeps its best, so a busy machine treats them alike.
    """
    # Steps so short that the atoms hardly move time the forces even of a poor potential.
    protocol = Protocol((Stage((_TURNS + 1) * _STEPS, 0.01, new_velocities_K=300.0),))
    simulations = [Simulation([system], model, protocol, [0], backend) for model in models]
    seconds = np.full((_TURNS + 1, len(models)), np.nan)
    for turn, index in np.ndindex(seconds.shape):
        if turn == 0 or np.isfinite(seconds[turn - 1, index]):
            started = time.perf_counter()
            try:
                simulations[index].advance(_STEPS)
            except BlowUp:
                continue
            seconds[turn, index] = time.perf_counter() - started
    return (len(system) * _STEPS / seconds[1:].min(axis=0)).tolist()


def describe(keys: Mapping[str, Any]) -> str:
    """The keys and their values on one line, as they would be written in a nep.in."""
    return "; ".join(" ".join(map(str, [key, *np.ravel(value)])) for key, value in keys.items())


def speed_figure(rows: Sequence[Mapping[str, Any]], best: int) -> Figure:
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    labels = {
        "force_rmse_meV_A": "force RMSE (meV/Å)",
        "energy_rmse_meV_atom": "energy RMSE (meV/atom)",
    }
    for axes, (key, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        for index, row in enumerate(rows):
            point = row["atom_steps_per_s"] / 1e6, row[key]
            style = {"marker": "*", "markersize": 12, "color": "#D55E00", "label": "chosen"}
            axes.plot(*point, ls="", **style if index == best else {"marker": "o", "c": "#0072B2"})
            axes.annotate(str(index + 1), point, xytext=(6, 4), textcoords="offset points")
        axes.set(xlabel="MD speed (million atom-steps/s)", ylabel=f"Held-out {label}")
        axes.margins(0.15)
        axes.set(xlim=(0, 1.15 * axes.get_xlim()[1]), ylim=(0, None))
    figure.axes[0].legend()
    return figure
