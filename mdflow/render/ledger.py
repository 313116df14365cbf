"""The list of files that a report wrote in a results folder, which may hold a user's files too."""

import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mdflow.core.textfile import write_bytes, write_text

LEDGER = ".report.json"
_FORMAT = 1
_NAME = re.compile(r"([\w-]+/)*[\w-]+\.(csv|png|pdf|html)", re.ASCII)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


class ReportFolder:
    """Remembers what was written, so as to remove only that, and to redraw only what changed."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self._known = _read_ledger(out / LEDGER)
        self._current: set[str] = set()

    def claim(self, names: Iterable[str]) -> None:
        """Note the files about to be written, lest an interruption leave them there for ever."""
        for name in names:
            if not _NAME.fullmatch(name):
                raise ValueError(f"{name!r} is not a safe name for a file")
            if name not in self._known and not (self.out / name).exists():
                self._known[name] = {}
        self.save()

    def write(self, name: str, data: bytes, **notes: Any) -> None:
        path = self.out / name
        if self._content(name) != digest(data):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(path, data)
        self._known[name] = {"content": digest(data), **notes}
        self._current.add(name)

    def keep(self, names: list[str], source: str) -> dict[str, Any] | None:
        """Keep files that were made from `source` and are intact, and give the first's notes."""
        for name in names:
            entry = self._known.get(name, {})
            if entry.get("source") != source or entry.get("content", "") != self._content(name):
                return None
        self._current.update(names)
        return self._known[names[0]]

    def holds(self, name: str) -> bool:
        return name in self._known

    def remove_the_rest(self) -> None:
        """Delete what an earlier report wrote, unless someone has changed it since."""
        for name in set(self._known) - self._current:
            path, written = self.out / name, self._known.pop(name).get("content")
            if path.is_file() and written in (None, self._content(name)):
                path.unlink()
                if "/" in name:
                    with suppress(OSError):
                        path.parent.rmdir()
        self.save()

    def _content(self, name: str) -> str | None:
        try:
            return digest((self.out / name).read_bytes())
        except OSError:
            return None

    def save(self) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        write_text(self.out / LEDGER, json.dumps({"format": _FORMAT, "files": self._known}))


def _read_ledger(path: Path) -> dict[str, dict[str, Any]]:
    try:
        stored = json.loads(path.read_bytes())
        files = stored["files"] if stored["format"] == _FORMAT else {}
        return {name: dict(entry) for name, entry in files.items() if _NAME.fullmatch(name)}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}
