"""Whether all of NEMD's heat went through the channel."""

import math
from collections.abc import Iterator

import numpy as np

from mdflow.analysis.case import PointCase
from mdflow.analysis.runs import AXES
from mdflow.core.doubt import Doubt
from mdflow.core.units import BOLTZMANN
from mdflow.methods.nemd.conductivity import GW_M2K_PER_EV_FS_A2_K, flux_series, layout

MAX_FLUX_GAP = 0.1
LEAST_CUTOFF_A = 4.0
"""Of a usual NEP, for runs that come without theirs."""


def bath_against_spectrum(case: PointCase) -> Iterator[str]:
    found = case.result.details
    if found.spectral_flux_GW_m2 is None:
        return
    axis, kelvin = AXES[case.evidence.direction], case.evidence.temperature_K
    shape = layout(case.runs[0], axis)
    # The spectrum covers the transient too, so the baths must.
    series = [flux_series(run, layout(run, axis)) for run in case.runs]
    baths = float(np.mean([each.values.mean() for each in series]))
    # Both count the same heat, but for what is stored between a bath and the slab.
    stored_eV = BOLTZMANN * kelvin * math.sqrt(3 * len(case.runs[0].start) * len(series))
    per_eV = GW_M2K_PER_EV_FS_A2_K / (1000 * shape.area_A2)
    chance = 2 * stored_eV * per_eV / sum(each.duration_ps for each in series)
    spectral = found.spectral_flux_GW_m2.mean
    if abs(spectral - baths) > MAX_FLUX_GAP * abs(baths) + chance:
        remedy = case.remedy("", "make the wall thicker than twice the cutoff, or ")
        step = case.setting("time_step_fs")
        yield Doubt(
            f"The baths pass {baths:.3g} GW/m² but the spectrum finds {spectral:.3g}, so heat "
            f"bypasses the channel or is not conserved: {remedy}lower {step}.",
            (spectral - baths) / max(abs(spectral), abs(baths)),
        )


def thin_wall(case: PointCase) -> Iterator[str]:
    cutoff = case.evidence.provenance.get("cutoff_A")
    wall = layout(case.runs[0], AXES[case.evidence.direction]).wall_A
    if wall is not None and wall < 0.9 * 2 * (cutoff or LEAST_CUTOFF_A):
        size = f", {2 * cutoff:.1f} Å" if cutoff else ""
        yield (
            f"The fixed wall is {wall:.1f} Å thick, so heat can cross it: make it thicker than "
            f"twice the potential's cutoff{size}."
        )
