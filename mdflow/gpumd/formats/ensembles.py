"""The `ensemble` line of a `run.in`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mdflow.core.protocol import Barostat, Baths, Stage, Thermostat
from mdflow.gpumd.formats.commands import Command
from mdflow.gpumd.formats.vocabulary import refusal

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
_BATHS: dict[str, Literal["langevin", "nose-hoover", "bussi"]] = {
    "heat_lan": "langevin",
    "heat_nhc": "nose-hoover",
    "heat_bdp": "bussi",
}
_MTTK_USAGE = {
    "nvt_mttk": "temp T_START T_END [tperiod STEPS]",
    "npt_mttk": "temp T_START T_END DIRECTION P_START P_END [tperiod STEPS] [pperiod STEPS]",
    "nph_mttk": "DIRECTION P_START P_END [pperiod STEPS]",
}
_COMPONENTS = ("x", "y", "z", "yz", "xz", "xy")
_DIRECTIONS = ("iso", "aniso", "tri", *_COMPONENTS)
_MTTK_VALUES = {"tperiod": 1, "pperiod": 1, "couple": 1, "temp": 2} | dict.fromkeys(_DIRECTIONS, 2)
_NAMES = ("nve", *THERMOSTATS, *_MTTK_USAGE, *_BATHS)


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
    name = command.word(0, "name of the ensemble").lower()
    if name not in _NAMES:
        raise refusal(command, "ensemble", name, _NAMES)
    return _read(command, name)


def read_any_ensemble(command: Command) -> Ensemble:
    """Any ensemble of GPUMD, as far as an analysis needs to know it."""
    name = command.word(0, "name of the ensemble").lower()
    # These two differ only in the order of the operations in a step.
    name = "nvt_lan" if name == "nvt_bao" else name
    lacks_temperature = name in _MTTK_USAGE and "temp" not in map(str.lower, command.words)
    if name not in _NAMES or lacks_temperature:
        return Ensemble(unknown=name[:40])
    ensemble = _read(command, name)
    if (barostat := ensemble.barostat) and (last := barostat.final_pressures_GPa):
        reached = replace(barostat, pressures_GPa=last, final_pressures_GPa=None)
        return replace(ensemble, barostat=reached)
    return ensemble


def _read(command: Command, name: str) -> Ensemble:
    if name in _MTTK_USAGE:
        return _read_mttk(command, name)
    counts, usage = [1], ""
    if name in THERMOSTATS:
        counts, usage = [4], " T_START T_END T_COUPLING"
    if name in BAROSTATS:
        counts = [7, 11, 17]
        usage += " PRESSURES MODULI P_COUPLING, with 1, 3 or 6 pressures and as many moduli"
    if name in _BATHS:
        counts, usage = [6], " T T_COUPLING DELTA_T SOURCE SINK"
    if len(command.words) not in counts:
        raise command.error(
            f"{name} cannot take {len(command.words) - 1} values", f"Write: ensemble {name}{usage}"
        )
    if name == "nve":
        return Ensemble()
    if name in _BATHS:
        return Ensemble(baths=_read_baths(command, name))
    start, end = command.temperature(1), command.temperature(2)
    coupling = command.number(3, "temperature coupling in steps", 1, 1e30)
    thermostat = Thermostat(THERMOSTATS[name], start, coupling, None if end == start else end)
    return Ensemble(thermostat, _read_barostat(command, name) if name in BAROSTATS else None)


def _read_baths(command: Command, name: str) -> Baths:
    temperature = command.temperature(1)
    coupling = command.number(2, "temperature coupling in steps", 1, 1e30)
    below = math.nextafter(temperature, 0)
    offset = command.number(3, "temperature difference in K", -below, below)
    source, sink = command.integer(4, "source group", 0), command.integer(5, "sink group", 0)
    if source == sink:
        raise command.error("the source and the sink are one group", "Name two groups")
    command.check_group(0, source)
    command.check_group(0, sink)
    return Baths(0, source, sink, temperature, offset, coupling, _BATHS[name])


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


def _read_mttk(command: Command, name: str) -> Ensemble:
    """An ensemble of Martyna, Tuckerman, Tobias and Klein, whose options come in any order."""
    remedy = f"Write: ensemble {name} {_MTTK_USAGE[name]}"
    if name != "nvt_mttk":
        remedy += f", where DIRECTION is {', '.join(_DIRECTIONS)}"
    places = _mttk_options(command, remedy)
    has_pressure = not places.keys().isdisjoint(_DIRECTIONS)
    needs = (name != "nph_mttk", name != "nvt_mttk")
    if command.system and ("temp" in places, has_pressure) != needs:
        raise command.error(f"these are not the options that {name} needs", remedy)

    def period(option: str, default: float) -> float:
        if option not in places:
            return default
        return command.number(places[option], f"{option} in steps", 1, 1e30)

    thermostat = barostat = None
    if "temp" in places:
        start, end = (command.temperature(places["temp"] + n) for n in range(2))
        final = None if end == start else end
        thermostat = Thermostat("nose-hoover", start, period("tperiod", 100), final)
    if has_pressure:
        barostat = _read_piston(command, places, period("pperiod", 1000))
    return Ensemble(thermostat, barostat)


def _mttk_options(command: Command, remedy: str) -> dict[str, int]:
    """Where each option's values start, in the order of the line."""
    places: dict[str, int] = {}
    index = 1
    while index < len(command.words):
        option = command.words[index].lower()
        if option not in _MTTK_VALUES:
            raise command.error(f"there is no option {option[:40]!r}", remedy)
        # A finished run has obeyed the last.
        if places.pop(option, None) and command.system:
            raise command.error(f"{option} is given twice", "Keep one")
        places[option], count = index + 1, _MTTK_VALUES[option]
        values = [word.lower() for word in command.words[index + 1 : index + 1 + count]]
        if len(values) < count or (option != "couple" and _MTTK_VALUES.keys() & values):
            raise command.error(f"{option} needs {('a value', 'two values')[count - 1]}", remedy)
        index += 1 + count
    return places


def _read_piston(command: Command, places: dict[str, int], period: float) -> Barostat:
    targets: dict[str, Sequence[float]] = {}
    directions = [option for option in places if option in _DIRECTIONS]
    for option in directions:
        ramp = [command.number(places[option] + n, "pressure in GPa", -1e6, 1e6) for n in range(2)]
        if option == "tri":
            targets = dict.fromkeys(_COMPONENTS, (0.0, 0.0))
        targets |= dict.fromkeys([option] if option in _COMPONENTS else "xyz", ramp)
    if command.system and ("couple" in places or ("iso" in places and len(directions) > 1)):
        raise command.error(
            "mdflow md couples axes only by iso, with no other direction beside it",
            "Use iso alone, or leave the axes free of one another with aniso",
        )
    components = _COMPONENTS[: 1 if directions == ["iso"] else 6]
    first, last = zip(*(targets.get(each, [0.0, 0.0]) for each in components), strict=True)
    moduli = tuple(RIGID_MODULUS_GPA if each in targets else math.inf for each in components)
    return Barostat("mttk", first, moduli, period, None if last == first else last)
