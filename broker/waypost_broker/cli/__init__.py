"""The `waypost` command."""

import atexit
import gc
import sys

from waypost.errors import WaypostError
from waypost_broker.cli.serve import run_broker


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    first_word = sys.argv[1] if sys.argv[1:] else ""
    try:
        if first_word == "serve":
            run_broker(sys.argv[2:])
        else:
            _run_command(first_word)
    except WaypostError as error:
        from waypost_broker.cli.printing import print_refusal

        print_refusal(error)
        sys.exit(1)


def _run_command(first_word: str) -> None:
    """A quarter of a short command's time would go to collections over what its imports made."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        from waypost_broker.cli.groups import command_line

        command_line(first_word)(prog_name="waypost")
    finally:
        gc.set_threshold(*usual)
