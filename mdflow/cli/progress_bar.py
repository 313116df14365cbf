"""A progress bar for a terminal, drawn by rich."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from mdflow.core.progress import Bar


@contextmanager
def terminal_bar() -> Iterator[Bar | None]:
    """None where the output is a log, or a terminal that cannot redraw a line."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    display = Progress(BarColumn(None), "{task.description}", console=Console(), auto_refresh=False)
    task = display.add_task("", total=1)

    def draw(share: float, line: str) -> None:
        display.update(task, completed=share, description=line)
        if not display.live.is_started:
            display.start()
            # A second Ctrl-C ends the process at once, and would leave the cursor hidden.
            display.console.show_cursor()
        display.refresh()
        if share == 1:
            display.stop()

    try:
        yield draw if sys.stdout.isatty() and display.console.is_interactive else None
    finally:
        display.live.stop()
