"""The lines that ask for diffusion, viscosity and the radial distribution function."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mdflow.core.protocol import Correlation, Stage
from mdflow.gpumd.formats.commands import Command
from mdflow.gpumd.formats.requests import MAX_LAGS, check_history, optional_group

MAX_RDF_CUTOFF_A = 100.0
MAX_RDF_BINS = 10_000
MAX_RDF_NEIGHBOURS = 20_000
MAX_RDF_PAIRS = 100


@dataclass(frozen=True)
class Rdf:
    command: Command
    cutoff_A: float
    bins: int
    sample_every: int
    pairs: tuple[tuple[int, int], ...]
    """Places in the potential's list of elements. With none, every pair that is present."""

    def neighbours(self, atoms_per_A3: float) -> float:
        return atoms_per_A3 * 4 / 3 * math.pi * self.cutoff_A**3


@dataclass
class FluidRequests:
    """What one run is asked for. The method named after each keyword reads its line."""

    msd: Correlation | None = None
    msd_save_every: int = 0
    sdc: Correlation | None = None
    viscosity: Correlation | None = None
    rdf: Rdf | None = None

    def take(self, command: Command) -> None:
        getattr(self, command.keyword)(command)

    def compute_msd(self, command: Command) -> None:
        group, index = None, 2
        while index < len(command.words):
            option = command.words[index].lower()
            if option == "save_every":
                self.msd_save_every, index = command.integer(index + 1, "interval", 0), index + 2
            elif option not in ("group", "all_groups"):
                raise command.error(f"compute_msd has no option {option[:40]!r}")
            elif group:
                raise command.error("the atoms are chosen twice", "Keep one group, or all_groups")
            elif option == "group":
                group, index = command.group(index + 1), index + 3
            else:
                group, index = (command.integer(index + 1, "grouping method", 0), -1), index + 2
                command.check_group(*group)
        self.msd = _correlation(command, group)
        check_history(self.msd, command)

    def compute_sdc(self, command: Command) -> None:
        command.expect(2, 5)
        self.sdc = _correlation(command, optional_group(command, 2))
        check_history(self.sdc, command)

    def compute_viscosity(self, command: Command) -> None:
        command.expect(2)
        self.viscosity = _correlation(command, None)

    def compute_rdf(self, command: Command) -> None:
        cutoff = command.number(0, "cutoff in Å", 1e-3, MAX_RDF_CUTOFF_A)
        bins = command.integer(1, "number of bins", 1, MAX_RDF_BINS)
        every, pairs = command.integer(2, "interval", 1), []
        for index in range(3, len(command.words), 3):
            if command.words[index].lower() != "atom":
                raise command.error(f"expected 'atom' but found {command.words[index][:40]!r}")
            first, second = (command.integer(index + k, "type of atom", 0) for k in (1, 2))
            pairs.append((first, second))
        if len(pairs) > MAX_RDF_PAIRS:
            raise command.error(f"the limit is {MAX_RDF_PAIRS} pairs", "Name none, to have all")
        self.rdf = Rdf(command, cutoff, bins, every, tuple(pairs))
        system = command.system
        if system and self.rdf.neighbours(len(system) / system.volume) > MAX_RDF_NEIGHBOURS:
            raise command.error(
                f"an atom has over {MAX_RDF_NEIGHBOURS:,} neighbours within {cutoff:g} Å",
                "Use a shorter cutoff",
            )

    def check(self, stage: Stage, lines: dict[str, Command]) -> Iterator[tuple[Command, str]]:
        """Raises InputError, or yields the lines that are allowed but may not be meant."""
        spans = {"compute_rdf": self.rdf.sample_every} if self.rdf else {}
        for name, asked in (("msd", self.msd), ("sdc", self.sdc), ("viscosity", self.viscosity)):
            if asked and stage.time_step_fs < 1e-9:
                raise lines["run"].error("a correlation needs a time step above 0", "Set one")
            if asked:
                spans[f"compute_{name}"] = asked.sample_every * asked.lags
        for keyword, span in spans.items():
            if span > stage.steps:
                yield lines[keyword], "the run ends before this writes anything"

    def check_types(self, elements: tuple[str, ...]) -> None:
        if self.rdf and (highest := max(map(max, self.rdf.pairs), default=0)) >= len(elements):
            raise self.rdf.command.error(
                f"the potential has no type {highest}",
                f"Count its elements from 0: {' '.join(elements)}",
            )

    def applied_to(self, stage: Stage) -> Stage:
        """Viscosity takes its stress from the thermodynamic samples, which it makes denser."""
        stress_every = self.viscosity.sample_every if self.viscosity else 0
        return replace(
            stage,
            thermo_every=math.gcd(stage.thermo_every, stress_every),
            velocity_correlation=self.sdc,
            squared_displacement=self.msd,
        )


def _correlation(command: Command, group: tuple[int, int] | None) -> Correlation:
    every, lags = command.integer(0, "interval", 1), command.integer(1, "lag count", 1, MAX_LAGS)
    return Correlation(every, lags, group=group)
