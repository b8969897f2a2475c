"""`waypost serve`. It reads its own flags, because Typer would add a fifth to a broker's start."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

SUMMARY = "Run the broker until it gets SIGTERM or SIGINT."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("waypost serve", description=SUMMARY, allow_abbrev=False)
    add = parser.add_argument
    add("--config", type=Path, metavar="FILE", help="A YAML or JSON settings file.")
    add("--host", help="The address to listen on. 127.0.0.1 if unset.")
    add("--port", type=int, help="The HTTP port. 8080 if unset; 0 picks one.")
    add("--grpc-port", type=int, metavar="PORT", help="The gRPC port. 50051 if unset; 0 picks one.")
    add("--data-dir", type=Path, metavar="FOLDER", help="Holds SQLite, keys and the admin token.")
    add("--database-url", metavar="URL", help="A postgresql:// URL, in place of SQLite.")
    add("--workers", type=int, metavar="N", help="Nodes on these ports. Needs PostgreSQL.")
    add(
        "--dev",
        action=argparse.BooleanOptionalAction,
        help="Treat unsigned calls as an admin's. Loopback only.",
    )
    return parser


def run_broker(words: Sequence[str]) -> None:
    flags = vars(_parser().parse_args(words))
    # What the imports make lives for good, so collections would only slow them down.
    gc.disable()
    _import_structlog_alone()
    # The other commands should not wait for the broker to be imported, and the settings import much of it.
    from waypost_broker.settings import load_config

    settings = load_config(flags.pop("config"), flags, os.environ)

    from waypost_broker.process import run

    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    run(settings)


def _import_structlog_alone() -> None:
    """It would load rich, a tenth of the start, for a renderer that the broker never uses."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        import_module("structlog")
        del sys.modules["rich"]
