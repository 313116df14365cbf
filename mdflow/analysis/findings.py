"""What the analysis finds: small, plain values for the table and the report to show."""

from dataclasses import dataclass, field
from typing import Any

from mdflow.stats.estimate import Curve, Estimate


@dataclass(frozen=True, eq=False)
class RunTrace:
    """One run, against the time in ps since its sampling began."""

    name: str
    running_kappa_W_mK: Curve | None = None
    """The average so far; for Green–Kubo, the integral against the correlation time."""
    temperature_K: Curve | None = None
    pressure_GPa: Curve | None = None
    from_equilibration: bool = False
    """Production logged no temperature or pressure, so these are the stage before's, against the
    sample's number."""


@dataclass(frozen=True, eq=False)
class GreenKubo:
    cutoff_ps: float
    """κ is the Hann-weighted mean of the running integral from half of this time to this time."""
    converged: bool
    """Whether the integral had levelled off by then."""
    correlation: Curve
    """⟨J(0)J(t)⟩/⟨J²⟩ against ps, of the current without its optical oscillation."""


@dataclass(frozen=True, eq=False)
class Nemd:
    conductance_GW_m2K: Estimate
    """G = flux/ΔT. The point's κ is G times the length."""
    length_nm: float
    """Of the channel, between the baths."""
    temperature_difference_K: float
    """Between the baths' set temperatures."""
    flux_GW_m2: Estimate
    """From the baths' energies."""
    spectral_flux_GW_m2: Estimate | None
    profile_K: Curve
    """The temperature of each moving slab against its position in nm."""
    source_nm: float
    sink_nm: float
    """The baths' positions in `profile_K`."""
    source_eV: Curve
    sink_eV: Curve
    """The energy that each bath has given, against ps, averaged over runs."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Curves are against frequency in THz, unless said otherwise."""

    resolution_THz: float
    kappa_W_mK_THz: Curve
    """Its area is `total_W_mK`. For NEMD it is that of the channel's length."""
    cumulative_W_mK: Curve
    total_W_mK: Estimate
    bands: tuple[tuple[float, float, float], ...]
    """From THz, to THz, and W/m/K."""
    sum_rule: float | None
    """The total over the direct κ of the same atoms, where that was measured."""
    quantum_W_mK_THz: Curve
    quantum_total_W_mK: Estimate
    """With each frequency weighted by its quantum heat capacity."""
    conductance_GW_m2K_THz: Curve | None = None
    """G(ω): the ballistic runs' for HNEMD, and the channel's own for NEMD."""
    mean_free_path_nm: Curve | None = None
    kappa_of_length_W_mK: Curve | None = None
    """Against the sample's length in nm."""
    ballistic_drop: float | None = None
    """The share of ΔT that falls along the ballistic runs' channel: 0 if it is truly ballistic."""


@dataclass(frozen=True)
class Linearity:
    """The evidence that the driving force is weak enough."""

    forces_per_A: tuple[float, ...]
    """Ascending, with the point's own among them."""
    kappas_W_mK: tuple[Estimate, ...]
    linear: bool
    detectable_W_mK: float
    """The bias that the test would find four times in five."""


@dataclass(frozen=True)
class ForceErrorCorrection:
    force_errors_eV_A: tuple[float, ...]
    """The potential's own error and the added noise together, ascending."""
    kappas_W_mK: tuple[Estimate, ...]
    corrected_W_mK: Estimate
    """At zero force error. The point's κ is left uncorrected."""
    slope: float
    """Of 1/κ against the force error, in (m K/W)/(eV/Å)."""


@dataclass(frozen=True)
class Procedure:
    """What the runs' own records say, for a methods paragraph."""

    time_step_fs: float
    production_ps: float
    """Of the longest run."""
    dropped_ps: float
    """The transient left out at the start of each run's samples."""
    arrangements: int
    thermostat: str | None
    coupling_fs: float | None
    """Of the thermostat, or of the baths."""
    bath_offset_K: float | None = None
    shortest_ps: float | None = None
    """Of the shortest run."""


