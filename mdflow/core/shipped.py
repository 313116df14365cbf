"""Where the folders that ship with mdflow are, and where it keeps what it can make again."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def shipped_folder(name: str) -> Path:
    """One of `workflows`, `cluster`, `structures` and `potentials`."""
    installed = _PACKAGE / "shipped"
    return (installed if installed.is_dir() else _PACKAGE.parent) / name


def cache_folder() -> Path:
    if chosen := os.environ.get("MDFLOW_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "mdflow"


def shipped_potentials() -> dict[str, Path]:
    """The nep.txt of each potential that ships with mdflow, by name."""
    return {path.parent.name: path for path in shipped_folder("potentials").glob("*/nep.txt")}
