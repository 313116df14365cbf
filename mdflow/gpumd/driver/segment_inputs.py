"""Write one stretch of a stage as GPUMD's inputs, in the keywords that 3.9 and 5.6 share."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdflow.core.formats.extxyz import write_system
from mdflow.core.formats.nep_convert import portable
from mdflow.core.formats.nep_file import write_nep
from mdflow.core.nep import NepModel
from mdflow.core.protocol import Correlation, Stage
from mdflow.core.system import System
from mdflow.core.textfile import write_text
from mdflow.gpumd.driver.limits import MIN_SPECTRUM_LAGS
from mdflow.gpumd.formats.ensembles import BAROSTATS, RIGID_MODULUS_GPA, THERMOSTATS
from mdflow.gpumd.formats.writers import wrapped

_SPECTRUM_FREQUENCIES = 100


def write_inputs(
    folder: Path, system: System, model: NepModel, stage: Stage, lengths: Sequence[int]
) -> None:
    """Write model.xyz, nep.txt and a run.in with one `run` line for each length in steps."""
    own = np.zeros((len(system), 0), int) if system.groups is None else system.groups
    elements = np.unique(system.numbers, return_inverse=True)[1]
    groups = np.column_stack([own, np.zeros(len(system), int), elements])
    # GPUMD calls any shear at all triclinic, and its table of masses is not ours.
    edges = np.diag(np.diag(system.cell))
    cell = edges if np.allclose(system.cell, edges, atol=1e-6) else system.cell
    frame = replace(system, cell=cell, groups=groups, custom_masses=system.masses)
    write_system(folder / "model.xyz", wrapped(frame))
    write_nep(folder / "nep.txt", portable(model, system))
    write_text(folder / "run.in", run_in_text(stage, lengths, own.shape[1]))


def run_in_text(stage: Stage, lengths: Sequence[int], groupings: int) -> str:
    """The run.in of a segment. Grouping method `groupings` is all atoms; the next, elements."""
    # Up to 3.9.4, only a `velocity` line copies model.xyz's velocities to the GPU. Its T is unused.
    lines = ["potential nep.txt", "velocity 300", _line("time_step", stage.time_step_fs)]
    for number, steps in enumerate(lengths, 1):
        lines += ["", _ensemble(stage), *_requests(stage, steps, groupings)]
        lines += [f"dump_restart {steps}"] * (number == len(lengths)) + [f"run {steps}"]
    return "\n".join(lines) + "\n"


def _line(*words: str | float) -> str:
    return " ".join(word if isinstance(word, str) else f"{word:.12g}" for word in words)


def _ensemble(stage: Stage) -> str:
    def in_steps(coupling_fs: float) -> float:
        return max(1.0, coupling_fs / stage.time_step_fs)

    if baths := stage.baths:
        heating = (baths.temperature_K, in_steps(baths.coupling_fs), baths.offset_K)
        return _line("ensemble heat_lan", *heating, baths.source, baths.sink)
    if not (thermostat := stage.thermostat):
        return "ensemble nve"
    end = thermostat.final_temperature_K or thermostat.temperature_K
    holding = (thermostat.temperature_K, end, in_steps(thermostat.coupling_fs))
    if not (barostat := stage.barostat):
        name = next(name for name, method in THERMOSTATS.items() if method == thermostat.method)
        return _line("ensemble", name, *holding)
    # Each of GPUMD's barostats comes with its own thermostat.
    name = next(name for name, method in BAROSTATS.items() if method == barostat.method)
    moduli = (
        min(modulus, RIGID_MODULUS_GPA) if math.isfinite(modulus) else 2 * RIGID_MODULUS_GPA
        for modulus in barostat.moduli_GPa
    )
    pressing = (*barostat.pressures_GPa, *moduli, in_steps(barostat.coupling_fs))
    return _line("ensemble", name, *holding, *pressing)


def spectrum_lags(spectrum: Correlation) -> int:
    return max(spectrum.lags, MIN_SPECTRUM_LAGS)


def _requests(stage: Stage, steps: int, groupings: int) -> Iterator[str]:
    def highest_omega(correlation: Correlation) -> float:
        """An angular frequency in rad/ps, just below the Nyquist limit of the samples."""
        return 3000 / (correlation.sample_every * stage.time_step_fs)

    if stage.fixed_group:
        yield f"fix {stage.fixed_group[1]}"
    if stage.thermo_every:
        yield f"dump_thermo {stage.thermo_every}"
    if stage.driving_force_per_A:
        # GPUMD holds every step of an average in memory, even of one that nobody wants.
        every = stage.heat_every or min(steps, 10_000)
        yield _line("compute_hnemd", every, *stage.driving_force_per_A)
    elif stage.heat_every:
        # Unlike compute_hac, this gives J itself, and so the analysis of a native run.
        yield f"compute {groupings} {stage.heat_every} 1 jp"
    if profile := stage.profile:
        yield f"compute {profile.grouping} {profile.sample_every} {profile.samples} temperature"
    if (spectrum := stage.spectrum) and steps >= spectrum.sample_every * spectrum_lags(spectrum):
        sampling = (spectrum.sample_every, spectrum_lags(spectrum), spectrum.axis)
        group = ("group", *spectrum.group) if spectrum.group else ()
        transform = (_SPECTRUM_FREQUENCIES, highest_omega(spectrum))
        yield _line("compute_shc", *sampling, *transform, *group)
    if (vibrations := stage.vibrations) and steps >= vibrations.sample_every * vibrations.lags:
        resolution = (vibrations.sample_every, vibrations.lags, highest_omega(vibrations))
        yield _line("compute_dos", *resolution, "group", groupings + 1, -1)
