"""Whether the heat flow was steady, linear and sampled for long enough, and its spectrum sound."""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from mdflow.analysis import hnemd, methods, nemd, spectra
from mdflow.analysis.case import CHANCE, Case, beyond
from mdflow.analysis.linearity import MAX_RESPONSE
from mdflow.analysis.runs import AXES
from mdflow.core.units import BOLTZMANN
from mdflow.stats.estimate import student
from mdflow.stats.pooling import BLOCK_PS, block_noise

MAX_RELATIVE_ERROR = 0.1
MIN_RUN_PS = 50.0
MAX_FORCE_PER_A = 1e-3
MAX_NOISE_RATIO = 1.5
MAX_SUM_RULE_GAP = 0.02
MAX_FLUX_GAP = 0.1
MAX_BALLISTIC_DROP = 0.1


def no_kappa(case: Case) -> Iterator[str]:
    if methods.sampled_runs(case.evidence):
        yield "The heat current is not finite: use a shorter time step."
    else:
        yield f"The runs are too short to hold a sample of the heat flow: {case.longer}."


def too_short(case: Case) -> Iterator[str]:
    assert case.found
    kappa, target = case.found.kappa, case.evidence.target_error
    shortest = min(case.found.durations_ps) + case.found.dropped_ps
    if shortest < MIN_RUN_PS * (1 - 1e-9):
        remedy = case.remedy(f"{case.longer} to {MIN_RUN_PS:g}", f"run for {MIN_RUN_PS:g} ps")
        yield f"Runs of {shortest:g} ps are too short to trust κ or its error: {remedy} or more."
        return
    if kappa.mean < 0 and beyond(kappa, 0, 0):
        yield (
            "κ is negative beyond its noise, which no steady solid gives: check that the structure "
            "is stable with this potential, and use a shorter time step."
        )
        return
    if not kappa.least > 0:
        yield f"The runs are too short to tell κ from zero: {case.longer}."
        return
    relative, wanted = kappa.error / kappa.mean, target or MAX_RELATIVE_ERROR
    if relative > wanted:
        scatter = kappa.error**2 > 2 * (kappa.thermal_error or 0) ** 2
        more = "arrangements" if scatter else case.remedy("production_ps", "time")
        if target:
            cause = "the arrangements differ" if scatter else "the runs are too short"
            opening = f"The error of {relative:.1%} misses target_error, because {cause}"
            more = "arrangements" if scatter else "max_production_ps"
        else:
            opening = f"The runs are too short or too few, with an error of {relative:.0%}"
        factor = max((relative / wanted) ** 2, 1.1)
        yield f"{opening}: about {factor:.1f} times the {more} would give {100 * wanted:g}%."
    if case.found.green_kubo and not case.found.green_kubo.converged:
        remedy = case.remedy(case.longer, "run for longer, with more lags in compute_hac")
        yield (
            f"The Green–Kubo integral cannot be followed beyond "
            f"{case.found.green_kubo.cutoff_ps:.3g} ps, which is too short to see it level off, so "
            f"κ may be too low: {remedy}."
        )


def unsteady(case: Case) -> Iterator[str]:
    assert case.found
    found = case.found
    if found.dropped_ps >= 0.99 * max(found.durations_ps) >= MIN_RUN_PS / 2:
        remedy = case.remedy("raise equilibration_ps", "switch the drive on earlier")
        yield (
            "The heat flow may not be steady yet, since half of each run was dropped as a "
            f"transient: {remedy}, or {case.longer}."
        )


def non_linear(case: Case) -> Iterator[str]:
    if case.evidence.method != "hnemd":
        return
    assert case.found
    force, ladder = hnemd.force_of(case.runs[0]), case.result.linearity
    if ladder and not ladder.linear:
        yield (
            f"The response to the driving force of {force:g}/Å is non-linear, as κ differs at the "
            "next one: use a weaker force."
        )
    elif not ladder and (force > MAX_FORCE_PER_A or case.found.kappa.least * force > MAX_RESPONSE):
        remedy = case.remedy("set driving_force_per_A to auto", "compare with half of it")
        yield (
            f"The response may be non-linear, as the driving force suits only mean free paths "
            f"under {0.1 / force:.3g} nm: {remedy}."
        )


