"""The `mdflow` command: arguments, messages and exit statuses, with no logic of its own."""

import sys
import warnings
from typing import Annotated

import typer

from mdflow import __version__
from mdflow.cli import (
    bench,
    build,
    convert,
    doctor,
    import_,
    init,
    job,
    md,
    report,
    run,
    status,
    train,
    validate,
)
from mdflow.core.errors import MdflowError
from mdflow.core.progress import print_on_any_terminal

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(init.init)
app.command()(run.run)
app.command()(status.status)
app.command()(run.stop)
app.command()(report.report)
app.command()(doctor.doctor)
app.command()(bench.bench)
app.command()(build.build)
app.command()(md.md)
app.command()(train.train)
app.command()(validate.validate)
app.command()(validate.potentials)
app.command("import")(import_.import_)
app.command()(convert.convert)
app.command(hidden=True)(job.job)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"mdflow {__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Thermal conductivity from neuroevolution potentials."""


def main() -> None:
    print_on_any_terminal()
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(prog_name="mdflow")
    except MdflowError as error:
        print(f"mdflow: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"mdflow: {place}{error.strerror or error}", file=sys.stderr)
        sys.exit(1)