@dataclass(frozen=True, eq=False)
class PointResult:
    """One row of kappa.csv, with its evidence. What could not be measured is None."""

    material: str
    formula: str
    potential: str
    supercell: str
    temperature_K: float
    target_pressure_GPa: float | None
    method: str
    direction: str
    driving_force_per_A: float | None
    engine: str
    atoms: int
    runs: int = 0
    missing_runs: int = 0
    folder: str = ""
    potential_sha256: str = ""
    target_error: float | None = None
    provenance: dict[str, Any] = field(default_factory=dict)

    fractions: dict[str, float] = field(default_factory=dict)
    """Each element's share of its kind of site; of all atoms, where the sites are not known."""
    entropy_kB: float | None = None
    """−Σ x ln x, added over the kinds of site: ln 5 for five cations in equal parts."""
    mass_disorder: float | None = None
    """Γ = Σ x (1 − m/m̄)² over each kind of site, weighted by (m̄/mean mass)², for each atom."""

    kappa_W_mK: Estimate | None = None
    predicted_error_W_mK: float | None = None
    """HNEMD's thermal error from σ² = 2κk_B/(V t Fe²)."""
    pressure_GPa: Estimate | None = None
    mean_temperature_K: Estimate | None = None
    lattice_constant_A: float | None = None
    sampled_ps: float = 0.0
    """Over all runs, less the transients."""
    warnings: tuple[str, ...] = ()
    """Each is a sentence with its remedy."""

    procedure: Procedure | None = None
    running_kappa_W_mK: Curve | None = None
    """All runs together, on the same axis as their traces."""
    traces: tuple[RunTrace, ...] = ()
    """Of the first 12 runs at most."""
    green_kubo: GreenKubo | None = None
    nemd: Nemd | None = None
    spectrum: Spectrum | None = None
    vdos_per_THz: dict[str, Curve] = field(default_factory=dict)
    """By element, against THz. Each area is that element's share of the atoms."""
    linearity: Linearity | None = None
    force_error: ForceErrorCorrection | None = None


@dataclass(frozen=True)
class Difference:
    """Between two points that differ in one thing. Points are indices into `Findings.points`."""

    first: int
    second: int
    varies: str
    """material, temperature_K, target_pressure_GPa, direction, method, supercell,
    driving_force_per_A, potential or engine."""
    difference_W_mK: float
    """The second less the first."""
    error_W_mK: float
    resolved: bool
    """At 5% over all the differences of its kind together (Holm)."""
    more_sampling: float | None
    """If not resolved: how many times the sampling would settle a difference of this size."""
    sentence: str


@dataclass(frozen=True, eq=False)
class Trend:
    variable: str
    """temperature_K, pressure_GPa, entropy_kB, mass_disorder, or fraction (of `element`)."""
    points: tuple[int, ...]
    """Indices into `Findings.points`, in ascending order of `x`."""
    x: tuple[float, ...]
    slope: Estimate
    """For temperature, the exponent n of κ ∝ Tⁿ. Otherwise dκ/dx in W/m/K."""
    fit: Curve
    resolved: bool
    more_sampling: float | None
    sentence: str
    element: str = ""


@dataclass(frozen=True, eq=False)
class LengthFit:
    """NEMD over several lengths: 1/κ(L) = (1 + λ/L)/κ∞."""

    points: tuple[int, ...]
    lengths_nm: tuple[float, ...]
    kappa_W_mK: Estimate | None
    """κ∞, or None if the lengths do not bound it."""
    mean_free_path_nm: float | None
    fit: Curve
    """1/κ in m K/W against 1/L in 1/nm, from zero."""
    sentence: str


@dataclass(frozen=True, eq=False)
class Findings:
    points: tuple[PointResult, ...]
    """In the order given, with the warnings that only a comparison can raise."""
    differences: tuple[Difference, ...] = ()
    trends: tuple[Trend, ...] = ()
    length_fits: tuple[LengthFit, ...] = ()


@dataclass(frozen=True)
class MeasuredValue:
    """One row of a user's CSV, to draw beside the results."""

    material: str
    """Empty if the file names none."""
    temperature_K: float
    kappa_W_mK: float
    error_W_mK: float | None = None
    source: str = ""
