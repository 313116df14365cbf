"""Methods for a paper. Every value is from the runs' own records; what they lack is left unsaid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mdflow import __version__
from mdflow.analysis import rules
from mdflow.analysis.findings import Findings, PointResult, Procedure
from mdflow.render.content import Block, Section, SmallPrint, walk
from mdflow.render.wording import listed, span
from mdflow.report.references import Citations

Points = Sequence[PointResult]

_THERMOSTATS = {
    "nose-hoover": "Nosé–Hoover chain",
    "berendsen": "Berendsen",
    "bussi": "stochastic velocity-rescaling",
    "langevin": "Langevin",
}
_ARRANGEMENTS = {
    "random": "at random",
    "sqs": "as special quasirandom structures",
    "annealed": "by Monte Carlo annealing with the potential",
}


@dataclass(frozen=True)
class Setup:
    """What computed the forces of some runs."""

    potential: str
    potential_sha256: str
    engine: str
    versions: Mapping[str, str]
    time_step_fs: float
    """0 without MD."""


def methods_section(
    findings: Findings, others: Sequence[Section], property_setups: Sequence[Setup] = ()
) -> Section:
    cite, paragraphs = Citations(), []
    points = [point for point in findings.points if point.procedure]
    setups = list(map(_setup_of, points))
    if points:
        opening = f"Classical molecular dynamics used {_computed_by(setups, cite)}."
        paragraphs.append([opening, *_cells(points, cite)])
        paragraphs.append(list(_transport(findings, points, cite)))
        paragraphs.append(list(_statistics(findings, points, cite)))
    named = {(each.potential, each.engine) for each in setups}
    if any((each.potential, each.engine) not in named for each in property_setups):
        paragraphs.append([f"Properties were computed with {_computed_by(property_setups, cite)}."])
    paragraphs += [[cite.renumbered(s)] for s in walk(others) if isinstance(s, Section)]
    blocks: list[Block] = [text for sentences in paragraphs if (text := " ".join(sentences))]
    if references := cite.listed():
        blocks.append(SmallPrint(references))
    return Section("Methods", blocks)


def _recorded(points: Points, key: str) -> list[Any]:
    return [point.provenance[key] for point in points if point.provenance.get(key)]


def _procedures(points: Points) -> list[Procedure]:
    return [point.procedure for point in points if point.procedure]


def _setup_of(point: PointResult) -> Setup:
    assert point.procedure
    versions, step = point.provenance.get("versions") or {}, point.procedure.time_step_fs
    return Setup(point.potential, point.potential_sha256, point.engine, versions, step)


def _computed_by(setups: Sequence[Setup], cite: Citations) -> str:
    potentials = {
        f"“{s.potential}”" + f" (SHA-256 {s.potential_sha256[:12]})" * bool(s.potential_sha256): 0
        for s in setups
    }
    text = f"the neuroevolution potential{'s' * (len(potentials) > 1)} {cite('nep')}"
    engines = [
        _versioned("GPUMD", setups) + f" {cite('gpumd')}"
        if engine == "gpumd"
        else _versioned("mdflow", setups)
        for engine in sorted({setup.engine for setup in setups})
    ]
    text += f" {listed(potentials)} in {listed(engines)}"
    if steps := [setup.time_step_fs for setup in setups if setup.time_step_fs]:
        text += f", with velocity Verlet steps of {span(steps, 'fs', 'or')}"
    return text


def _versioned(program: str, setups: Sequence[Setup]) -> str:
    versions = [
        str(version).removeprefix(program).strip()
        for setup in setups
        for name, version in setup.versions.items()
        if name.lower() == program.lower()
    ]
    return f"{program} {listed(versions)}".strip()


def _is_kept(point: PointResult) -> bool:
    return point.target_pressure_GPa is None


def _cells(points: Points, cite: Citations) -> Iterator[str]:
    formulas = listed(point.formula for point in points if point.formula)
    lattices = listed(str(name) for name in _recorded(points, "lattice"))
    details = f" ({lattices})" if lattices else ""
    if formulas and all(point.atoms for point in points):
        atoms = listed(map(str, sorted(point.atoms for point in points)), last="or") + " atoms"
        yield f"The cells of {formulas}{details} held {atoms}."
    mixed = [point for point in points if point.entropy_kB]
    if kinds := [kind for kind in _ARRANGEMENTS if kind in _recorded(mixed, "arrangement")]:
        ways = (_ARRANGEMENTS[k] + (f" {cite(k)}" if k == "sqs" else "") for k in kinds)
        yield f"Mixed sites were filled {listed(ways)}."
    if annealing := _recorded(mixed, "annealing_temperature_K"):
        yield f"Annealing was at {span(annealing, 'K', 'or')}."
    relaxed = [point for point in points if not _is_kept(point)]
    if times := _recorded(relaxed, "relaxation_ps"):
        pressures = span((point.target_pressure_GPa or 0 for point in relaxed), "GPa")
        which = "Each cell was" if len(relaxed) == len(points) else "Some cells were"
        yield (
            f"{which} first relaxed for {_times(times)} at the run's temperature and {pressures}, "
            "and then held at the mean cell of the second half."
        )
    if kept := [p.pressure_GPa.mean for p in points if _is_kept(p) and p.pressure_GPa]:
        pressures = span((round(pressure, 2) for pressure in kept), "GPa", "or")
        yield f"Cells kept at their given volume were at {pressures}."
    if times := _recorded(points, "equilibration_ps"):
        yield f"Equilibration lasted {_times(times)}."


def _transport(findings: Findings, points: Points, cite: Citations) -> Iterator[str]:
    def by(method: str) -> Points:
        return [point for point in points if point.method == method and point.kappa_W_mK]

    if by("hnemd") or by("green-kubo"):
        yield (
            f"The heat current J was that of a many-body potential {cite('heat current')}, "
            "without its convective part."
        )
    if by("hnemd"):
        yield from _hnemd(by("hnemd"), cite)
    if by("green-kubo"):
        yield (
            f"The Green–Kubo relation {cite('green', 'kubo')}, κ = ∫⟨J(0)J(t)⟩dt/(kB T² V), was "
            f"evaluated {_sampling(by('green-kubo'))}, {_thermostat(by('green-kubo'), cite)}."
        )
        yield rules.CUTOFF
    if by("nemd"):
        yield from _nemd(by("nemd"), cite)
        if findings.length_fits:
            yield _citing(rules.LENGTHS, cite("lengths"))
    if spectra := [point.spectrum for point in points if point.spectrum]:
        resolution = span((float(f"{s.resolution_THz:.2g}") for s in spectra), "THz", "or")
        yield (
            f"The heat current was decomposed by frequency {cite('hnemd', 'spectrum')}, to a "
            f"resolution of {resolution}."
        )
        yield _citing(rules.SPECTRUM, cite("quantum"))
        if any(spectrum.mean_free_path_nm for spectrum in spectra):
            yield rules.MEAN_FREE_PATHS
    if any(point.vdos_per_THz for point in points):
        yield "Densities of states are from each element's mass-weighted velocity autocorrelation."
    if any(point.force_error for point in points):
        yield _citing(rules.FORCE_ERROR, cite("force error"))


def _hnemd(points: Points, cite: Citations) -> Iterator[str]:
    forces = span((point.driving_force_per_A or 0 for point in points), "Å⁻¹")
    yield (
        f"Homogeneous non-equilibrium molecular dynamics {cite('evans', 'hnemd')} gave "
        f"κ = ⟨J⟩/(T V Fₑ) {_sampling(points)}, under a driving force Fₑ of {forces} and "
        f"{_thermostat(points, cite)}."
    )
    if any(point.linearity for point in points):
        yield rules.LINEARITY


def _nemd(points: Points, cite: Citations) -> Iterator[str]:
    procedures = _procedures(points)
    lengths = span((round(point.nemd.length_nm, 2) for point in points if point.nemd), "nm")
    offsets = span((p.bath_offset_K for p in procedures if p.bath_offset_K), "K")
    couplings = span((p.coupling_fs for p in procedures if p.coupling_fs), "fs", "or")
    yield (
        f"Non-equilibrium molecular dynamics {cite('nemd')} drove heat through {lengths} "
        f"{_sampling(points)}, between Langevin baths {offsets} above and below the temperature, "
        f"with a time constant of {couplings}."
    )
    yield rules.NEMD


def _sampling(points: Points) -> str:
    procedures, runs = _procedures(points), {point.runs for point in points}
    text = f"along {listed(sorted(point.direction for point in points))} at "
    text += span((point.temperature_K for point in points), "K")
    text += ", from one run" if runs == {1} else f", from {span(runs, last='or')} independent runs"
    lengths = [time for p in procedures for time in (p.shortest_ps, p.production_ps) if time]
    uneven = any(p.shortest_ps not in (None, p.production_ps) for p in procedures)
    text += f" of {_times(lengths, 'to' if uneven else 'or')}"
    text += " for each state point" * (len(points) > 1)
    if (arrangements := {p.arrangements for p in procedures}) != {1}:
        text += f", over {span(arrangements, last='or')} arrangements of the atoms"
    return text


def _thermostat(points: Points, cite: Citations) -> str:
    procedures, ways = _procedures(points), []
    for kind in dict.fromkeys(procedure.thermostat for procedure in procedures):
        if kind is None:
            ways.append("at constant energy")
            continue
        times = span((p.coupling_fs or 0 for p in procedures if p.thermostat == kind), "fs", "or")
        ways.append(f"with a {_THERMOSTATS[kind]} thermostat {cite(kind)} (time constant {times})")
    return " or ".join(ways)


def _statistics(findings: Findings, points: Points, cite: Citations) -> Iterator[str]:
    if not (measured := [point for point in points if point.kappa_W_mK]):
        return
    yield f"The runs were analysed with mdflow {__version__}."
    if driven := [point for point in measured if point.method in rules.SETTLING]:
        yield rules.TRANSIENT.format(listed(rules.SETTLING[point.method] for point in driven))
        if dropped := max(procedure.dropped_ps for procedure in _procedures(driven)):
            yield f"That left out at most {_times([dropped])} of a run."
    blocks = [point.kappa_W_mK.blocks for point in points if point.kappa_W_mK]
    if any(blocks):
        yield rules.BLOCKS
    if not all(blocks):
        yield rules.NO_BLOCKS
    yield rules.INTERVALS
    if any(procedure.arrangements > 1 for procedure in _procedures(measured)):
        yield rules.ARRANGEMENTS
    if targets := [100 * point.target_error for point in measured if point.target_error]:
        yield rules.TARGET.format(span(targets, last="or") + "%")
    if findings.differences or findings.trends:
        yield _citing(rules.COMPARISONS, cite("holm"))


def _times(times_ps: Sequence[float], last: str = "or") -> str:
    if last == "to":
        times_ps = [min(times_ps), max(times_ps)]
    if min(times_ps) >= 1000:
        return span((time / 1000 for time in times_ps), "ns", last)
    return span(times_ps, "ps", last)


def _citing(sentence: str, citation: str) -> str:
    return f"{sentence.removesuffix('.')} {citation}."
