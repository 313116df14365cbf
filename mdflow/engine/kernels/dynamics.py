"""The device arrays and settings of the dynamics, all in float64 or 64-bit fixed point."""

from typing import NamedTuple

from mdflow.engine.kernels.arrays import Array, Atoms, Box

NONE, NOSE_HOOVER, BERENDSEN, BUSSI, LANGEVIN, STOCHASTIC, MTTK = range(7)
CHAIN_LENGTH = 4
FROM_VOIGT = ((0, 5, 4), (5, 1, 3), (4, 3, 2))

TOTAL_SCALE = 2.0**32
# Where each quantity starts among a replica's totals.
DRIVE, POTENTIAL, MOMENTUM, KINETIC, VIRIAL, HEAT, TOTALS = 0, 3, 4, 7, 13, 19, 28
# Where each starts in a row of the log.
LOG_KINETIC, LOG_POTENTIAL, LOG_PRESSURE, LOG_CELL, LOG_HEAT, LOG_COLUMNS = 0, 1, 2, 8, 17, 26
LOG_ROWS = 128


class Settings(NamedTuple):
    """What a stage's replicas share, as plain numbers in Å, fs and eV."""

    steps: int
    time_step: float
    thermostat: int
    coupling: float
    """The time step over the thermostat's time constant."""
    barostat: int
    isotropic: int
    compliances: tuple[float, ...]
    """Strain in one step for each unit of excess pressure, in Voigt order."""
    driven: int
    whole_virial_every: tuple[int, int]
    """The whole virial is found at the multiples of either; 0 has none."""
    heat_every: int
    """Steps between clearings of `Control.heat`."""


class Targets(NamedTuple):
    """What each replica of a stage has to itself, (R, ...)."""

    kT: Array
    """(R, 2): the thermostat's, at the stage's start and end."""
    pressures: Array
    """(R, 6) in eV/Å³."""
    drive: Array
    """(R, 3) in 1/Å."""


class Motion(NamedTuple):
    """Of each atom, (R, N, ...)."""

    velocities: Array
    """Before `Control.drift` and `Control.rescale`, which the next step applies on its way."""
    masses: Array
    """In eV·fs²/Å²."""
    mobilities: Array
    """1/mass, or zero for a fixed atom."""
    earlier_fractional: Array
    """One step ago: the last good frame if this one blows up."""
    earlier_velocities: Array


class BathArrays(NamedTuple):
    """Local Langevin thermostats."""

    kT: Array
    """(R, N): zero for an atom in no bath."""
    given: Array
    """(R, N): the energy that each atom has had from its bath in this stage."""
    coupling: float
    """The time step over their time constant; zero where there are no baths."""


class Control(NamedTuple):
    """Of each replica, (R, ...)."""

    step: Array
    """Steps done in this stage."""
    is_halted: Array
    """Whether the latest step met an alarm, and so was not closed."""
    targets: Targets
    key: Array
    """Of this stage's random stream."""
    freedom: Array
    """Degrees of freedom."""
    mobile_share: Array
    """One over the number of atoms that move."""
    drift_mobility: Array
    """One over the total mass where the drift that Langevin noise causes is removed, else zero."""
    energy_limit: Array
    """No atom of a sound run has this much kinetic energy."""
    mean_drive: Array
    drift: Array
    rescale: Array
    """(R, 3, 3)."""
    chain: Array
    """The Nosé–Hoover thermostats' velocities, in units of one over their time constant."""
    earlier_cell: Array
    """(R, 3, 3): one step ago."""
    pressure: Array
    """(R, 6)."""
    heat: Array
    """(R, 9): Σ W_ab v_b, summed over the steps of the present average."""
    totals: Array
    """(copies, R, TOTALS) int64."""
    gathered: Array
    """(R, TOTALS): the latest totals, summed over their copies."""
    log: Array
    """(R, LOG_ROWS, LOG_COLUMNS): a ring of the latest steps."""


class Dynamics(NamedTuple):
    """What every kernel of a step is given."""

    atoms: Atoms
    box: Box
    motion: Motion
    control: Control
    settings: Settings
