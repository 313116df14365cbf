"""Which forces drove a finished run, from its `potential` lines and their files."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mdflow.core.errors import InputError
from mdflow.core.formats import nep_file
from mdflow.core.textfile import numbered_words, parse_number, read_text
from mdflow.gpumd.formats.commands import read_commands
from mdflow.gpumd.formats.run_in import potential_named


@dataclass(frozen=True)
class PotentialFile:
    name: str
    is_nep: bool
    """By its content, or by its name if the file is gone."""
    sha256: str = ""
    """Empty if the file is gone."""
    cutoff_A: float | None = None
    additions: tuple[str, ...] = ()
    """A dispersion correction, or further potentials that act on the atoms."""


def read_potential(path: Path) -> PotentialFile:
    """The name, hash and cutoff of a potential file of any kind."""
    text = None
    with suppress(InputError, OSError):
        text = read_text(path, nep_file.MAX_BYTES) if path.is_file() else None
    if text is None:
        return PotentialFile(path.name, "nep" in path.name.lower())
    cutoff = None
    for _, words in numbered_words(text[:10_000]):
        if words[0].lower() == "cutoff" and words[1:]:
            with suppress(ValueError):
                cutoff = parse_number(words[1])
    is_nep = "nep" in text[:200].lower()
    return PotentialFile(path.name, is_nep, hashlib.sha256(text.encode()).hexdigest(), cutoff)


def driving_potential(run_in: Path, read: Callable[[Path], PotentialFile]) -> PotentialFile:
    """The first potential, with what was added to it.

    GPUMD only evaluates further NEPs along the way, unless `dump_observer` asks for their average.
    """
    files, corrections = [], []
    modes: set[str] = set()
    for command in read_commands(run_in, None):
        if command.keyword == "potential":
            files.append(read(potential_named(command)))
        elif command.keyword == "dftd3":
            corrections.append(" ".join(["dftd3", *command.words]).lower()[:40])
        elif command.keyword == "dump_observer":
            modes.update(word.lower() for word in command.words[:1])
        elif command.keyword == "active":
            modes.add("observe")
    first = files[0]
    others = [
        each.name
        for each in files
        if (each.sha256 or each.name) != (first.sha256 or first.name)
        if "average" in modes or not (each.is_nep or modes)
    ]
    return replace(first, additions=tuple(dict.fromkeys([*others, *corrections])))
