"""The native engine: NEP forces and molecular dynamics, on a CPU or a GPU."""

from mdflow.engine.backend import Backend
from mdflow.engine.devices import Devices, select_backend
from mdflow.engine.force_field import Evaluation, ForceField, evaluate
from mdflow.engine.md.simulation import Simulation

__all__ = [
    "Backend",
    "Devices",
    "Evaluation",
    "ForceField",
    "Simulation",
    "evaluate",
    "select_backend",
]
