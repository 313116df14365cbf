"""Dataclasses of arrays in HDF5. Arrays are data sets, and the rest is a JSON outline.

A file begins with its seal, a SHA-256 of all that follows, in the block that HDF5 leaves to users.
"""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mdflow.core import evidence, protocol, result, system
from mdflow.core.errors import InputError
from mdflow.core.textfile import write_bytes
from mdflow.store import unsealed
from mdflow.store.files import FORMAT_VERSION, DamagedFile, check_version

_SEAL_BYTES = 512
_HIGHEST_LIKELY_VERSION = 32
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# The only classes that a file can ask for. Their names and fields are part of the format.
_CLASSES = {
    name: value
    for module in (evidence, protocol, result, system)
    for name, value in vars(module).items()
    if isinstance(value, type) and is_dataclass(value)
}
_UNITS_BY_ENDING = {
    "_K": "K",
    "_eV": "eV",
    "_GPa": "GPa",
    "_A": "Å",
    "/positions": "Å",
    "/cell": "Å",
    "/velocities": "Å/fs",
    "/custom_masses": "amu",
    "/heat_current": "eV Å/fs",
    "/spectrum/correlation": "eV Å/fs",
    "/spectrum/direct": "eV Å/fs",
    "/vibrations/correlation": "eV",
    "/autocorrelation": "(eV Å/fs)²",
}


def _seal(content: bytes) -> bytes:
    checksum = hashlib.sha256(memoryview(content)[_SEAL_BYTES:]).hexdigest()
    return f"mdflow sha256 {checksum}\n".encode().ljust(_SEAL_BYTES)


@contextmanager
def writing(path: Path) -> Iterator[h5py.File]:
    # Built in memory, because HDF5 does not fail cleanly on a full disk.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", userblock_size=_SEAL_BYTES) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        yield file
    buffer.seek(0)
    buffer.write(_seal(buffer.getvalue()))
    write_bytes(path, buffer.getvalue())


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    """Raises DamagedFile. Where there is no seal, any error in reading counts as damage."""
    content = path.read_bytes()
    if content.startswith(_seal(content)):
        with _opened(content, path) as file:
            yield file
        return
    try:
        unsealed.check_heaps(content)
        with _opened(content, path) as file:
            if not content.startswith(_SIGNATURE):
                raise ValueError("the seal is broken")
            unsealed.check_contents(file)
            yield file
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise DamagedFile(path) from error


@contextmanager
def _opened(content: bytes, path: Path) -> Iterator[h5py.File]:
    with h5py.File(io.BytesIO(content), "r") as file:
        if not 0 < (version := file.attrs["format_version"]) <= _HIGHEST_LIKELY_VERSION:
            raise DamagedFile(path)
        check_version(version, path)
        yield file


def store(file: h5py.File, name: str, value: Any) -> None:
    file.attrs[name] = json.dumps(_outline(file, f"/{name}", value))


def load(file: h5py.File, name: str) -> Any:
    """The value that was stored under this name."""
    return _fill(file, json.loads(file.attrs[name]))


def _outline(file: h5py.File, path: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        dataset = file.create_dataset(path, data=value, fletcher32=value.ndim > 0)
        for ending, unit in _UNITS_BY_ENDING.items():
            if path.endswith(ending):
                dataset.attrs["unit"] = unit
        return {"array": path}
    if is_dataclass(value):
        named = {field.name: getattr(value, field.name) for field in fields(value)}
        return {type(value).__name__: _outline(file, path, named)["dict"]}
    if isinstance(value, dict):
        return {"dict": {key: _outline(file, f"{path}/{key}", v) for key, v in value.items()}}
    if isinstance(value, list | tuple):
        items = [_outline(file, f"{path}/{index}", item) for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    return value.item() if isinstance(value, np.generic) else value


def _fill(file: h5py.File, outline: Any) -> Any:
    if isinstance(outline, list):
        return [_fill(file, item) for item in outline]
    if not isinstance(outline, dict):
        return outline
    ((kind, content),) = outline.items()
    if kind == "array":
        return np.asarray(file[content][()])
    if kind == "tuple":
        return tuple(_fill(file, content))
    named = {name: _fill(file, item) for name, item in content.items()}
    return named if kind == "dict" else _CLASSES[kind](**named)
