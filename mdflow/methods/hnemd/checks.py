"""Whether HNEMD's response was linear, and its spectrum and corrections sound."""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from mdflow.analysis import spectra
from mdflow.analysis.case import CHANCE, PointCase
from mdflow.core.doubt import NOT_AT_ALL, Doubt
from mdflow.methods.hnemd.conductivity import force_of
from mdflow.methods.hnemd.linearity import MAX_RESPONSE
from mdflow.stats.estimate import student
from mdflow.stats.pooling import BLOCK_PS, block_noise

MAX_FORCE_PER_A = 1e-3
MAX_NOISE_RATIO = 1.5
MAX_SUM_RULE_GAP = 0.02
MAX_BALLISTIC_DROP = 0.1


def non_linear(case: PointCase) -> Iterator[str]:
    assert case.found
    force, tried = force_of(case.runs[0]), case.result.details.linearity
    if tried and not tried.linear:
        kappa = case.result.kappa_W_mK
        assert kappa
        yield Doubt(
            f"The response to the driving force of {force:g}/Å is non-linear, as κ differs at the "
            f"next one: lower {case.setting('driving_force_per_A')}.",
            (kappa.bias or math.nan) / max(abs(kappa.mean), kappa.error),
        )
    elif not tried and (force > MAX_FORCE_PER_A or case.found.kappa.least * force > MAX_RESPONSE):
        remedy = case.remedy("set driving_force_per_A to auto", "compare with half of it")
        yield (
            f"The response may be non-linear, as the driving force suits only mean free paths "
            f"under {0.1 / force:.3g} nm: {remedy}."
        )


def unexpected_noise(case: PointCase) -> Iterator[str]:
    assert case.found
    found, kappa = case.found, case.found.kappa
    if not found.predicted_error or not kappa.mean > 3 * kappa.error:
        return
    noise, total_ps = block_noise(found.kept), sum(found.durations_ps)
    if total_ps < 0.9 * BLOCK_PS * noise.blocks or not noise.freedom:
        return
    ratio = math.sqrt(noise.strength / total_ps) / found.predicted_error
    high, low = np.sqrt(scipy.special.chdtri(noise.freedom, [CHANCE, 1 - CHANCE]) / noise.freedom)
    weaker = f"lower {case.setting('driving_force_per_A')}"
    doubt = math.sqrt(1 + 2 * kappa.error / kappa.mean)
    if ratio > max(MAX_NOISE_RATIO, high * doubt):
        yield (
            f"The noise is {ratio:.1f} times what linear response predicts, which points to "
            f"heating, melting or a non-linear response: {weaker}."
        )
    elif ratio < min(1 / MAX_NOISE_RATIO, low / doubt):
        yield (
            f"The noise is only {ratio:.2f} of what linear response predicts, which points to a "
            f"saturated response or to correlations that outlast the blocks: {weaker}, "
            f"or {case.longer}."
        )


def sum_rule(case: PointCase) -> Iterator[str]:
    assert case.found
    density, kappa = case.density, case.found.kappa
    if density is None:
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
        remedy = case.remedy("lower time_step_fs", "sample compute_shc more often")
        yield Doubt(
            f"The spectrum breaks its sum rule, adding up to {total:.3g} W/m/K and not "
            f"{direct:.3g}: do not use it, and {remedy}.",
            NOT_AT_ALL,
        )


def not_ballistic(case: PointCase) -> Iterator[str]:
    drop = case.result.spectrum.ballistic_drop if case.result.spectrum else None
    if drop is not None and drop >= MAX_BALLISTIC_DROP:
        channel = case.remedy("cold", "NEMD")
        yield Doubt(
            f"The {channel} channel is not ballistic, as {drop:.0%} of the temperature difference "
            "falls along it, so G(ν) is too low: take the mean free paths as upper bounds and κ(L) "
            "as a lower one. κ itself is not affected.",
            NOT_AT_ALL,
        )


def uncorrected(case: PointCase) -> Iterator[str]:
    if not case.evidence.noisy or case.result.details.force_error:
        return
    if case.evidence.force_error_eV_A is None:
        cause = "The correction needs the potential's force error: set force_error_meV_A"
    else:
        cause = f"The runs with added noise are too short to correct the force error: {case.longer}"
    yield Doubt(f"{cause}.", NOT_AT_ALL)
