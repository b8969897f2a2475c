"""Decides which checks apply, and runs them in the order in which things depend on each other."""

import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from waypost.errors import WaypostError
from waypost_broker.cli.doctor import connection, database, files, installation
from waypost_broker.cli.doctor.findings import Finding, ok, problem, skipped
from waypost_broker.cli.remote import Options
from waypost_broker.config import Server
from waypost_broker.settings import load_config


async def examine(
    options: Options, config_file: Path | None, flags: dict[str, Any]
) -> AsyncIterator[Finding]:
    for finding in installation.check_python():
        yield finding
    try:
        config = load_config(config_file, flags, os.environ)
    except WaypostError as fault:
        yield problem(
            "settings", fault.message, "Correct that and run this again: the other checks need them."
        )
        return
    named = config_file or os.environ.get("WAYPOST_CONFIG")
    yield ok("settings", f"{f'{named} and the' if named else 'The'} WAYPOST_* variables are valid.")
    for finding in installation.check_extras(config):
        yield finding

    address = options.address or os.environ.get("WAYPOST_ADDRESS")
    data_dir = Path(config.storage.data_dir).expanduser()
    if address and not (named or config.storage.database_url or os.path.lexists(data_dir)):
        yield skipped(
            "storage", "No broker keeps its data here. For one that does, give --config or --data-dir."
        )
    else:
        for finding in files.check_files(config, data_dir):
            yield finding
        yield await database.check_database(config)
    has_port = bool(flags["port"]) or config.server.port != Server().port
    async for finding in connection.check_broker(options, address, has_port, config, data_dir):
        yield finding
