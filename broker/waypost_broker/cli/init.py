"""`waypost init`, which makes a small agent project from the templates in `project`."""

import json
import os
import re
import shlex
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Annotated
from urllib.parse import quote

from typer import Argument, Option

from waypost.errors import AlreadyExists
from waypost_broker import checks
from waypost_broker.cli.printing import print_words
from waypost_broker.cli.remote import file_error, group

commands = group("")

_FILES = (
    "agent.py",
    "input.yaml",
    "output.yaml",
    "test_agent.py",
    "requirements.txt",
    ".gitignore",
    "README.md",
)
_FALLBACK_NAME = "greeter"
_LONGEST_NAME = 40
_LONGEST_SCHEMA_STEM = 100


@commands.command()
def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="It is made if need be.")] = Path(),
    agent_type: Annotated[str, Option(help="The agent's name. Else it is made from the folder's.")] = "",
) -> None:
    """Make a working agent project. No file is overwritten."""
    agent_type = checks.name(agent_type or _name_from(folder), "--agent-type")
    steps = [
        "waypost serve &",
        f"waypost agents enrol {agent_type}",
        "python agent.py &",
        f"""waypost tasks submit {agent_type} '{{"user_name": "Ada"}}' --wait""",
    ]
    values = {
        "agent_type": agent_type,
        "schema_name": agent_type[:_LONGEST_SCHEMA_STEM],
        "requirement": _requirement(),
        "steps": "\n".join(steps),
    }
    if taken := [name for name in _FILES if os.path.lexists(folder / name)]:
        raise AlreadyExists(
            f"{folder} already has {', '.join(taken)}. Nothing was written: name a new folder."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            template = files(__package__).joinpath("project", f"{name.lstrip('.')}.txt").read_text("utf-8")
            with (folder / name).open("x", encoding="utf-8") as file:
                file.write(Template(template).substitute(values))
    except OSError as error:
        raise file_error(error) from None
    if not folder.samefile("."):
        # `cd` would take a leading hyphen for an option.
        steps.insert(0, shlex.join(["cd", f"./{folder}" if str(folder).startswith("-") else str(folder)]))
    print_words(f"Made the agent {agent_type}. To run it:")
    for step in steps:
        print_words(f"  {step}")


def _name_from(folder: Path) -> str:
    words = re.findall("[a-z0-9_]+", folder.resolve().name.lower())
    return "-".join(words).lstrip("_-")[:_LONGEST_NAME].rstrip("-") or _FALLBACK_NAME


def _requirement() -> str:
    """Where this Waypost came from, as PEP 610 records it. An index may hold another project of its name."""
    from importlib.metadata import distribution

    if not (record := distribution("waypost").read_text("direct_url.json")):
        return "# Add the path of Waypost's wheel or source folder here. It is on no package index."
    origin = json.loads(record)
    url = quote(origin["url"], safe="%/:@+?=&[]${}")
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        url += f"#subdirectory={quote(subdirectory)}"
    line = f"-e {url}" if origin.get("dir_info", {}).get("editable") else f"waypost @ {url}"
    return f"# Waypost is on no package index. This is where yours came from.\n{line}"
