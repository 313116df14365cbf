"""The potentials and crystals that are timed, and the HNEMD run that they are given."""

from pathlib import Path
from typing import NamedTuple

from mdflow.core.catalogue.named import find_potential
from mdflow.core.formats.nep_file import read_nep
from mdflow.core.nep import NepModel
from mdflow.core.protocol import Protocol, Stage, Thermostat
from mdflow.core.system import System
from mdflow.engine import Backend, Simulation, select_backend
from mdflow.engine.stock_crystals import stock_crystal

SAMPLE_STEPS = 50
_J14_ELEMENTS = ("Mg", "Co", "Ni", "Cu", "Zn", "O")
_MOST_ELEMENTS = 16


class Case(NamedTuple):
    name: str
    model: NepModel
    system: System
    temperature_K: float
    time_step_fs: float = 2.0


def read_potential(name: str) -> NepModel:
    """As a study's key has it: a file, or else the name of a shipped potential."""
    path = Path.home() / name[2:] if name.startswith("~/") else Path(name)
    return read_nep(find_potential(name, path))


def stock_case(name: str, model: NepModel, cells: int) -> Case:
    """8 × cells³ atoms: J14 at 900 K if the potential covers it, else its own elements at 300 K."""
    has_j14 = set(_J14_ELEMENTS) <= set(model.elements)
    elements = _J14_ELEMENTS if has_j14 else model.elements[:_MOST_ELEMENTS]
    crystal = stock_crystal(model, elements, cells, select_backend("cpu", 1))
    return Case(name, model, crystal, 900 if has_j14 else 300)


def hnemd(case: Case, steps: int = 10**9) -> Stage:
    """From a cold crystal, half of whose first kinetic energy becomes potential."""
    return Stage(
        steps,
        time_step_fs=case.time_step_fs,
        thermostat=Thermostat("nose-hoover", case.temperature_K, 200),
        new_velocities_K=2 * case.temperature_K,
        driving_force_per_A=(0, 1e-3, 0),
        thermo_every=SAMPLE_STEPS,
        heat_every=SAMPLE_STEPS,
    )


def simulation_of(
    case: Case, backend: Backend, replicas: int = 1, family: str | None = None
) -> Simulation:
    systems, protocol = [case.system] * replicas, Protocol((hnemd(case),))
    return Simulation(systems, case.model, protocol, range(replicas), backend, family)
