"""Where the time of a step goes on one CPU thread, and how near each kernel is to the limits."""

import time
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from mdflow.bench.cases import Case
from mdflow.engine.cpu.backend import CpuBackend
from mdflow.engine.cpu.native import Arguments, Call
from mdflow.jit import device, traced
from mdflow.jit.values import INT64, call
from timing import cases, limits, md
from timing.bench import Bench, table
from timing.counting import counting_copy

_LEAST_SHARE = 0.002


class _Lap(NamedTuple):
    latest: np.ndarray
    total: np.ndarray


@traced
def _ticks() -> Any:
    return call("llvm.readcyclecounter", INT64)


@device
def _end_lap(lap: _Lap, worker: int, first: int, count: int) -> None:
    now = _ticks()
    lap.total[0] += now - lap.latest[0]
    lap.latest[0] = now


class _Watching(CpuBackend):
    def __init__(self) -> None:
        super().__init__(threads=1)
        self.totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2, np.int64))
        """For each kernel, by name."""


class _Timing(_Watching):
    """Reads the clock between kernels."""

    def __init__(self) -> None:
        super().__init__()
        self._latest = np.zeros(1, np.int64)

    def lap(self, name: str) -> Call:
        return Call(_end_lap, Arguments(_Lap(self._latest, self.totals[name])))

    def _program(self, calls: list[Call], *sizes: Any) -> Any:
        timed = [each for kernel in calls for each in (kernel, self.lap(kernel.name))]
        return super()._program([self.lap("The host, and handing out work"), *timed], *sizes)


class _Counting(_Watching):
    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[str, int] = {}

    def _program(self, calls: list[Call], *sizes: Any) -> Any:
        for each in calls:
            if each.name not in self._copies:
                totals = self.totals[each.name]
                self._copies[each.name] = counting_copy(each.function, each.arguments.kind, totals)
            each.addresses = (self._copies[each.name], each.addresses[1])
        return super()._program(calls, *sizes)


def _watch(case: Case, backend: _Watching, settling: int, steps: int) -> float:
    simulation = md.settled(case, backend, settling)
    for total in backend.totals.values():
        total.fill(0)
    began = time.perf_counter()
    simulation.advance(steps)
    return time.perf_counter() - began


def report(bench: Bench) -> None:
    """Two runs of the very same steps: one is timed, and the other counts."""
    case = cases.j14(bench.data, bench.quick)
    settling, steps = (8, 8) if bench.quick else (200, 160)
    timing, counting = _Timing(), _Counting()
    seconds = _watch(case, timing, settling, steps)
    _watch(case, counting, settling, steps)
    peak = limits.flops_per_second()
    first, second, memory = map(limits.bytes_per_second, (12, 192, 3072 if bench.quick else 393216))
    ticks = sum(total[0] for total in timing.totals.values())
    spent = {name: seconds * total[0] / ticks for name, total in timing.totals.items()}
    work = dict(counting.totals)
    spent["**The whole step**"], work["**The whole step**"] = seconds, sum(work.values())
    rows = []
    for name, time_s in spent.items():
        if time_s < _LEAST_SHARE * seconds:
            continue
        row = {
            "Kernel": f"`{name}`" if name.isidentifier() else name,
            "ns an atom-step": f"{1e9 * time_s / steps / len(case.system):.0f}",
            "Share": f"{time_s / seconds:.1%}",
        }
        if name in work:
            flops, moved = work[name] / time_s
            row["GFLOP/s"] = f"{flops / 1e9:.1f} ({flops / peak:.0%})"
            row["GB/s loaded and stored"] = f"{moved / 1e9:.0f} ({moved / first:.0%})"
        rows.append(row)
    note = (
        f"{case.name}, {len(case.system)} atoms, {steps} steps on one thread. This core's measured "
        f"limits are {peak / 1e9:.0f} GFLOP/s in float32, and reads at {first / 1e9:.0f} GB/s from "
        f"its first cache, {second / 1e9:.0f} from its second and {memory / 1e9:.0f} from memory. "
        f"Brackets hold shares of the first two. Kernels below {_LEAST_SHARE:.1%} are left out."
    )
    table("Where a step's time goes", note, rows)
