"""The engine's own team of threads, against Numba's `prange` making the very same calls."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np

from mdflow.engine.cpu.backend import CpuBackend
from mdflow.engine.cpu.native import call_native
from timing import cases, md
from timing.bench import Bench, ratio, speed, table

_THREADS = 2


@numba.njit(parallel=True)
def _run_by_prange(tasks: np.ndarray, calls: np.ndarray, repeats: int) -> None:
    for _ in range(repeats):
        for task in range(len(tasks)):
            first, end, items, chunk, threads = tasks[task]
            chunks = (items + chunk - 1) // chunk
            for worker in numba.prange(threads):
                for index in range(chunks * worker // threads, chunks * (worker + 1) // threads):
                    count = min(chunk, items - index * chunk)
                    for each in range(first, end):
                        call_native(calls[each], np.int64(worker), index * chunk, count)


class _PrangeBackend(CpuBackend):
    def chain(self, launches: Sequence[Any], as_graph: bool = True) -> Callable[[int], None]:
        program = super().chain(launches)

        def run(repeats: int = 1) -> None:
            _run_by_prange(program._plan.tasks, program._plan.calls, repeats)

        run.tasks = program.tasks
        return run


def report(bench: Bench) -> None:
    rows = []
    for cells in (2,) if bench.quick else (3, 5, 10):
        case = cases.shipped_j14(cells)
        steps = bench.steps(len(case.system), 4e5)
        backends = {"The team": CpuBackend(_THREADS), "Numba's": _PrangeBackend(_THREADS)}
        timers = {
            name: md.md_timer(md.settled(case, backend, 8 if bench.quick else 200), steps)
            for name, backend in backends.items()
        }
        team, numbas = bench.race(timers, rounds=6).values()
        speeds = {"The team": speed(team), "Numba's": speed(numbas)}
        rows.append({"Atoms": len(case.system)} | speeds | {"Ratio": ratio(numbas, team)})
    layer = numba.threading_layer()
    note = f"J14, shipped, on {_THREADS} threads, in atom-steps a second. Numba's layer is {layer}."
    table("Threads", note, rows)
