"""Keep compiled kernels on disk, safely for many jobs and machines that share one folder.

Numba's own cache misses edits to functions in other files and cannot key closures. Here a file's
name is a digest of all that decides its content, it appears atomically, and it carries a checksum.
"""

import hashlib
import sys
from contextlib import suppress
from pathlib import Path

import llvmlite
import numba
from numba.core.registry import cpu_target

from mdflow.core.shipped import cache_folder
from mdflow.core.textfile import atomic_path
from mdflow.jit.lanes import vector_width


def source_digest(package: Path) -> str:
    """Of every module, at any depth, so that no code which a kernel inlines can be left out."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        digest.update(path.relative_to(package).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()


# Now, while the files still are what was imported.
SOURCE_DIGEST = source_digest(Path(__file__).parents[2])


def _path(name: str) -> Path:
    versions = (sys.version_info[:2], numba.__version__, llvmlite.__version__)
    processor = cpu_target.target_context.codegen().magic_tuple()
    machine = (processor, vector_width(), numba.config.BOUNDSCHECK)
    key = repr((name, SOURCE_DIGEST, versions, machine))
    return cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"


def load(name: str) -> bytes | None:
    """What `save` was given under this name, unless it is missing or damaged."""
    try:
        stored = _path(name).read_bytes()
    except (OSError, RuntimeError):
        return None
    checksum, content = stored[:32], stored[32:]
    return content if hashlib.sha256(content).digest() == checksum else None


def save(name: str, content: bytes) -> None:
    # A full or read-only disk, or no home, costs only the time to compile again.
    with suppress(OSError, RuntimeError):
        path = _path(name)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            temporary.write_bytes(hashlib.sha256(content).digest() + content)
