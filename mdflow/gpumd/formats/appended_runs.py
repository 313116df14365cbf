"""Tell which rows of a folder's outputs each run wrote. GPUMD appends, and marks no ends."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from mdflow.core.errors import InputError
from mdflow.gpumd.formats.output_table import OutputTable


class StaleOutput(InputError):
    """The outputs are not those of the folder's run.in."""

    def __init__(self, evidence: str) -> None:
        super().__init__(f"its outputs are stale: {evidence}", "Run it again in a fresh folder")


@dataclass(frozen=True, eq=False)
class Output:
    """An output file, with the number of rows that each run of run.in adds to it."""

    table: OutputTable
    asked: list[int]

    @property
    def name(self) -> str:
        return self.table.path.name

    @cached_property
    def starts(self) -> list[int]:
        return [0, *accumulate(self.asked)]

    @property
    def total(self) -> int:
        return self.starts[-1]

    @property
    def is_short(self) -> bool:
        return len(self.table) < self.total

    @property
    def has_leftovers(self) -> bool:
        """Whether the file also holds rows from an execution of another run.in."""
        return not self.is_short and len(self.table) % self.total > 0

    @property
    def attempts(self) -> int:
        """How many times run.in was run, as far as the rows can be told apart."""
        return 1 if self.is_short or self.has_leftovers else len(self.table) // self.total

    def span(self, run: int, age: int = 0) -> range:
        """The rows of one run, in the attempt `age` before the latest. Some may be missing."""
        if age >= self.attempts:
            return range(0)
        first = max(0, len(self.table) - (age + 1) * self.total) + self.starts[run]
        return range(first, min(first + self.asked[run], len(self.table)))

    def run_of(self, row: int) -> int:
        return bisect_right(self.starts, row) - 1

    def tally(self) -> str:
        return (
            f"{self.name} has {len(self.table):,} rows where run.in asks for {self.total:,}"
            + ", and ends in the middle of one" * self.table.is_cut
        )


def check_row_counts(outputs: list[Output]) -> list[str]:
    """Warnings of missing or extra rows. Raises StaleOutput if the files contradict each other."""
    short = [output for output in outputs if output.is_short]
    begun = [output for output in short if len(output.table)]
    for early in begun:
        for late in begun:
            if early.run_of(len(early.table)) < late.run_of(len(late.table) - 1):
                raise StaleOutput(
                    f"{early.tally()}, yet {late.name} has rows from later on, "
                    "so they are left from a shorter run"
                )
    problems = []
    if short:
        stopped = min(output.run_of(len(output.table)) for output in short)
        went_on = any(
            not output.is_short and output.run_of(output.total - 1) >= stopped for output in outputs
        )
        verdict = "truncated, or its outputs are stale" if went_on else "truncated"
        problems.append(f"is {verdict}: {'; '.join(output.tally() for output in short)}")
    if extra := [output for output in outputs if output.has_leftovers]:
        problems.append(
            f"has stale rows, as {'; '.join(output.tally() for output in extra)}: "
            "only the last are used"
        )
    elif not short and (cut := [output.name for output in outputs if output.table.is_cut]):
        problems.append(f"has a truncated row at the end of {cut[0]}, which is left out")
    return problems
