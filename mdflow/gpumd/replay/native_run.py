"""Run a GPUMD folder on the native engine."""

import fcntl
import os
import secrets
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mdflow.core.errors import InputError, MdflowError, located
from mdflow.core.formats.extxyz import read_frame
from mdflow.core.formats.nep_file import read_nep
from mdflow.core.nep import NepModel
from mdflow.core.progress import Bar, Progress, Say
from mdflow.core.result import BlowUp
from mdflow.core.structure_checks import check_system
from mdflow.core.system import System
from mdflow.gpumd.formats.commands import MAX_TEMPERATURE_K
from mdflow.gpumd.formats.measurements.statics import Elastic, Phonons
from mdflow.gpumd.formats.motions import Minimize
from mdflow.gpumd.formats.output_folder import replicated
from mdflow.gpumd.formats.run_block import RESTART, TABLES, Action
from mdflow.gpumd.formats.run_in import RunIn, read_run_in
from mdflow.gpumd.formats.writers import LAST_FRAME, MEASURED, files_named, set_aside, write_restart
from mdflow.gpumd.replay.elastic import write_elastic
from mdflow.gpumd.replay.observer import Observer
from mdflow.gpumd.replay.output_writer import OutputWriter
from mdflow.gpumd.replay.phonons import write_phonons
from mdflow.gpumd.replay.rearranging import minimized
from mdflow.gpumd.replay.velocity_units import temperature_K, velocity_warning

if TYPE_CHECKING:
    from mdflow.engine import Simulation


class Stopped(MdflowError):
    """A signal ended the run. The exit status is the one that shells give for it."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


def _read_folder(folder: Path) -> tuple[System, NepModel, RunIn, str | None]:
    """The folder's inputs and any warning, with every check that can be made before MD."""
    for name in ("run.in", "model.xyz"):
        if not (folder / name).exists():
            raise InputError(
                "there is no such file",
                "Give a folder that holds run.in and model.xyz",
                path=folder / name,
            )
    frame = read_frame(folder / "model.xyz")
    system = frame.system
    with located(frame.path):
        _check_structure(system, frame.line + 1)
    # GPUMD never sees ASE's momenta, so a `velocity` line is meant to replace them.
    has_vel = "vel" in frame.properties
    if not has_vel and system.velocities is not None and not system.velocities.any():
        system = replace(system, velocities=None)
    script = read_run_in(folder / "run.in", system, velocities_override=has_vel)
    if len(system := replicated(system, script.repeats)) < 2:
        raise InputError(
            "a temperature needs two or more atoms",
            "Repeat the cell with replicate",
            path=frame.path,
        )
    for path in files_named(folder, script.dump_names):
        if path.samefile(script.potential) or path.samefile(frame.path):
            raise InputError("a dump would replace this input", "Dump to another file", path=path)
    model = read_nep(script.potential)
    model.kinds_of(system.numbers, frame.path)
    for run in script.runs:
        run.fluid.check_types(model.elements)
    return system, model, script, velocity_warning(system, script, are_momenta=not has_vel)


def _check_structure(system: System, comment_line: int) -> None:
    if not system.cell.any():
        raise InputError(
            "the cell is missing",
            'Give it as Lattice="ax ay az bx by bz cx cy cz", with pbc="F F F" for a molecule',
            line=comment_line,
        )
    check_system(system)
    if system.volume < 1e-6:
        raise InputError(
            "pressure needs a cell with a volume",
            "Give three lattice vectors, along open directions too",
        )
    if system.velocities is not None and (kelvin := temperature_K(system)) > MAX_TEMPERATURE_K:
        raise InputError(f"the velocities amount to {kelvin:.2g} K", "Give them in Å/fs")


def run_folder(
    folder: Path,
    device: str = "auto",
    threads: int | None = None,
    seed: int | None = None,
    say: Say = print,
    bar: Bar | None = None,
) -> None:
    """Write GPUMD's outputs in the folder, which stays untouched if any input is refused."""
    system, model, script, warning = _read_folder(folder)
    # Numba takes a while to import, and a mistake should be told at once.
    from mdflow.engine import Devices, Simulation

    with _locked(folder), _stop_requests() as stop:
        backend = Devices(device, threads, say).backend_for(model, system.numbers)
        say(backend.description)
        for note in script.notes:
            say(f"Note: {note}.")
        if warning:
            say(f"Warning: {warning}.")
        stream = _choose_seed(script, seed, say)
        say(f"{len(system)} atoms, {script.protocol.steps} steps. A new potential compiles first.")
        observer = Observer(model, backend)

        def carry_out(actions: Sequence[Action], system: System) -> System:
            for action in actions:
                if isinstance(action, Minimize):
                    system = minimized(action, system, model, backend, say)
                elif isinstance(action, Elastic):
                    write_elastic(action, system, observer, folder, say)
                elif isinstance(action, Phonons):
                    write_phonons(action, system, observer, folder, say)
                else:
                    system = action.applied_to(system)
            return system

        simulation = Simulation([system], model, script.protocol, [stream], backend)
        if aside := set_aside(folder, script.dump_names):
            say(f"Moved the outputs of an earlier run to {aside}.")
        progress = Progress(script.protocol.steps, len(system), say, bar=bar)
        _run(simulation, observer, script, folder, stop, progress, carry_out, say)
    written = [
        n for n in (*TABLES, *MEASURED, RESTART, *script.dump_names) if files_named(folder, [n])
    ]
    say(f"Finished, and wrote {', '.join(written) or 'no files'} in {folder}.")


