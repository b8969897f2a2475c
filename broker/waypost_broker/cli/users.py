"""The commands for people's accounts."""

from typing import Annotated

from typer import Option

from waypost.errors import AlreadyExists, InvalidRequest, NotFound
from waypost.v1 import users_pb2 as pb
from waypost_broker.checks import account_name
from waypost_broker.cli.link import Link
from waypost_broker.cli.passwords import read_password
from waypost_broker.cli.printing import Printer
from waypost_broker.cli.remote import DEFAULT_LIMIT, Clear, Limit, group, remote

commands = group("Keep people's accounts, and sign in. A password comes from a prompt or standard input.")

_ROLES = "admin, author, approver, auditor or agent"


@remote(commands)
async def add(
    link: Link,
    out: Printer,
    name: str,
    role: Annotated[list[str], Option(help=f"{_ROLES}. Repeatable.")],
    grant: Annotated[list[str] | None, Option(help="Such as flow:refund. Repeatable.")] = None,
    no_password: Annotated[
        bool, Option("--no-password", help="The user will need a token from `tokens create user`.")
    ] = False,
) -> None:
    """Add a user, and ask for their password."""
    await _require_free(link, name)
    password = ""
    if not no_password:
        password = await _new_password(link)
        # The prompt may have stood open for long.
        await _require_free(link, name)
    out.record(await link.call(pb.SaveUserRequest(name=name, roles=role, grants=grant, password=password)))


@remote(commands)
async def update(
    link: Link,
    out: Printer,
    name: str,
    role: Annotated[list[str] | None, Option(help=f"{_ROLES}, in place of their roles. Repeatable.")] = None,
    grant: Annotated[
        list[str] | None, Option(help="Such as flow:refund, in place of their grants. Repeatable.")
    ] = None,
    clear: Clear = None,
    new_password: Annotated[bool, Option("--new-password", help="Ask for a new password.")] = False,
) -> None:
    """Change a user's roles, grants or password, which revokes their tokens."""
    if not (role or grant or clear or new_password):
        raise InvalidRequest("Give --role, --grant, --clear or --new-password.")
    request = pb.SaveUserRequest(name=name, roles=role, grants=grant, clear=clear)
    await _change(link, out, request, new_password)


@remote(commands, "list")
async def list_users(link: Link, out: Printer, limit: Limit = DEFAULT_LIMIT) -> None:
    """List the users."""
    page = await link.collect(pb.ListUsersRequest(), "users", limit)
    out.listing(page, "users", ("name", "roles", "grants", "disabled", "has_password", "created_at"))


@remote(commands)
async def disable(link: Link, out: Printer, name: str) -> None:
    """Shut a user out, and revoke their tokens."""
    await _change(link, out, pb.SaveUserRequest(name=name, disabled=True))


@remote(commands)
async def enable(link: Link, out: Printer, name: str) -> None:
    """Let a disabled user sign in again."""
    await _change(link, out, pb.SaveUserRequest(name=name, disabled=False))


@remote(commands, "sign-in", anonymous=True)
async def sign_in(
    link: Link,
    out: Printer,
    name: str,
    tenant: Annotated[str, Option(help="The tenant that the account is in.")] = "default",
) -> None:
    """Trade a password for a token that lasts 12 hours, and print it. No other credential is needed."""
    made = await link.call(pb.SignInRequest(name=name, tenant=tenant, password=read_password(is_new=False)))
    out.line(made, made.token)


async def _change(link: Link, out: Printer, request: pb.SaveUserRequest, new_password: bool = False) -> None:
    if not await _exists(link, request.name):
        raise NotFound(f"There is no user {request.name}. `waypost users add` makes one.")
    if new_password:
        request.password = await _new_password(link)
    out.record(await link.call(request))


async def _new_password(link: Link) -> str:
    # The prompt blocks the event loop, and the broker drops a session that falls silent.
    await link.hang_up()
    return read_password(is_new=True)


async def _require_free(link: Link, name: str) -> None:
    """The broker has one call for adding and changing, so a name that is taken would lose its password."""
    if await _exists(link, name):
        raise AlreadyExists(f"There is a user {name} already. `waypost users update` changes one.")


async def _exists(link: Link, name: str) -> bool:
    return account_name(name) in [user.name async for user in link.list_users()]
