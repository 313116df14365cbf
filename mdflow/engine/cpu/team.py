"""Run a sequence of tasks, over and over, on several threads and with no Python in between.

Each thread starts on its own share of a task, whose data its cache may still hold, and then helps
with the others' shares. The next task begins when every chunk is done, not when every thread has
arrived. So a thread that starts late, or never, holds nobody up.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from mdflow.engine.cpu.native import Arguments, Call, call_native, prepare
from mdflow.jit import device, lanes, traced
from mdflow.jit.values import INT32, Value, builder, call

_LINE = 16
"""Counters this far apart share no cache line."""
_SPINS = 8192
_NAP_MICROSECONDS = 30
_WORTH_WAKING = 48
"""Fewer chunks than this are done before a sleeping thread could join in."""
_CHUNKS_AT_ONCE = 2**14
"""Python gets control back about this often, so that it can handle a signal."""


class Task(NamedTuple):
    calls: tuple[Call, ...]
    """Each is made on a chunk before the thread takes another."""
    items: int
    chunk: int
    threads: int


class _Plan(NamedTuple):
    tasks: Any
    """(tasks, 5): the first call and the end of the calls, then the sizes of a `Task`."""
    calls: Any
    claimed: Any
    """(tasks, threads, line): chunks taken from each share, over all repeats."""
    finished: Any
    """Chunks done, and then whether any failed."""


@traced
def _read(counter: Any) -> Any:
    return Value(builder().load_atomic(counter.at(0).pointer, "acquire", 8))


@traced
def _advance_from(counter: Any, seen: Any) -> Any:
    """Add one, unless another thread has. Returns whether this one did."""
    swap = builder().cmpxchg(counter.at(0).pointer, seen.llvm, (seen + 1).llvm, "monotonic")
    return Value(builder().extract_value(swap, 1))


@traced
def _publish(counter: Any, chunks: Any) -> None:
    builder().fence("release")
    lanes.fetch_and_add(counter.at(0), chunks)


@traced
def _pause() -> None:
    if builder().module.triple.startswith("x86"):
        call("llvm.x86.sse2.pause", ir.VoidType())


@traced
def _nap() -> None:
    call("usleep", INT32, INT32(_NAP_MICROSECONDS))


@device
def _drain(plan: _Plan, task: int, share: int, repeat: int, worker: int) -> int:
    """Work on one share until none of it is left. Returns the chunks that this thread did."""
    items, chunk, threads = plan.tasks[task, 2], plan.tasks[task, 3], plan.tasks[task, 4]
    chunks, counter, done = (items + chunk - 1) // chunk, plan.claimed[task, share], 0
    start, end = chunks * share // threads, chunks * (share + 1) // threads
    while True:
        seen = _read(counter)
        index = start + seen - repeat * (end - start)
        if index >= end:
            return done
        if _advance_from(counter, seen):
            count = chunk if (index + 1) * chunk < items else items - index * chunk
            for each in range(plan.tasks[task, 0], plan.tasks[task, 1]):
                if call_native(plan.calls[each], worker, index * chunk, count):
                    plan.finished[1] = 1
            done += 1


@device
def _work(plan: _Plan, worker: int, first: int, repeats: int) -> None:
    prepare(plan)
    due = 0
    for repeat in range(repeats):
        for task in range(len(plan.tasks)):
            spins = 0
            while _read(plan.finished) < due:
                spins += 1
                if spins < _SPINS:
                    _pause()
                else:
                    _nap()
            items, chunk, threads = plan.tasks[task, 2], plan.tasks[task, 3], plan.tasks[task, 4]
            due += (items + chunk - 1) // chunk
            if worker < threads:
                done = 0
                for turn in range(threads):
                    done += _drain(plan, task, (worker + turn) % threads, repeat, worker)
                _publish(plan.finished, done)


class Program:
    """Call it to run its tasks in order."""

    def __init__(self, tasks: Sequence[Task], helpers: Executor) -> None:
        self.tasks, self._helpers = tasks, helpers
        self._threads = max(task.threads for task in tasks)
        self._chunks = sum(task.items // task.chunk + 1 for task in tasks)
        self._repeats_at_once = max(1, _CHUNKS_AT_ONCE // self._chunks)
        ends = np.cumsum([len(task.calls) for task in tasks])
        rows = [(end - len(t.calls), end, *t[1:]) for t, end in zip(tasks, ends, strict=True)]
        self._plan = _Plan(
            tasks=np.array(rows, np.int64),
            calls=np.array([call.addresses for task in tasks for call in task.calls], np.int64),
            claimed=np.zeros((len(tasks), self._threads, _LINE), np.int64),
            finished=np.zeros(_LINE, np.int64),
        )
        self._work = Call(_work, Arguments(self._plan))

    def __call__(self, repeats: int = 1) -> None:
        for done in range(0, repeats, self._repeats_at_once):
            self._run(min(self._repeats_at_once, repeats - done))

    def _run(self, repeats: int) -> None:
        self._plan.claimed.fill(0)
        self._plan.finished.fill(0)
        helpers = range(1, self._threads) if self._chunks * repeats >= _WORTH_WAKING else ()
        running = [self._helpers.submit(self._help, worker, repeats) for worker in helpers]
        try:
            self._work(0, 0, repeats)
        finally:
            for future in running:
                # A helper that has not begun has nothing left to do, and after a fork never begins.
                if not future.cancel():
                    future.result()
        if self._plan.finished[1]:
            names = sorted({call.name for task in self.tasks for call in task.calls})
            raise IndexError(f"a kernel left its arrays' bounds, among {', '.join(names)}")

    def _help(self, worker: int, repeats: int) -> None:
        """A bound method keeps the arrays alive for as long as the thread runs."""
        self._work(worker, 0, repeats)
