"""Runs one ASE calculator for `labelling`, a JSON line for each request and each reply.

This is a script for the labeller's own Python, which may be old and need not have mdflow.
"""

import importlib
import json
import os
import sys
import traceback
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

from scf_convergence import unconverged_steps  # The script's neighbour.

_OUTPUTS = (("Vasp", "OUTCAR", "vasp-out"), ("Espresso", "espresso.pwo", "espresso-out"))


def create(request: dict) -> Any:
    sys.path.insert(0, request["folder"])
    module, _, name = request["calculator"].rpartition(".")
    calculator = getattr(importlib.import_module(module), name)(**request["arguments"])
    if not hasattr(calculator, "get_forces"):
        raise TypeError(f"it gave a {type(calculator).__name__}, which is not an ASE calculator")
    return calculator


def output_shows_failure(calculator: Any) -> bool:
    """VASP and Quantum ESPRESSO can give forces although their electrons have not settled."""
    kinds = {kind.__name__ for kind in type(calculator).__mro__}
    for kind, name, form in _OUTPUTS:
        if kind in kinds and (output := Path(calculator.directory, name)).exists():
            return bool(unconverged_steps(output.read_bytes(), form))
    return False


def has_converged(calculator: Any) -> bool:
    results = getattr(calculator, "results", {})
    verdicts = (getattr(calculator, "converged", None), results.get("converged"))
    return all(each is None or each for each in verdicts) and not output_shows_failure(calculator)


def label(calculator: Any, request: dict) -> dict:
    from ase import Atoms
    from ase.calculators.calculator import PropertyNotImplementedError

    atoms = Atoms(calculator=calculator, **request)
    try:
        forces = atoms.get_forces().tolist()
    except CalledProcessError:
        if not output_shows_failure(calculator):
            raise
    if not has_converged(calculator):
        raise RuntimeError("it did not converge")
    try:
        # With smearing, the forces are the gradient of the free energy.
        energy = atoms.get_potential_energy(force_consistent=True)
    except PropertyNotImplementedError:
        energy = atoms.get_potential_energy()
    try:
        stress = atoms.get_stress(voigt=False).tolist() if atoms.pbc.all() else None
    except PropertyNotImplementedError:
        stress = None
    return {"energy": float(energy), "forces": forces, "stress": stress}


def serve() -> None:
    # Calculators print, and the programs they start may read: keep both off the channel.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    del sys.path[0]  # This script's neighbours must not shadow the labeller's modules.
    calculator = None
    for line in requests:
        reply = {}
        try:
            if calculator is None:
                calculator = create(json.loads(line))
            else:
                reply = label(calculator, json.loads(line))
        except Exception as error:
            traceback.print_exc()
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve()
