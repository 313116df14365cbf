"""Everything that one state point's runs say."""

from dataclasses import replace

from mdflow.analysis import (
    checks,
    composition,
    conditions,
    force_error,
    hnemd,
    linearity,
    methods,
    nemd,
    spectra,
)
from mdflow.analysis.case import Case
from mdflow.analysis.findings import PointResult, Procedure, RunTrace
from mdflow.analysis.runs import AXES, Conduction, length_ps
from mdflow.core.evidence import Evidence, Measurement

TRACED_RUNS = 12


def analyse_point(evidence: Evidence) -> PointResult:
    result = _named(evidence)
    if not evidence.runs:
        return result
    runs = methods.sampled_runs(evidence) or evidence.runs
    seen = conditions.observe(runs, settling=not methods.measures_kappa(evidence))
    found, cells = methods.conduction(evidence), evidence.unit_cells
    durations = found.durations_ps if found else [length_ps(run) for run in runs]
    result = replace(
        result,
        pressure_GPa=seen.pressure_GPa,
        mean_temperature_K=seen.temperature_K,
        lattice_constant_A=(seen.volume_A3 / cells) ** (1 / 3) if cells else None,
        sampled_ps=round(sum(durations) / (1 if methods.measures_kappa(evidence) else 2), 9),
        procedure=_procedure(runs, found),
        traces=tuple(_trace(run, found, index) for index, run in enumerate(runs[:TRACED_RUNS])),
        vdos_per_THz=spectra.vibrational_densities(runs),
    )
    density = None
    if found:
        result = replace(
            result,
            kappa_W_mK=found.kappa,
            predicted_error_W_mK=found.predicted_error,
            running_kappa_W_mK=found.running,
            green_kubo=found.green_kubo,
            nemd=found.nemd,
        )
        if evidence.method == "hnemd":
            result = _with_other_hnemd_runs(result, evidence, runs, found)
        result, density = _with_spectrum(result, evidence, runs, found)
    case = Case(evidence, runs, result, seen, found, density)
    return replace(result, warnings=(*result.warnings, *checks.run_checks(case)))


def _named(evidence: Evidence) -> PointResult:
    sites = [site for site in evidence.sublattices if any(site.values())]
    return PointResult(
        evidence.material,
        evidence.formula,
        evidence.potential,
        evidence.supercell,
        evidence.temperature_K,
        evidence.target_pressure_GPa,
        evidence.method,
        evidence.direction,
        evidence.driving_force_per_A,
        evidence.engine,
        atoms=sum(evidence.counts.values())
        or max((len(r.start) for r in evidence.runs), default=0),
        runs=len(evidence.runs),
        missing_runs=evidence.missing_runs,
        folder=evidence.folder,
        potential_sha256=evidence.potential_sha256,
        target_error=evidence.target_error,
        provenance=evidence.provenance,
        fractions=composition.fractions(sites or [evidence.counts]),
        entropy_kB=composition.entropy_kB(sites) if sites else None,
        mass_disorder=composition.mass_disorder(sites) if sites else None,
        warnings=tuple(evidence.warnings),
    )


def _procedure(runs: list[Measurement], found: Conduction | None) -> Procedure:
    stage, dropped_ps = runs[0].stage, found.dropped_ps if found else 0.0
    lengths_ps = [round(length_ps(run), 9) for run in runs]
    coupled = stage.baths or stage.thermostat
    return Procedure(
        stage.time_step_fs,
        max(lengths_ps),
        round(dropped_ps, 9),
        len({run.arrangement for run in runs}),
        "langevin" if stage.baths else stage.thermostat.method if stage.thermostat else None,
        coupled.coupling_fs if coupled else None,
        stage.baths.offset_K if stage.baths else None,
        min(lengths_ps),
    )


def _trace(run: Measurement, found: Conduction | None, index: int) -> RunTrace:
    temperature, earlier = conditions.trace(run, conditions.temperature)
    pressure, _ = conditions.trace(run, conditions.pressure)
    running = found.each_running[index] if found else None
    return RunTrace(run.name, running, temperature, pressure, earlier)


def _with_other_hnemd_runs(
    result: PointResult, evidence: Evidence, runs: list[Measurement], found: Conduction
) -> PointResult:
    trial = linearity.Trial(hnemd.force_of(runs[0]), runs, found.kappa)
    kappa, ladder = linearity.assess(trial, linearity.trials(evidence.other_forces))
    corrected = None
    if evidence.noisy and evidence.force_error_eV_A is not None:
        corrected = force_error.correct(found.kappa, evidence.noisy, evidence.force_error_eV_A)
    return replace(result, kappa_W_mK=kappa, linearity=ladder, force_error=corrected)


def _with_spectrum(
    result: PointResult, evidence: Evidence, runs: list[Measurement], found: Conduction
) -> tuple[PointResult, spectra.Density | None]:
    """Also gives κ(ν) in full, for the checks."""
    axis, kelvin = AXES.get(evidence.direction), evidence.temperature_K
    if axis is None or found.green_kubo:
        return result, None
    if found.nemd is None:
        if (density := spectra.conductivity(runs, axis)) is None:
            return result, None
        ballistic = spectra.conductance(evidence.ballistic, axis)
        spectrum = spectra.describe(density, found.kappa, kelvin, ballistic)
        if ballistic:
            spectrum = replace(spectrum, ballistic_drop=nemd.channel_drop(evidence.ballistic, axis))
        return replace(result, spectrum=spectrum), density
    if (own := spectra.conductance(runs, axis)) is None:
        return result, None
    density = spectra.multiplied(own, found.nemd.length_nm)
    spectrum = spectra.describe(density, found.kappa, kelvin)
    flux = spectrum.total_W_mK.times(found.nemd.temperature_difference_K / found.nemd.length_nm)
    curve = spectra.shown(own.curve, spectrum.bands[-1][1])
    return replace(
        result,
        spectrum=replace(spectrum, conductance_GW_m2K_THz=curve),
        nemd=replace(found.nemd, spectral_flux_GW_m2=flux),
    ), density
