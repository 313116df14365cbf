"""Labelled frames from the outputs of DFT codes, which ASE reads."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mdflow.core.errors import InputError, as_input_error
from mdflow.core.system import System
from mdflow.core.textfile import MAX_FILE_BYTES, check_file_size
from mdflow.training.data import scf_convergence
from mdflow.training.data.frames import LabelledFrame

FORMATS = "Give extended XYZ, or a finished output that ASE reads, such as OUTCAR or vasprun.xml"


def dft_format(path: Path) -> str | None:
    """ASE's name for the format, by the file's name or first bytes; None for XYZ or unknown."""
    from ase.io.formats import UnknownFileTypeError, filetype, ioformats

    try:
        form = filetype(str(path))
    except UnknownFileTypeError:
        return None
    return form if form in ioformats and form not in ("xyz", "extxyz") else None


def read_dft_output(path: Path, form: str) -> list[LabelledFrame]:
    """Every ionic step that has an energy and forces."""
    import ase.io

    check_file_size(path, path.stat().st_size, MAX_FILE_BYTES, "Split it")
    with as_input_error(f"ASE cannot read it as {form}", FORMATS, path):
        steps = ase.io.read(path, ":", format=form, do_not_split_by_at_sign=True)
    frames = [frame for frame in map(_labelled, steps) if frame]
    if not frames:
        raise InputError("the file holds no step with an energy and forces", FORMATS, path=path)
    is_known = form in scf_convergence.FORMATS
    failed = scf_convergence.unconverged_steps(path.read_bytes(), form) if is_known else set()
    return [replace(frame, converged=index not in failed) for index, frame in enumerate(frames)]


def _labelled(atoms: Any) -> LabelledFrame | None:
    # Straight from the results, since Atoms would zero the forces on fixed atoms.
    results = getattr(atoms.calc, "results", {})
    # With smearing, the forces are the slope of the free energy.
    energy = results.get("free_energy", results.get("energy"))
    if energy is None or results.get("forces") is None or not len(atoms):
        return None
    system = System.from_atoms(atoms)
    stress = results.get("stress") if system.volume else None
    return LabelledFrame.from_stress(system, energy, results["forces"], stress)