def unexpected_noise(case: Case) -> Iterator[str]:
    assert case.found
    found, kappa = case.found, case.found.kappa
    if not found.predicted_error or not kappa.mean > 3 * kappa.error:
        return
    noise, total_ps = block_noise(found.kept), sum(found.durations_ps)
    if total_ps < 0.9 * BLOCK_PS * noise.blocks or not noise.freedom:
        return
    ratio = math.sqrt(noise.strength / total_ps) / found.predicted_error
    high, low = np.sqrt(scipy.special.chdtri(noise.freedom, [CHANCE, 1 - CHANCE]) / noise.freedom)
    doubt = math.sqrt(1 + 2 * kappa.error / kappa.mean)
    if ratio > max(MAX_NOISE_RATIO, high * doubt):
        yield (
            f"The noise is {ratio:.1f} times what linear response predicts, which points to "
            "heating, melting or a non-linear response: lower the driving force."
        )
    elif ratio < min(1 / MAX_NOISE_RATIO, low / doubt):
        yield (
            f"The noise is only {ratio:.2f} of what linear response predicts, which points to a "
            "saturated response or to correlations that outlast the blocks: lower the driving "
            f"force, or {case.longer}."
        )


def sum_rule(case: Case) -> Iterator[str]:
    assert case.found
    density, kappa = case.density, case.found.kappa
    if density is None or case.evidence.method != "hnemd":
        return
    total = density.integral()[0]
    gap, error, freedom = spectra.sum_rule_gap(density)
    if math.isfinite(gap):
        direct = total - gap
        # Only chance is left to go by if a single block gives no error.
        chance = student(freedom, CHANCE) * error if freedom else kappa.error
        allowed = max(MAX_SUM_RULE_GAP * abs(direct), chance)
    else:
        # The atoms summed were not measured directly, and a part strays from the whole cell.
        direct = kappa.mean
        chance = 3 * (kappa.thermal_error or 0) * math.sqrt(1 / density.share)
        allowed = max(2.5 * MAX_SUM_RULE_GAP * abs(direct), chance)
    if abs(total - direct) > allowed:
        remedy = case.remedy("use a shorter time step", "sample compute_shc more often")
        yield (
            f"The spectrum breaks its sum rule, adding up to {total:.3g} W/m/K and not "
            f"{direct:.3g}: do not use it, and {remedy}."
        )


def bath_against_spectrum(case: Case) -> Iterator[str]:
    found = case.result.nemd
    if found is None or found.spectral_flux_GW_m2 is None:
        return
    axis, kelvin = AXES[case.evidence.direction], case.evidence.temperature_K
    shape = nemd.layout(case.runs[0], axis)
    # The spectrum covers the transient too, so the baths must.
    series = [nemd.flux_series(run, nemd.layout(run, axis)) for run in case.runs]
    baths = float(np.mean([each.values.mean() for each in series]))
    # Both count the same heat, but for what is stored between a bath and the slab.
    stored_eV = BOLTZMANN * kelvin * math.sqrt(3 * len(case.runs[0].start) * len(series))
    per_eV = nemd.GW_M2K_PER_EV_FS_A2_K / (1000 * shape.area_A2)
    chance = 2 * stored_eV * per_eV / sum(each.duration_ps for each in series)
    spectral = found.spectral_flux_GW_m2.mean
    if abs(spectral - baths) > MAX_FLUX_GAP * abs(baths) + chance:
        remedy = case.remedy("", "make the wall thicker than twice the cutoff, or ")
        yield (
            f"The baths pass {baths:.3g} GW/m² but the spectrum finds {spectral:.3g}, so heat "
            f"bypasses the channel or is not conserved: {remedy}use a shorter time step."
        )


def not_ballistic(case: Case) -> Iterator[str]:
    drop = case.result.spectrum.ballistic_drop if case.result.spectrum else None
    if drop is not None and drop >= MAX_BALLISTIC_DROP:
        yield (
            f"The cold channel is not ballistic, as {drop:.0%} of the temperature difference falls "
            "along it, so G(ν) is too low: take the mean free paths as upper bounds and κ(L) as a "
            "lower one. κ itself is not affected."
        )


def uncorrected(case: Case) -> Iterator[str]:
    if not case.evidence.noisy or case.result.force_error:
        return
    if case.evidence.force_error_eV_A is None:
        yield "The correction needs the potential's force error: set force_error_meV_A."
    else:
        yield f"The runs with added noise are too short to correct the force error: {case.longer}."