def _choose_seed(script: RunIn, option: int | None, say: Say) -> int:
    """One seed that depends on every seed that the user gave."""
    if option is None and not script.seeds:
        # Copies of one folder are how people make replicas, so they must not repeat each other.
        option = secrets.randbelow(10**9)
        say(f"No seed is given; repeat this run with --seed {option}.")
    seeds = [*script.seeds, *([] if option is None else [option])]
    # SeedSequence pads with zeros, so the count tells [1] from [1, 0].
    return int(np.random.SeedSequence([len(seeds), *seeds]).generate_state(1, np.uint64)[0]) >> 1


@dataclass
class _StopRequest:
    can_wait: bool = False
    """Whether there is a state to save."""
    signal_number: int = 0


def _begin(simulation: "Simulation", say: Say) -> None:
    """GPUMD runs a structure whose atoms start far too close, and people let a bath calm it."""
    try:
        simulation.advance(0)
    except BlowUp:
        simulation.widen_limits()
        say(
            "Warning: atoms start so close together that forces reach hundreds of eV/Å, so the "
            "run will begin very hot. To avoid that, minimize first."
        )


def _run(
    simulation: "Simulation",
    observer: Observer,
    script: RunIn,
    folder: Path,
    stop: _StopRequest,
    progress: Progress,
    carry_out: Callable[[Sequence[Action], System], System],
    say: Say,
) -> None:
    def between_runs(actions: Sequence[Action]) -> None:
        if actions:
            stop.can_wait = False
            (before,) = simulation.systems()
            if (after := carry_out(actions, before)) is not before:
                simulation.rearrange([after])

    last_frame = folder / LAST_FRAME
    for index, run in enumerate(script.runs):
        if not stop.signal_number:
            between_runs(run.before)
        start, done = simulation.steps_done, 0
        writer = OutputWriter(simulation, observer, script.runs, index, folder)
        if index == 0 and not stop.signal_number:
            _begin(simulation, say)
        while done < run.stage.steps and not stop.signal_number:
            try:
                simulation.advance(min(progress.next_steps(), writer.steps_to_pause(done)))
            except BlowUp as blow_up:
                write_restart(last_frame, blow_up.last_good_frame)
                writer.write_rows()
                advice = "If its atoms start too close together, minimize them first. "
                raise MdflowError(
                    f"{folder / 'run.in'}, line {run.line}: {blow_up} "
                    f"{advice * (simulation.steps_done == 0)}"
                    f"The last good frame is in {last_frame}."
                ) from None
            stop.can_wait = True
            done = simulation.steps_done - start
            writer.observe(done)
            progress.update(start + done, f"Run {index + 1} of {len(script.runs)}")
        writer.write_rows(is_complete=done == run.stage.steps)
        if done < run.stage.steps:
            write_restart(last_frame, simulation.systems()[0])
            raise Stopped(
                f"stopped at step {start + done} of {progress.steps}. The outputs so far are "
                f"kept, and the atoms are in {last_frame}.",
                stop.signal_number,
            )
    between_runs(script.after)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep a second `mdflow md` from writing rows among those of this one."""
    if not os.access(folder, os.W_OK):
        raise InputError("cannot write in this folder", "Copy it to one of your own", path=folder)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                "another mdflow md is running in this folder",
                "Wait for it, or copy the inputs to a new folder",
                path=folder,
            ) from None
        except OSError:
            pass  # Some cluster file systems have no locks.
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _stop_requests() -> Iterator[_StopRequest]:
    """Turn Ctrl-C and SIGTERM into a request to stop between steps."""
    stop = _StopRequest()

    def request(number: int, _frame: object) -> None:
        # SLURM may send SIGTERM twice, but a second Ctrl-C means now.
        if not stop.can_wait or stop.signal_number == number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        stop.signal_number = number

    heard = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, request) for number in heard}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
