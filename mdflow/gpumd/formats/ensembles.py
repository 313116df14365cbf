"""The `ensemble` line of a `run.in`."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mdflow.core.protocol import Barostat, Baths, Stage, Thermostat
from mdflow.gpumd.formats.commands import Command

RIGID_MODULUS_GPA = 2000.0
"""GPUMD holds a component of the cell still if its modulus is above this."""

THERMOSTATS: dict[str, Literal["nose-hoover", "berendsen", "bussi", "langevin"]] = {
    "nvt_ber": "berendsen",
    "nvt_nhc": "nose-hoover",
    "nvt_bdp": "bussi",
    "nvt_lan": "langevin",
    "npt_ber": "berendsen",
    "npt_scr": "bussi",
}
BAROSTATS: dict[str, Literal["berendsen", "stochastic"]] = {
    "npt_ber": "berendsen",
    "npt_scr": "stochastic",
}
_NAMES = ("nve", *THERMOSTATS, "heat_lan")
# A finished run under one of these is analysed as one under its counterpart.
_ANALYSED_AS = {"nvt_bao": "nvt_lan", "heat_nhc": "heat_lan", "heat_bdp": "heat_lan"}


@dataclass(frozen=True)
class Ensemble:
    """An `ensemble` line. Its couplings are in steps until `applied_to` turns them into fs."""

    thermostat: Thermostat | None = None
    barostat: Barostat | None = None
    baths: Baths | None = None
    unknown: str = ""
    """The name of an ensemble that mdflow cannot describe."""

    def applied_to(self, stage: Stage) -> Stage:
        parts = {"thermostat": self.thermostat, "barostat": self.barostat, "baths": self.baths}
        timed = {
            name: replace(part, coupling_fs=part.coupling_fs * stage.time_step_fs)
            for name, part in parts.items()
            if part
        }
        return replace(stage, **timed)  # type: ignore[arg-type]


def read_ensemble(command: Command) -> Ensemble:
    """An ensemble that the native engine runs."""
    name = command.words[0].lower() if command.words else ""
    if name not in _NAMES:
        raise command.error(
            f"mdflow md does not have the ensemble {name[:40]!r}",
            f"Use one of {', '.join(_NAMES)}, or run GPUMD itself",
        )
    return _read(command, name)


def read_any_ensemble(command: Command) -> Ensemble:
    """Any ensemble of GPUMD, as far as an analysis needs to know it."""
    name = command.word(0, "name of the ensemble").lower()
    if name in ("nvt_mttk", "npt_mttk"):
        return _read_mttk(command)
    name = _ANALYSED_AS.get(name, name)
    return _read(command, name) if name in _NAMES else Ensemble(unknown=name[:40])


def _read(command: Command, name: str) -> Ensemble:
    counts, usage = [1], ""
    if name in THERMOSTATS:
        counts, usage = [4], " T_START T_END T_COUPLING"
    if name in BAROSTATS:
        counts = [7, 11, 17]
        usage += " PRESSURES MODULI P_COUPLING, with 1, 3 or 6 pressures and as many moduli"
    if name == "heat_lan":
        counts, usage = [6], " T T_COUPLING DELTA_T SOURCE SINK"
    if len(command.words) not in counts:
        raise command.error(
            f"{name} cannot take {len(command.words) - 1} values", f"Write: ensemble {name}{usage}"
        )
    if name == "nve":
        return Ensemble()
    if name == "heat_lan":
        return Ensemble(baths=_read_baths(command))
    start, end = command.temperature(1), command.temperature(2)
    coupling = command.number(3, "temperature coupling in steps", 1, 1e30)
    thermostat = Thermostat(THERMOSTATS[name], start, coupling, None if end == start else end)
    return Ensemble(thermostat, _read_barostat(command, name) if name in BAROSTATS else None)


def _read_baths(command: Command) -> Baths:
    temperature = command.temperature(1)
    coupling = command.number(2, "temperature coupling in steps", 1, 1e30)
    below = math.nextafter(temperature, 0)
    offset = command.number(3, "temperature difference in K", -below, below)
    source, sink = command.integer(4, "source group", 0), command.integer(5, "sink group", 0)
    if source == sink:
        raise command.error("the source and the sink are one group", "Name two groups")
    command.check_group(0, source)
    command.check_group(0, sink)
    return Baths(0, source, sink, temperature, offset, coupling)


def _read_barostat(command: Command, name: str) -> Barostat:
    count = (len(command.words) - 5) // 2
    pressures = [command.number(4 + i, "pressure in GPa", -1e6, 1e6) for i in range(count)]
    moduli = [command.number(4 + count + i, "modulus in GPa", 1e-9, 1e30) for i in range(count)]
    coupling = command.number(-1, "pressure coupling in steps", 1, 1e30)
    if system := command.system:
        if count != 3 and not all(system.periodic):
            raise command.error(
                "model.xyz is not periodic in every direction",
                "Give three pressures and three moduli; open directions are left alone",
            )
        # A little shear is only the rounding of whatever wrote the cell.
        if count != 6 and np.abs(system.cell[~np.eye(3, dtype=bool)]).max() > 1e-9:
            raise command.error(
                "the cell of model.xyz is triclinic", "Give six pressures and moduli"
            )
    moduli = [math.inf if modulus > RIGID_MODULUS_GPA else modulus for modulus in moduli]
    return Barostat(BAROSTATS[name], tuple(pressures), tuple(moduli), coupling)


def _read_mttk(command: Command) -> Ensemble:
    """A Martyna–Tuckerman–Tobias–Klein ensemble's targets, with GPUMD's default couplings."""
    words = [word.lower() for word in command.words]
    if "temp" not in words:
        return Ensemble(unknown=words[0])
    start, end = (command.temperature(words.index("temp") + n) for n in (1, 2))
    thermostat = Thermostat("nose-hoover", start, 100, None if end == start else end)
    targets = {
        axis: command.number(index + 2, "pressure in GPa", -1e6, 1e6)
        for index, word in enumerate(words)
        for axis in "xyz"
        if word in ("iso", "aniso", "tri", axis)
    }
    pressures = tuple(targets.get(axis, 0.0) for axis in "xyz")
    moduli = tuple(RIGID_MODULUS_GPA if axis in targets else math.inf for axis in "xyz")
    barostat = Barostat("stochastic", pressures, moduli, 1000) if targets else None
    return Ensemble(thermostat, barostat)
