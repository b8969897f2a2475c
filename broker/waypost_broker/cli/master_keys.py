"""The commands that rotate the master key."""

import asyncio
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from waypost.errors import InvalidTransition, NotFound
from waypost.v1 import secrets_pb2 as pb
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer
from waypost_broker.cli.remote import file_error, group, remote
from waypost_broker.secrets import key_file

commands = group("Rotate the key that stored credentials are encrypted under: add, rotate, then remove.")

_COLUMNS = ("key_id", "state", "values", "in_key_file")
_POLL_SECONDS = 0.25

_KeyFile = Annotated[Path, Argument(help="The key file, such as waypost-data/master.key.")]


@commands.command()
def add(file: _KeyFile) -> None:
    """Add a new key to a key file, and print its id. Give the file to every node before rotating."""
    try:
        print(key_file.add(file.expanduser()))
    except OSError as error:
        raise file_error(error) from None


@remote(commands, "list")
async def list_keys(link: Link, out: Printer) -> None:
    """List the keys, with how many values each still holds."""
    out.listing(await link.call(pb.ListMasterKeysRequest()), "keys", _COLUMNS)


@remote(commands)
async def rotate(
    link: Link,
    out: Printer,
    force: Annotated[bool, Option("--force", help="Go on although the current key is lost.")] = False,
    wait_seconds: Annotated[float, Option(min=0, help="How long to wait for the values to move.")] = 60,
) -> bool:
    """Make the file's last key current, and encrypt every value anew. Exits 1 if some have yet to move."""
    listing, loop = await link.call(pb.RotateMasterKeyRequest(force=force)), asyncio.get_running_loop()
    give_up_at = loop.time() + wait_seconds
    while any(key.in_key_file for key in _retiring(listing)) and loop.time() < give_up_at:
        await asyncio.sleep(_POLL_SECONDS)
        listing = await link.call(pb.ListMasterKeysRequest())
    out.listing(listing, "keys", _COLUMNS)
    return not any(key.values for key in _retiring(listing))


@remote(commands)
async def remove(link: Link, out: Printer, file: _KeyFile, key_id: str) -> None:
    """Take a key out of a key file, if the broker no longer needs it. Older backups still do."""
    if key_id not in key_file.read(file.expanduser()):
        raise NotFound(f"{file} has no key {key_id}.")
    listing = await link.call(pb.ListMasterKeysRequest())
    if any(key.key_id == key_id and key.state != pb.MASTER_KEY_STATE_UNUSED for key in listing.keys):
        raise InvalidTransition(f"The key {key_id} is in use. `waypost master-keys list` shows for what.")
    key_file.remove(file.expanduser(), key_id)
    out.line(pb.MasterKey(key_id=key_id, state=pb.MASTER_KEY_STATE_UNUSED), f"Removed {key_id}.")


def _retiring(listing: pb.ListMasterKeysResponse) -> list[pb.MasterKey]:
    return [key for key in listing.keys if key.state == pb.MASTER_KEY_STATE_RETIRING]
