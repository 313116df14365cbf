"""What every part shares: the settings of a run, taking turns, and tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdflow.bench.timing import short
from mdflow.core.cores import allowed_threads
from mdflow.engine import Backend, select_backend

Timer = Callable[[], float]
"""Does one round of work and returns its seconds for each atom-step."""


class Bench(NamedTuple):
    data: Path
    scratch: Path
    quick: bool

    def backends(self) -> dict[str, Backend]:
        """One thread, two, and all that there are."""
        counts = sorted({1, min(2, allowed_threads()), allowed_threads()})
        return {f"{n} thread{'s' * (n > 1)}": select_backend("cpu", n) for n in counts}

    def steps(self, atoms: int, atom_steps: float) -> int:
        """Enough for about this many atom-steps, in the eights that the engine chains."""
        return 8 if self.quick else 8 * max(1, round(atom_steps / atoms / 8))

    def race(self, timers: Mapping[str, Timer], rounds: int) -> dict[str, np.ndarray]:
        """The rivals take turns, so that a change in the machine's pace falls on them all."""
        rounds = 2 if self.quick else rounds
        times = np.array([[timer() for timer in timers.values()] for _ in range(rounds)])
        return dict(zip(timers, times.T, strict=True))


def speed(times: np.ndarray) -> str:
    """From the mean time, so that every neighbour-list build counts; and the rounds' range."""
    return f"{short(1 / times.mean())} ({short(1 / times.max())} to {short(1 / times.min())})"


def ratio(slow: np.ndarray, fast: np.ndarray) -> str:
    mean, each = slow.mean() / fast.mean(), slow / fast
    digits = 0 if mean > 10 else 2
    return f"{mean:.{digits}f}× ({each.min():.{digits}f} to {each.max():.{digits}f})"


def table(title: str, note: str, rows: Sequence[Mapping[str, object]]) -> None:
    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join(map(str, cells)) + " |"

    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    body = [line(row.get(heading, "") for heading in headings) for row in rows]
    opening = [f"\n### {title}"] if title else []
    rule = "|---" * len(headings) + "|"
    print(
        *opening, f"\n{note}\n" if note else "", line(headings), rule, *body, sep="\n", flush=True
    )
