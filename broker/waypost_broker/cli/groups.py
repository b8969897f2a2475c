"""All of the commands, in the order of the help."""

from typing import Annotated

import typer

from waypost._version import __version__
from waypost_broker.cli import (
    access,
    activity,
    agents,
    approvals,
    artifacts,
    audit,
    broker,
    contexts,
    credentials,
    flows,
    init,
    master_keys,
    runs,
    schemas,
    secrets,
    skills,
    storage,
    tasks,
    tenants,
    tool_servers,
    tools,
    trials,
    users,
    webhooks,
)
from waypost_broker.cli.doctor import command as doctor

flows.commands.add_typer(trials.commands)

# Those with no name give their commands to `waypost` itself.
_GROUPS = (
    ("", init.commands),
    ("", broker.commands),
    ("", doctor.commands),
    ("", credentials.commands),
    ("agents", agents.commands),
    ("skills", skills.commands),
    ("schemas", schemas.commands),
    ("contexts", contexts.commands),
    ("tasks", tasks.commands),
    ("artifacts", artifacts.commands),
    ("flows", flows.commands),
    ("runs", runs.commands),
    ("approvals", approvals.commands),
    ("tool-servers", tool_servers.commands),
    ("tools", tools.commands),
    ("grants", access.grants),
    ("", access.brake),
    ("", activity.commands),
    ("users", users.commands),
    ("tenants", tenants.commands),
    ("secrets", secrets.commands),
    ("master-keys", master_keys.commands),
    ("webhooks", webhooks.commands),
    ("audit", audit.commands),
    ("storage", storage.commands),
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"waypost {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def command_line(first_word: str) -> typer.Typer:
    """Only the group that the word names, if it names one, because Typer builds all that it is given."""
    app = typer.Typer(
        callback=_root,
        help="Run a Waypost broker, or talk to one.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    named = [(name, commands) for name, commands in _GROUPS if name and name == first_word]
    for name, commands in named or _GROUPS:
        app.add_typer(commands, name=name or None)
    return app
