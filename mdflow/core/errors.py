"""Failures that reach the user as one message, without a traceback."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike


class MdflowError(Exception):
    """A failure that its message explains in full."""

    exit_status = 1


class Verdict(MdflowError):
    """A job's end that another attempt would not change."""

    is_waiting = False
    """Whether nothing has failed, and the user has only to take the next step."""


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


@contextmanager
def located(path: PathLike[str] | None, line: int | None = None) -> Iterator[None]:
    """Give an InputError this file, and this line unless it names one."""
    try:
        yield
    except InputError as error:
        raise InputError(error.problem, error.remedy, path=path, line=error.line or line) from None


@contextmanager
def as_input_error(
    problem: str, remedy: str, path: PathLike[str], unless: type[Exception] = InputError
) -> Iterator[None]:
    """Blame the file for whatever a library's reader or writer raises, and hide its warnings."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except unless:
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise InputError(f"{problem} ({reason})", remedy, path=path) from None
