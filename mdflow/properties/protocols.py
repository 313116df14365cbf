"""The MD of each experiment, which starts from a cell that has been relaxed at its temperature."""

import math
from dataclasses import replace

import numpy as np

from mdflow.core.protocol import Barostat, Protocol, Stage, Thermostat
from mdflow.store.points import THERMOSTAT_STEPS

THERMO_STEPS = 5
SETTLING_SHARE = 0.2
"""Each sampled stage follows an unsampled one that is this much as long."""
VOIGT = ((0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1))

SAMPLED_STRAINS = 12
"""Each Voigt component, with both signs."""
_BAROSTAT_STEPS = 200
# Typical of oxides. They set how fast the cell relaxes, and not where it ends.
MODULI_GPA = (200.0, 200.0, 200.0, 100.0, 100.0, 100.0)
_MOST_SAMPLES, _LEAST_SAMPLES = 4000, 10
_FRAMES = 100
_STORED_POSITIONS = 10_000_000


def _steps(picoseconds: float, time_step_fs: float) -> tuple[int, int]:
    """The steps of a sampled stage, and those between its samples."""
    steps = picoseconds * 1000 / time_step_fs
    every = THERMO_STEPS * max(1, math.ceil(steps / (THERMO_STEPS * _MOST_SAMPLES)))
    return every * max(_LEAST_SAMPLES, round(steps / every)), every


def samples_per_frame(samples: int, atoms: int) -> int:
    """Frames fall on thermodynamic samples, which hold their cells."""
    return max(1, samples // int(np.clip(_STORED_POSITIONS // atoms, _LEAST_SAMPLES, _FRAMES)))


def _frames_every(stage: Stage, atoms: int) -> int:
    return stage.thermo_every * samples_per_frame(stage.steps // stage.thermo_every, atoms)


def _sampled(picoseconds: float, temperature_K: float, time_step_fs: float) -> Stage:
    steps, every = _steps(picoseconds, time_step_fs)
    # Langevin noise reaches every mode, even of a cold and nearly harmonic crystal.
    thermostat = Thermostat("langevin", temperature_K, THERMOSTAT_STEPS * time_step_fs)
    return Stage(steps, time_step_fs, thermostat, thermo_every=every)


def _settling(sampled: Stage) -> Stage:
    steps = round(sampled.steps * SETTLING_SHARE)
    return replace(sampled, steps=steps, thermo_every=0, frames_every=0)


def _barostat(pressure_GPa: float, moduli_GPa: tuple[float, ...], time_step_fs: float) -> Barostat:
    """Berendsen's gets the mean right, and adds no noise of its own to it."""
    pressures = ((pressure_GPa,) * 3 + (0.0,) * 3)[: len(moduli_GPa)]
    return Barostat("berendsen", pressures, moduli_GPa, _BAROSTAT_STEPS * time_step_fs)


def structure_protocol(
    sampling_ps: float,
    temperature_K: float,
    pressure_GPa: float | None,
    time_step_fs: float,
    freedoms: int,
    atoms: int,
) -> Protocol:
    """NPT with frames, or NVT if there is no pressure."""
    stage = _sampled(sampling_ps, temperature_K, time_step_fs)
    stage = replace(stage, frames_every=_frames_every(stage, atoms))
    if pressure_GPa is not None:
        barostat = _barostat(pressure_GPa, MODULI_GPA[:freedoms], time_step_fs)
        stage = replace(stage, barostat=barostat)
    return Protocol((replace(_settling(stage), new_velocities_K=temperature_K), stage))


def strain_tensor(component: int, strain: float) -> np.ndarray:
    """One Voigt strain, of which a shear is the engineering one: twice the tensor's entry."""
    tensor = np.zeros((3, 3))
    a, b = VOIGT[component]
    tensor[a, b] = tensor[b, a] = strain if a == b else strain / 2
    return tensor


def _between(component: int, old: float, new: float) -> tuple[float, ...]:
    """What takes the cell from one strain to another. They commute, so it is symmetric."""
    before, after = (np.eye(3) + strain_tensor(component, strain) for strain in (old, new))
    change = np.linalg.solve(before, after) - np.eye(3)
    return tuple(float(change[pair]) for pair in VOIGT)


def elastic_protocol(
    sampling_ps: float, strain: float, temperature_K: float, time_step_fs: float
) -> Protocol:
    """NVT at +strain and then −strain in each Voigt component: twelve sampled stages."""
    sampled = _sampled(sampling_ps / SAMPLED_STRAINS, temperature_K, time_step_fs)
    settling = _settling(sampled)
    stages = [replace(settling, new_velocities_K=temperature_K)]
    for component in range(6):
        for old, new in ((0, strain), (strain, -strain)):
            stages += [replace(settling, strain=_between(component, old, new)), sampled]
        stages.append(replace(settling, steps=1, strain=_between(component, -strain, 0)))
    return Protocol(tuple(stages[:-1]))


def tensile_protocol(
    axis: int,
    strain_rate_per_s: float,
    max_strain: float,
    temperature_K: float,
    pressure_GPa: float | None,
    time_step_fs: float,
    atoms: int,
) -> Protocol:
    """Stretch one axis at a constant rate. The others keep their pressure, or else their length."""
    stage = _sampled(max_strain / strain_rate_per_s * 1e12, temperature_K, time_step_fs)
    if pressure_GPa is not None:
        moduli = tuple(math.inf if k == axis else MODULI_GPA[k] for k in range(3))
        # Quicker than usual, so that the sides keep up with the stretch.
        barostat = _barostat(pressure_GPa, moduli, time_step_fs)
        stage = replace(stage, barostat=replace(barostat, coupling_fs=barostat.coupling_fs / 4))
    settling = replace(stage, steps=min(stage.steps, 1000) // 2, thermo_every=0)
    x, y, z = (max_strain / (stage.steps * time_step_fs) * (k == axis) for k in range(3))
    stage = replace(stage, stretch_per_fs=(x, y, z), frames_every=_frames_every(stage, atoms))
    return Protocol((replace(settling, new_velocities_K=temperature_K), stage))
