"""NEMD's points, runs, panels and text."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from mdflow.analysis import spectra
from mdflow.analysis.case import PointCase
from mdflow.analysis.conduction import Conduction, driven_error
from mdflow.analysis.phrases import Points, how_sampled, procedures_of, thermostat_names
from mdflow.analysis.point_result import PointResult
from mdflow.analysis.run_panels import Captioned, has_values, running_average, state_histories
from mdflow.analysis.runs import AXES
from mdflow.analysis.sampling_checks import too_short, unsteady
from mdflow.analysis.spectral_panels import spectral_facts, spectral_panels
from mdflow.analysis.state_checks import OF_SAMPLE
from mdflow.core.evidence import Evidence, Measurement
from mdflow.core.protocol import Baths, Correlation, Profile, Stage
from mdflow.core.system import System
from mdflow.methods.layers import LAYOUT
from mdflow.methods.method import Method, NamedCurves, Request
from mdflow.methods.nemd.channel import (
    MIN_CHANNEL_LAYERS,
    SOURCE,
    WALL,
    channel_groups,
    sink_label,
    with_channel,
)
from mdflow.methods.nemd.checks import bath_against_spectrum, thin_wall
from mdflow.methods.nemd.conductivity import NemdDetails, conductance, conduction, has_samples
from mdflow.render.citations import Citations
from mdflow.render.content import Fact, Panel, Series, line_of
from mdflow.render.wording import number, plus_minus, span
from mdflow.store.points import SAMPLE_STEPS, Conditions, Point

BATH_OFFSET = 0.1
"""How far each bath is from the temperature, as a share of it."""
_PROFILE_STEPS = 10
_LI_2019 = "Z. Li et al., J. Chem. Phys. 151, 234105 (2019)."
_RULE = (
    "The conductance G is the heat flux, from the mean of the energy given by the source and taken "
    "by the sink, over the difference of their set temperatures. κ(L) = G L, with L the distance "
    "between the baths, includes the resistance of the contacts."
)


class Nemd(Method):
    name, label = "nemd", "NEMD"
    checks = (too_short, unsteady, bath_against_spectrum, thin_wall, *OF_SAMPLE)
    settling_rule = "in NEMD, three thermal diffusion times of the channel"
    depends_on_length = True
    columns: ClassVar = {
        "conductance_GW_m2K": "details.conductance_GW_m2K.mean",
        "conductance_err_GW_m2K": "details.conductance_GW_m2K.error",
    }

    def points(self, request: Request) -> Iterator[Point]:
        asked, axis = request.repeats, AXES[request.direction]
        repeats, layers = with_channel(request, MIN_CHANNEL_LAYERS, asked[axis])
        warning = (
            f"A {'x'.join(map(str, asked))} supercell is too short for NEMD's wall, baths and "
            f"channel, so it was lengthened: give {repeats[axis]} or more repeats "
            f"along {request.direction}."
        )
        point_at = partial(request.point, repeats, direction=request.direction, layers=layers)
        for kelvin in request.keys.temperatures_K:
            point = point_at(temperature_K=kelvin, bath_offset_K=BATH_OFFSET * kelvin)
            yield point if repeats == asked else replace(point, warnings=[warning, *point.warnings])

    def predicted_error(self, point: Point, ps: float) -> float:
        """HNEMD's, for the channel's volume, with the gradient ΔT/(T L) in place of the force."""
        conditions = point.conditions
        assert conditions.layers and conditions.bath_offset_K
        share = conditions.layers[2] / sum(conditions.layers)
        gradient = (
            2 * conditions.bath_offset_K / conditions.temperature_K / (point.length_A * share)
        )
        return driven_error(point.assumed_kappa_W_mK, point.volume_A3 * share, ps, gradient)

    def groups(self, conditions: Conditions, built: System) -> np.ndarray:
        assert conditions.layers
        return channel_groups(built, conditions.axis, conditions.layers)

    def stages(
        self, conditions: Conditions, nvt: Stage, spectrum: Correlation | None
    ) -> tuple[Stage, Stage]:
        """The baths act in both, so that production starts steady."""
        assert conditions.layers and conditions.bath_offset_K and nvt.thermostat
        kelvin, sink = conditions.temperature_K, sink_label(conditions.layers)
        baths = Baths(
            LAYOUT, SOURCE, sink, kelvin, conditions.bath_offset_K, nvt.thermostat.coupling_fs
        )
        steady = replace(nvt, thermostat=None, fixed_group=(LAYOUT, WALL), baths=baths)
        profile = Profile(LAYOUT, _PROFILE_STEPS, SAMPLE_STEPS // _PROFILE_STEPS)
        return steady, replace(steady, profile=profile, spectrum=spectrum)

    def has_samples(self, run: Measurement, direction: str) -> bool:
        return direction in AXES and has_samples(run)

    def measure(self, runs: list[Measurement], evidence: Evidence) -> Conduction:
        return conduction(runs, AXES[evidence.direction], evidence.temperature_K)

    def complete(self, case: PointCase, found: Conduction) -> PointCase:
        """Adds G(ν), and κ(ν) = G(ν) L."""
        assert found.length_nm
        if (own := conductance(case.runs, AXES[case.evidence.direction])) is None:
            return case
        spectrum = spectra.describe(
            own.times(found.length_nm), found.kappa, case.evidence.temperature_K
        )
        spectrum = replace(
            spectrum, conductance_GW_m2K_THz=spectra.shown(own.curve, spectrum.top_THz)
        )
        flux = spectrum.total_W_mK.times(found.details.temperature_difference_K / found.length_nm)
        details = replace(found.details, spectral_flux_GW_m2=flux)
        return replace(case, result=replace(case.result, spectrum=spectrum, details=details))

    def panels(self, point: PointResult) -> Captioned:
        yield from running_average(point)
        if point.details:
            yield from _channel_panels(point.details, point.direction)
        yield from state_histories(point)
        yield from spectral_panels(point)

    def facts(self, point: PointResult) -> Iterator[Fact]:
        if nemd := point.details:
            length = f"over {number(point.length_nm, 3)} nm"
            yield "Conductance (GW/m²/K)", plus_minus(nemd.conductance_GW_m2K), length
            spectral = nemd.spectral_flux_GW_m2
            remark = f"spectrum: {plus_minus(spectral)}" if spectral else ""
            yield "Baths' flux (GW/m²)", plus_minus(nemd.flux_GW_m2), remark
        yield from spectral_facts(point)

    def curves(self, point: PointResult) -> NamedCurves:
        if nemd := point.details:
            yield "temperature_profile", nemd.profile_K, "position_nm", "temperature_K"
            yield "source_energy", nemd.source_eV, "time_ps", "energy_eV"
            yield "sink_energy", nemd.sink_eV, "time_ps", "energy_eV"

    def describe(self, points: Points, cite: Citations) -> Iterator[str]:
        procedures = procedures_of(points)
        lengths = span((round(point.length_nm, 2) for point in points if point.length_nm), "nm")
        offsets = span((p.bath_offset_K for p in procedures if p.bath_offset_K), "K")
        couplings = span((p.coupling_fs for p in procedures if p.coupling_fs), "fs", "or")
        yield (
            f"Non-equilibrium molecular dynamics {cite(_LI_2019)} drove heat through {lengths} "
            f"{how_sampled(points)}, between {thermostat_names(points)} baths {offsets} above "
            f"and below the temperature, with a time constant of {couplings}."
        )
        yield _RULE


def _channel_panels(nemd: NemdDetails, direction: str) -> Captioned:
    if has_values(profile := nemd.profile_K):
        series = [line_of("Slabs", profile, "joined")]
        for name, place in (("Source", nemd.source_nm), ("Sink", nemd.sink_nm)):
            slab = [np.argmin(np.abs(profile.x - place))]
            series.append(Series(name, profile.x[slab], profile.y[slab], style="points"))
        yield (
            Panel("Temperature profile", f"{direction} (nm)", "Temperature (K)", series),
            f"Each slab's temperature; the baths are set "
            f"{number(nemd.temperature_difference_K, 3)} K apart.",
        )
    if has_values(nemd.source_eV):
        series = [
            line_of("Given by the source", nemd.source_eV, colour=1),
            Series("Taken by the sink", nemd.sink_eV.x, -nemd.sink_eV.y, style="line", colour=2),
        ]
        yield (
            Panel("Heat through the baths", "Time (ps)", "Energy (eV)", series),
            "The baths' energies, which rise together in a steady state.",
        )
