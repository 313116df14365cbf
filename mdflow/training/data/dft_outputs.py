"""Labelled frames from the outputs of DFT codes, which ASE reads."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from mdflow.core.errors import InputError, as_input_error
from mdflow.core.system import System
from mdflow.core.textfile import MAX_FILE_BYTES, check_file_size
from mdflow.training.data.frames import LabelledFrame

FORMATS = "Give extended XYZ, or a finished output that ASE reads, such as OUTCAR or vasprun.xml"

_VASP_STEPS = {
    # format: (what ends an ionic step, what marks each of its electronic steps)
    "vasp-out": (b"FREE ENERGIE OF THE ION-ELECTRON SYSTEM", b"- Iteration "),
    "vasp-xml": (b"</calculation>", b"<scstep>"),
}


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
    failed = _unconverged_steps(path, form)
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


def _unconverged_steps(path: Path, form: str) -> set[int]:
    """The indices of the ionic steps whose SCF failed, among the steps that have forces."""
    if form == "espresso-out":
        steps = path.read_bytes().split(b"Forces acting on atoms")
        return {index for index, step in enumerate(steps) if b"convergence NOT achieved" in step}
    if form not in _VASP_STEPS:
        return set()
    # VASP 5 says that EDIFF is reached even when it has only run out of steps.
    text, (end, mark) = path.read_bytes(), _VASP_STEPS[form]
    limit = re.search(rb'NELM(?:">|\s*=)\s*(\d+)', text)
    counts = [step.count(mark) for step in text.split(end)]
    return {index for index, count in enumerate(counts) if limit and count >= int(limit[1])}
