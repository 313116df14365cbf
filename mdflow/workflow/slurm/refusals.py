"""Why SLURM will not take or start a job, and whether waiting can help."""

import re
import time
from collections.abc import Callable
from typing import TypeVar

from mdflow.core.errors import MdflowError

Answer = TypeVar("Answer")

# The patterns are from SLURM's own table of errors.
_PASSING = {
    "the limit on submitted jobs is reached": r"(Max|Grp)SubmitJob",
    "the partition takes no jobs at present": (
        r"Required partition not available|Required node not available|not available now"
        r"|submissions disabled|presently disabled|nodes are busy"
    ),
    "its queue is full": r"temporarily un|job record, try again|I/O error writing script",
    "its controller does not answer": (
        r"Unable to contact slurm|Socket timed out|Zero Bytes were|standby mode|gave no answer"
        r"|Communication \w+ failure|Connection (refused|reset|timed out)|Transport endpoint"
        r"|Protocol authentication error|Unexpected (message received|missing socket)"
    ),
}
# The first that matches names the site file's keys, each without any `cpu_` or `gpu_`.
_KEYS = {
    r"Invalid account|account not permitted|AccountNotAllowed": ("account", "partition"),
    r"QOS not permitted|QOSNotAllowed": ("qos", "partition"),
    r"Invalid qos": ("qos",),
    r"Invalid feature": ("constraint",),
    r"\bgres\b|GRES": ("gres", "type"),
    r"WallDuration|TimeLimit|Minutes|Requested time limit": ("max_hours",),
    r"Cpu|CPU count|More processors": ("cores_per_job",),
    r"Memory|MaxMem": ("partition", "sbatch_options"),
    r"node configuration": ("gres", "type", "constraint", "partition", "sbatch_options"),
    r"[Pp]artition": ("partition",),
    r"QOS": ("qos", "account"),
    r"\b[Aa]ccounts?\b": ("account",),  # In a site's own words.
}
# Unless a site enforces its limits at submission, SLURM queues such a job and never starts it.
_NEVER_STARTS = re.compile(
    r"Max\w+Per(Job|Node|Limit)|QOSMin|PartitionTimeLimit"
    r"|(Account|QOS)NotAllowed|not permitted to use this partition"
)


def passing_cause(message: str) -> str | None:
    """The cause in plain words, if this error of a SLURM command will pass by itself."""
    return next((cause for cause, pattern in _PASSING.items() if re.search(pattern, message)), None)


def never_starts(reason: str) -> bool:
    """Whether a queued job, waiting for this reason, asks for what no job may have."""
    return bool(_NEVER_STARTS.search(reason))


def keys_to_blame(message: str) -> tuple[str, ...]:
    found = (keys for pattern, keys in _KEYS.items() if re.search(pattern, message))
    return next(found, ("sbatch_options",))


class Pause:
    """A wait that grows by a factor each time that it begins, until it is reset."""

    def __init__(self, shortest_s: float = 5, longest_s: float = 300, factor: float = 2) -> None:
        self._shortest_s, self._longest_s = shortest_s, max(shortest_s, longest_s)
        self._factor = factor
        self.reset()

    def reset(self) -> None:
        self.seconds = self._end = 0.0
        self._said = ""

    def begin(self) -> None:
        self.seconds = min(max(self._factor * self.seconds, self._shortest_s), self._longest_s)
        self._end = time.monotonic() + self.seconds

    def begin_after(self, error: MdflowError) -> None:
        """Begin, with a line that says why. Once the pause has stopped growing, it is said once."""
        self.begin()
        cause = passing_cause(str(error)) or "it cannot be asked"
        line = f"Waiting for SLURM, as {cause}. Next try within {self.seconds:g} s. ({error})"
        if line != self._said:
            print(line, flush=True)
        self._said = line

    def cut_short(self) -> None:
        self._end = 0.0

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self._end


def patiently(ask: Callable[[], Answer]) -> Answer:
    """Ask SLURM until it answers, or gives an error that will not pass."""
    pause = Pause()
    while True:
        try:
            return ask()
        except MdflowError as error:
            if not passing_cause(str(error)):
                raise
            pause.begin_after(error)
        time.sleep(pause.seconds)
