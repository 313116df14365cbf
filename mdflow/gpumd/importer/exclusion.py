"""The folders that `mdflow import --exclude` leaves out."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath


class Exclusion:
    """Matches folders against a shell's patterns, and remembers what each one took."""

    def __init__(self, patterns: Sequence[str], roots: Sequence[Path]) -> None:
        self._patterns = list(dict.fromkeys(patterns))
        # Nobody means to exclude the only folder that they gave.
        self._first_part = 1 if len(roots) == 1 else 0
        self._taken: dict[str, list[str]] = defaultdict(list)

    def takes(self, folder: Path, name: str) -> bool:
        """Whether a folder is left out. `name` is its path as the report gives it."""
        found = [pattern for pattern in self._patterns if self._matches(pattern, folder, name)]
        for pattern in found:
            self._taken[pattern].append(name)
        return bool(found)

    def _matches(self, pattern: str, folder: Path, name: str) -> bool:
        wanted, parts = os.path.normpath(pattern), PurePath(name).parts
        if "/" not in wanted:
            texts = list(parts[self._first_part :])
        else:
            ends = range(1, len(parts) + 1)
            texts = ["/".join(parts[start:end]) for end in ends for start in range(end)]
            if not wanted.startswith("*"):  # A leading * would match what lies above the roots.
                texts += [str(folder.absolute()), os.path.relpath(folder)]
        return any(text == wanted or fnmatchcase(text, wanted) for text in texts)

    def notes(self) -> Iterator[str]:
        for pattern in self._patterns:
            if taken := self._taken[pattern]:
                yield f"--exclude {pattern!r} left out {', '.join(taken)}."
            else:
                yield f"--exclude {pattern!r} matches no folder: give a folder's name or path."
