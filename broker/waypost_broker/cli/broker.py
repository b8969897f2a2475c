"""The commands that run a broker."""

from typing import Annotated

import typer

from waypost_broker.cli import serve

commands = typer.Typer()


@commands.command(
    "serve",
    help=serve.SUMMARY,
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def _serve(context: typer.Context) -> None:
    serve.run_broker(context.args)


@commands.command()
def demo(
    keep: Annotated[
        bool,
        typer.Option("--keep", help="Then leave the broker and agents running for Studio, until Ctrl-C."),
    ] = False,
) -> None:
    """Run example agents against a temporary broker, and check the outcomes."""
    from waypost_broker.demo import run_demo

    raise typer.Exit(0 if run_demo(keep) else 1)
