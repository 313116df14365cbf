"""Read and write data sets of labelled frames."""

import bz2
import glob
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
from mdflow.core.formats.extxyz import format_frame, read_frames
from mdflow.core.structure_checks import check_cartesian
from mdflow.core.system import System
from mdflow.core.textfile import MAX_FILE_BYTES, write_bytes
from mdflow.training.data.dft_outputs import FORMATS, dft_format, read_dft_output
from mdflow.training.data.frames import LabelledFrame, located_at
from mdflow.training.data.label_keys import labelled

MAX_VALUE = 1e12
PACKERS: dict[str, Any] = {".gz": gzip, ".xz": lzma, ".bz2": bz2}


def matching_files(pattern: str, folder: Path) -> list[Path]:
    """The file of this name, or else those that match it, relative to `folder`."""
    wanted = Path(pattern).expanduser()
    if (folder / wanted).is_file():
        return [folder / wanted]
    matches = sorted(glob.glob(str(wanted), root_dir=folder))  # noqa: PTH207
    return [folder / each for each in matches if (folder / each).is_file()]


def read_dataset(path: Path) -> list[LabelledFrame]:
    """Extended XYZ, or any output of a DFT code that ASE reads; plain or compressed."""
    if path.suffix.lower() not in PACKERS:
        return _read_plain(path)
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, path.stem)
        _unpack(path, plain)
        with located(path):
            return [replace(frame, path=path) for frame in _read_plain(plain)]


def _unpack(path: Path, plain: Path) -> None:
    try:
        with PACKERS[path.suffix.lower()].open(path) as packed, plain.open("wb") as target:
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
            frames = [labelled(frame) for frame in read_frames(path)]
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


def write_dataset(path: Path, frames: Iterable[LabelledFrame]) -> None:
    """Extended XYZ that GPUMD and ASE read, compressed if the name ends in .gz, .xz or .bz2."""
    data = "".join(map(_format, frames)).encode()
    if packer := PACKERS.get(path.suffix.lower()):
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
