"""The `waypost` command."""

import sys
from typing import Annotated

import typer

from waypost._version import __version__
from waypost.errors import WaypostError
from waypost_broker.cli import broker

app = typer.Typer(
    help="Run a Waypost broker, or talk to one.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(broker.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"waypost {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="waypost")
    except WaypostError as error:
        sys.exit(f"{error.reason}: {error.message}")
