"""Get jobs into SLURM's queue, and know when each has ended."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from mdflow.core.errors import MdflowError
from mdflow.workflow.slurm import commands
from mdflow.workflow.slurm.commands import ListedJob
from mdflow.workflow.slurm.refusals import Pause, never_starts, passing_cause

FORGOTTEN = "FORGOTTEN"
"""The state of a job that SLURM no longer knows of."""
_LONGEST_POLL_S = 30
_POLL_GROWTH = 1.15
"""Gentle, so that a chain of short jobs loses little time between them."""
_ORDINARY_REASONS = {"None", "Priority", "Resources", "BeginTime", "Prolog", "Cleaning"}
_FAILED_LAUNCH = "launch failed requeued held"


@dataclass(eq=False)
class Ticket:
    """One piece of work, from before its submission to its end."""

    comment: str
    """It tells this work's SLURM job from the study's others."""
    submit: Callable[[], str]
    """Runs sbatch, and gives the job's number."""
    is_done: Callable[[], bool]
    """Whether the files show that the work is done."""
    pool: Hashable = None
    """A refusal that passes holds back all the work of one pool, and no other."""
    number: str = ""
    """SLURM's, once the work has been submitted."""
    absences: int = 0


class Refusal(MdflowError):
    """SLURM will never run this work as it was asked for."""

    def __init__(self, message: str, ticket: Ticket) -> None:
        super().__init__(message)
        self.ticket = ticket


class Queue:
    """The SLURM jobs that have one name."""

    def __init__(self, name: str, poll_s: float, is_stopping: Callable[[], bool]) -> None:
        self.name, self._is_stopping = name, is_stopping
        self._poll, self._outage = Pause(poll_s, _LONGEST_POLL_S, _POLL_GROWTH), Pause()
        self._refused: dict[Hashable, Pause] = defaultdict(Pause)
        self._reasons_given = set(_ORDINARY_REASONS)

    def advance(self, tickets: list[Ticket]) -> Iterator[tuple[Ticket, str]]:
        """Do whatever is due, and yield each ticket that has ended, with SLURM's state for it."""
        can_submit = any(not t.number and self._refused[t.pool].is_over for t in tickets)
        if not (self._outage.is_over and (can_submit or self._poll.is_over)):
            return
        try:
            listed = commands.listed_jobs(self.name)
        except MdflowError as error:
            self._outage.begin_after(error)
            return
        self._outage.reset()
        watched = {ticket.number: ticket for ticket in tickets if ticket.number}
        for ticket in watched.values():
            if state := self._end_of(ticket, listed.get(ticket.number)):
                self._poll.reset()
                self._refused[ticket.pool].cut_short()
                if state != "PREEMPTED" or ticket.is_done():
                    yield ticket, state
                else:  # That is no fault of the work, so it costs no attempt.
                    print(
                        f"SLURM job {ticket.number} was preempted, and is sent again.", flush=True
                    )
                    ticket.number, ticket.absences = "", 0
        # Left by an earlier controller, or by an sbatch whose answer was lost.
        strays = {j.comment: n for n, j in listed.items() if j.has_work_ahead and n not in watched}
        yield from self._submit([ticket for ticket in tickets if not ticket.number], strays)
        self._poll.begin()

    def _end_of(self, ticket: Ticket, job: ListedJob | None) -> str | None:
        if job is None:
            # One listing can miss a job, as when SLURM's controller has just restarted.
            ticket.absences += 1
            self._poll.reset()
            if ticket.absences < 2:
                return None
            return commands.recorded_end(ticket.number) or FORGOTTEN
        ticket.absences = 0
        if job.has_ended:
            return job.state
        if job.reason.replace("_", " ") == _FAILED_LAUNCH:  # Nothing would ever release it.
            with suppress(MdflowError):
                commands.cancel([job.number])
        # Of several partitions, the reason may be that of only one.
        elif job.is_waiting and never_starts(job.reason) and "," not in job.partitions:
            raise Refusal(f"its job {job.number} waits for ever, with {job.reason}", ticket)
        elif job.is_waiting and job.reason not in self._reasons_given:
            self._reasons_given.add(job.reason)
            held = f" `scontrol release {job.number}` lets it go on." if job.is_held else ""
            print(f"SLURM job {job.number} waits, with the reason {job.reason}.{held}", flush=True)
        return None

    def _submit(
        self, tickets: list[Ticket], strays: dict[str, str]
    ) -> Iterator[tuple[Ticket, str]]:
        refused = set()
        for ticket in tickets:
            pause = self._refused[ticket.pool]
            if ticket.comment in strays:
                ticket.number = strays.pop(ticket.comment)
            elif not pause.is_over or ticket.pool in refused or self._is_stopping():
                refused.add(ticket.pool)
            elif ticket.is_done():
                yield ticket, "COMPLETED"
            else:
                try:
                    ticket.number = ticket.submit()
                    self._poll.reset()
                except MdflowError as error:
                    if not passing_cause(str(error)):
                        raise Refusal(str(error), ticket) from None
                    pause.begin_after(error)
                    refused.add(ticket.pool)
        for pool in self._refused.keys() - refused:
            self._refused[pool].reset()
