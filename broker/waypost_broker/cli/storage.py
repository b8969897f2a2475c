"""The commands that work on a broker's storage itself."""

import asyncio
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from waypost.errors import Unavailable
from waypost_broker.cli.printing import print_note, print_words
from waypost_broker.cli.remote import ConfigFile, DatabaseUrl, group
from waypost_broker.cli.wording import counted

# The other commands should not wait for the databases' libraries to be imported.
if TYPE_CHECKING:
    from waypost_broker.backup.copies import Storage
    from waypost_broker.backup.folder import Folder, Manifest

commands = group("Back up, restore, or move to PostgreSQL. These take the settings of `waypost serve`.")

_DataDir = Annotated[Path | None, Option(help="The broker's data directory.")]
_Backup = Annotated[Path, Argument(help="A folder from `waypost storage backup`.")]


@commands.command()
def backup(
    folder: Annotated[Path, Argument(help="A new folder, which only you will be able to read.")],
    config: ConfigFile = None,
    data_dir: _DataDir = None,
    database_url: DatabaseUrl = None,
    keys: Annotated[bool, Option(help="Include the admin token, and the broker's and master keys.")] = True,
    artifacts: Annotated[bool, Option(help="Include the content of stored artifacts.")] = True,
) -> None:
    """Save the database as of one moment, with its keys and artifacts. Brokers may keep running."""
    with _file_errors():
        storage = _storage(config, data_dir, database_url)
        manifest = asyncio.run(storage.back_up(_folder(folder), keys=keys, artifacts=artifacts))
    _report("Saved", manifest)


@commands.command()
def verify(folder: _Backup) -> None:
    """Check that a backup is whole, and that this release can restore it."""
    with _file_errors():
        _report("Verified", _folder(folder).verify())


@commands.command()
def restore(
    folder: _Backup, config: ConfigFile = None, data_dir: _DataDir = None, database_url: DatabaseUrl = None
) -> None:
    """Fill an empty database of either kind from a backup. Nothing is overwritten."""
    with _file_errors():
        _report("Restored", asyncio.run(_storage(config, data_dir, database_url).restore(_folder(folder))))


@commands.command()
def move(
    url: Annotated[str, Argument(help="The postgresql:// URL of an empty database.")],
    config: ConfigFile = None,
    data_dir: _DataDir = None,
) -> None:
    """Copy a stopped broker's SQLite database to PostgreSQL. Its keys and artifacts stay where they are."""
    with _file_errors():
        asyncio.run(_storage(config, data_dir, None).move_to(url))
    print_words(
        "Copied. From now on, give the broker the same data directory, and that URL as --database-url,"
        " WAYPOST_DATABASE_URL or storage.database_url."
    )


def _storage(config: Path | None, data_dir: Path | None, database_url: str | None) -> "Storage":
    from waypost_broker.backup.copies import Storage
    from waypost_broker.settings import load_config

    return Storage(load_config(config, {"data_dir": data_dir, "database_url": database_url}, os.environ))


def _folder(path: Path) -> "Folder":
    from waypost_broker.backup.folder import Folder

    return Folder(path.expanduser())


@contextlib.contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"{error.filename or 'The copy stopped'}: {error.strerror or error}.") from None


def _report(verb: str, manifest: "Manifest") -> None:
    has_keys = "node/broker.key" in manifest.files
    print_words(
        f"{verb} {counted(sum(manifest.rows.values()), 'row')} as of {manifest.created_at},"
        f" {'with' if has_keys else 'without'} keys and {'with' if manifest.has_artifacts else 'without'}"
        " artifacts."
    )
    for digest in manifest.missing_artifacts:
        print_note(f"It lacks the artifact content {digest}, which was lost, or deleted during the backup.")
