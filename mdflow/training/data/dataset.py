"""Read and write data sets of labelled frames."""

import bz2
import gzip
import lzma
import tempfile
import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.core.errors import InputError, located
from mdflow.core.formats.extxyz import Frame, format_frame, read_frames
from mdflow.core.structure_checks import check_cartesian
from mdflow.core.system import System
from mdflow.core.textfile import MAX_FILE_BYTES, write_bytes
from mdflow.training.data.dft_outputs import FORMATS, dft_format, read_dft_output
from mdflow.training.data.frames import LabelledFrame, as_matrix, located_at

MAX_VALUE = 1e12
_PACKERS: dict[str, Any] = {".gz": gzip, ".xz": lzma, ".bz2": bz2}
_AGREEMENT_EV_ATOM = 1e-3
_AGREEMENT_SHARE = 0.01


def read_dataset(path: Path) -> list[LabelledFrame]:
    """Extended XYZ, or any output of a DFT code that ASE reads; plain or compressed."""
    if path.suffix.lower() not in _PACKERS:
        return _read_plain(path)
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, path.stem)
        _unpack(path, plain)
        with located(path):
            return [replace(frame, path=path) for frame in _read_plain(plain)]


def _unpack(path: Path, plain: Path) -> None:
    try:
        with _PACKERS[path.suffix.lower()].open(path) as packed, plain.open("wb") as target:
            while target.tell() <= MAX_FILE_BYTES and (piece := packed.read(2**20)):
                target.write(piece)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"cannot unpack the file ({reason})", "Check the path, or copy it again", path=path
        ) from None
    if plain.stat().st_size > MAX_FILE_BYTES:
        raise InputError(
            f"unpacked, the file is over the limit of {MAX_FILE_BYTES / 1024**2:g} MiB",
            "Split it",
            path=path,
        )


def _read_plain(path: Path) -> list[LabelledFrame]:
    is_other = path.suffix.lower() not in (".xyz", ".extxyz") and path.is_file()
    if is_other and (form := dft_format(path)):
        frames = read_dft_output(path, form)
    else:
        try:
            frames = [_labelled(frame) for frame in read_frames(path)]
        except InputError as error:
            if is_other and error.line in (None, 1):
                raise InputError("the file's format is not known", FORMATS, path=path) from None
            raise
    frames = [replace(frame, path=path, number=n) for n, frame in enumerate(frames, start=1)]
    for frame in frames:
        labels = (frame.energy, frame.forces, 0 if frame.virial is None else frame.virial)
        geometry = (frame.system.positions, frame.system.cell)
        with located_at(frame):
            if not all((np.abs(values) < MAX_VALUE).all() for values in (*labels, *geometry)):
                raise InputError(f"a value is not a number below {MAX_VALUE:g}", "Remove the frame")
            check_cartesian(frame.system)
    return frames


def _error(frame: Frame, problem: str, remedy: str) -> InputError:
    return InputError(problem, remedy, path=frame.path, line=frame.line + 1)


def _labelled(frame: Frame) -> LabelledFrame:
    energy = frame.numbers("energy", 1)
    if energy is None:
        raise _error(frame, "the frame has no energy", "Add energy=..., in eV, to this line")
    columns = [frame.columns[name] for name in ("force", "forces") if name in frame.columns]
    if not columns or any(c.shape[1:] != (3,) or c.dtype.kind not in "fi" for c in columns):
        raise _error(frame, "the frame has no forces", "Add the column forces:R:3, in eV/Å")
    if not np.allclose(columns[0], columns[-1], atol=1e-5):
        raise _error(frame, "the columns force and forces disagree", "Keep one")
    converged = frame.info.get("converged", "T").lower()
    if converged not in ("t", "true", "1", "f", "false", "0"):
        raise _error(frame, "converged must be T or F", "Correct it")
    weight, energy_weight = (_weight(frame, key) for key in ("weight", "energy_weight"))
    if not weight:
        raise _error(frame, "weight must be above 0", "Remove the frame to leave it out")
    return LabelledFrame(
        frame.system,
        float(energy[0]),
        columns[0].astype(float),
        _virial(frame),
        weight,
        energy_weight,
        converged[0] in "t1",
        line=frame.line,
    )


def _weight(frame: Frame, key: str) -> float:
    given = frame.numbers(key, 1)
    if given is not None and not 0 <= given[0] <= 100:
        raise _error(frame, f"{key} must be from 0 to 100", "Correct it")
    return 1.0 if given is None else float(given[0])


def _virial(frame: Frame) -> np.ndarray | None:
    virial, stress = frame.numbers("virial", 9), frame.numbers("stress", 6, 9)
    volume, atoms = frame.system.volume, len(frame.system)
    if stress is None or (virial is not None and not volume):
        return None if virial is None else virial.reshape(3, 3)
    if not volume:
        raise _error(frame, "the frame has a stress but no volume", "Give a Lattice, or a virial")
    implied = -as_matrix(stress) * volume
    if virial is None:
        return implied
    virial = virial.reshape(3, 3)
    allowed = _AGREEMENT_EV_ATOM * atoms + _AGREEMENT_SHARE * abs(virial).max()
    if (gap := abs(implied - virial)).max() > allowed:
        at = gap.argmax()
        hint = ", which looks like a wrong sign" if abs(implied + virial).max() <= allowed else ""
        raise _error(
            frame,
            f"virial and stress disagree: the virial has {virial.flat[at]:.6g} eV where "
            f"−stress × volume is {implied.flat[at] + 0:.6g} eV{hint}",
            "Keep the right one: virial in eV, or stress in eV/Å³ and positive under tension",
        )
    return virial


def write_dataset(path: Path, frames: Iterable[LabelledFrame]) -> None:
    """Extended XYZ that GPUMD and ASE read, compressed if the name ends in .gz, .xz or .bz2."""
    data = "".join(map(_format, frames)).encode()
    if packer := _PACKERS.get(path.suffix.lower()):
        data = gzip.compress(data, mtime=0) if packer is gzip else packer.compress(data)
    write_bytes(path, data)


def _format(frame: LabelledFrame) -> str:
    info: dict[str, Any] = {"energy": frame.energy}
    if frame.virial is not None:
        info["virial"] = frame.virial
    unusual = ("weight", "energy_weight", "converged")
    info |= {key: getattr(frame, key) for key in unusual if getattr(frame, key) != 1}
    system = frame.system
    bare = System(system.numbers, system.positions, system.cell, system.periodic)
    return format_frame(bare, {"forces": frame.forces}, info)
