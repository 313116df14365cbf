"""Failures that reach the user as one message, without a traceback."""

from os import PathLike


class MdflowError(Exception):
    """A failure that its message explains in full."""

    exit_status = 1


class InputError(MdflowError, ValueError):
    """A user's mistake: where it is, what is wrong, and what to do about it."""

    exit_status = 2

    def __init__(
        self,
        problem: str,
        remedy: str = "",
        *,
        path: str | PathLike[str] | None = None,
        line: int | None = None,
    ) -> None:
        self.problem, self.remedy, self.path, self.line = problem, remedy, path, line
        place = "" if path is None else f"{path}: " if line is None else f"{path}, line {line}: "
        super().__init__(f"{place}{problem}. {remedy}." if remedy else f"{place}{problem}")
