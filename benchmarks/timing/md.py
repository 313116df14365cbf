"""Whole HNEMD steps: by model, by size, and by the number of replicas."""

import time
import tracemalloc

import numpy as np

from mdflow.bench.cases import Case, simulation_of
from mdflow.engine import Backend, Simulation
from timing import cases, peers
from timing.bench import Bench, Timer, ratio, speed, table

_THIN_SKIN_A, _SETTLED_SKIN_A = 0.75, 1.5
_BETWEEN_BUILDS = f"between list builds, with a skin of {_SETTLED_SKIN_A} Å."
_UNITS = "Atom-steps a second, with the range of the rounds."


def md_timer(simulation: Simulation, steps: int) -> Timer:
    atoms = sum(map(len, simulation.systems()))

    def timer() -> float:
        began = time.perf_counter()
        simulation.advance(steps)
        return (time.perf_counter() - began) / (steps * atoms)

    return timer


def _by_threads(times: dict[str, np.ndarray], names: list[str]) -> dict[str, str]:
    first, *others = names
    gains = {f"{name} over one": ratio(times[first], times[name]) for name in others}
    return {name: speed(times[name]) for name in names} | gains


def settled(case: Case, backend: Backend, steps: int) -> Simulation:
    """Heating thickens the skin, which thins only slowly. Let it find its width from below."""
    simulation = simulation_of(case, backend)
    simulation.advance(steps)
    simulation._field.neighbours.skin = _THIN_SKIN_A
    simulation._stepper._relist(0)
    simulation.advance(steps // 2)
    return simulation


def report_models(bench: Bench) -> None:
    rows, backends = [], bench.backends()
    for index, case in enumerate(cases.all_cases(bench.data, bench.quick)):
        atoms, timers = len(case.system), {}
        steps = bench.steps(atoms, 6e5)
        for name, backend in backends.items():
            simulation = settled(case, backend, 8 if bench.quick else 304)
            timers[name] = md_timer(simulation, steps)
        hot = case._replace(system=simulation.systems()[0])
        (folder := bench.scratch / f"calorine-{index}").mkdir()
        rivals = {
            "calorine": peers.calorine_timer(hot, folder),
            "GPUMD": peers.gpumd_timer(hot, 50 if bench.quick else 2000),
        }
        rivals = {name: timer for name, timer in rivals.items() if timer}
        times = bench.race(rivals | timers, rounds=4 if index else 8)
        row = {"Model": case.name, "Atoms": atoms} | _by_threads(times, list(backends))
        first = next(iter(backends))
        for name in rivals:
            row |= {
                name: speed(times[name]),
                f"{first} over {name}": ratio(times[name], times[first]),
            }
        rows.append(row)
    table("Models", f"{_UNITS} List builds are included; calorine does one force call.", rows)


class _BetweenBuilds:
    """Times steps and list builds apart, with one skin throughout.

    A large cell can afford only a few steps, in which one build more or less would decide.
    """

    def __init__(self, case: Case, backend: Backend, steps: int, replicas: int = 1) -> None:
        self._simulation = simulation_of(case, backend, replicas)
        self._atom_steps = steps * replicas * len(case.system)
        self._timer, self._builds_s = md_timer(self._simulation, steps), []
        field = self._simulation._field
        field.neighbours.skin, field.neighbours.change_skin = _SETTLED_SKIN_A, lambda steps: None
        self._rebuild, field.rebuild = field.rebuild, self._timed_rebuild
        self._simulation.advance(8)

    def _timed_rebuild(self) -> bool:
        began = time.perf_counter()
        is_new = self._rebuild()
        self._builds_s.append(time.perf_counter() - began)
        return is_new

    def __call__(self) -> float:
        self._builds_s.clear()
        return self._timer() - sum(self._builds_s) / self._atom_steps

    def seconds_to_build(self) -> float:
        self._simulation._stepper._relist(0)
        return self._builds_s[-1]


def report_sizes(bench: Bench) -> None:
    name, backend = list(bench.backends().items())[-1]
    j14 = cases.j14(bench.data, bench.quick)
    timers, peaks = {}, {}
    for cells in (2, 3) if bench.quick else (4, 10, 20, 40):
        atoms = 8 * cells**3
        tracemalloc.start()
        case = j14._replace(system=cases.j14_crystal(cells))
        timers[atoms] = _BetweenBuilds(case, backend, bench.steps(atoms, 6e5))
        peaks[atoms] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    times = bench.race(timers, rounds=3)
    usual = list(times)[1]
    rows = [
        {
            "Atoms": f"{atoms:,}",
            name: speed(each),
            f"An atom-step's time over that of {usual} atoms": ratio(each, times[usual]),
            "A list build, in steps": (
                f"{timers[atoms].seconds_to_build() / (atoms * each.mean()):.1f}"
            ),
            "Host memory, kB an atom": f"{peaks[atoms] / atoms / 1000:.1f}",
        }
        for atoms, each in times.items()
    ]
    table("Sizes", f"{j14.name}, {_BETWEEN_BUILDS} {_UNITS}", rows)


def report_replicas(bench: Bench) -> None:
    j14, backends, rows = cases.j14(bench.data, bench.quick), bench.backends(), []
    case = j14._replace(system=cases.j14_crystal(2 if bench.quick else 4))
    for replicas in (1, 2) if bench.quick else (1, 4, 16, 64):
        steps = bench.steps(len(case.system) * replicas, 3e5)
        timers = {
            name: _BetweenBuilds(case, backend, steps, replicas)
            for name, backend in backends.items()
        }
        by_threads = _by_threads(bench.race(timers, rounds=4), list(backends))
        rows.append({"Atoms": len(case.system), "Replicas": replicas} | by_threads)
    table("Replicas", f"{j14.name}, {_BETWEEN_BUILDS} {_UNITS}", rows)
