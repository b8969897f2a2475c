"""What the commands that call a broker share: their connection options and their arguments' forms."""

import asyncio
import contextlib
import dataclasses
import functools
import inspect
import os
import sys
import time
from collections.abc import Callable, Collection, Coroutine, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from google.protobuf.message import Message

from waypost.errors import InvalidRequest, Unavailable, WaypostError
from waypost_broker import protojson
from waypost_broker.cli.link import Link
from waypost_broker.cli.plain_link import PlainLink
from waypost_broker.cli.printing import Printer
from waypost_broker.config import Storage

Command = Callable[..., Coroutine[Any, Any, bool | None]]
"""Takes a Link, a Printer and its own parameters. Returning False makes the exit status 1."""

JSON_FORMS = "JSON text, @FILE, or - for standard input."
SECRET_FORMS = "Text, @FILE, or - for standard input. Other users can see a command line."
DEFAULT_LIMIT = 1000
NEEDS_A_PERSON = 3
"""The exit status when nothing has failed, but someone has to look."""

_CREDENTIAL_OPTIONS = ("token", "key_file", "client_id", "client_secret", "dev_user", "data_dir")
_RETRY_SECONDS = 0.1
_DEFAULT_DATA_DIR = Path(Storage().data_dir)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, as REST gives it.")]
Limit = Annotated[int, typer.Option(min=1, help="The most items to list.")]
Intent = Annotated[str, typer.Option(help="Why the call is made, such as data_enrichment.")]
IdempotencyKey = Annotated[str, typer.Option(help="Repeating the command with this key has no new effect.")]
Metadata = Annotated[str, typer.Option(help=f"An object of labels: {JSON_FORMS}")]
Reason = Annotated[str, typer.Option(help="Why, for the record.")]
Scopes = Annotated[
    list[str] | None,
    typer.Option("--scope", help="Pass on only this one of your scopes. Repeatable. '' passes on none."),
]
Clear = Annotated[list[str] | None, typer.Option(help="A field to empty, as REST names it. Repeatable.")]
ConfigFile = Annotated[Path | None, typer.Option(help="The broker's settings file.")]
DatabaseUrl = Annotated[str | None, typer.Option(help="A postgresql:// URL, in place of SQLite.")]
Lifetime = Annotated[float, typer.Option(help="It expires this long from now.")]


def group(help_text: str) -> typer.Typer:
    return typer.Typer(help=help_text, no_args_is_help=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """What every command that calls a broker takes, after its own parameters."""

    as_json: AsJson = False
    address: Annotated[
        str | None,
        typer.Option(
            help="The broker's gRPC address, or several with commas. Else WAYPOST_ADDRESS or 127.0.0.1:50051."
        ),
    ] = None
    token: Annotated[str | None, typer.Option(help="A bearer token. Else WAYPOST_TOKEN.")] = None
    key_file: Annotated[
        Path | None, typer.Option(help="A private key to sign with. Else WAYPOST_KEY_FILE.")
    ] = None
    client_id: Annotated[
        str | None, typer.Option(help="Log in as this OAuth client. Else WAYPOST_CLIENT_ID.")
    ] = None
    client_secret: Annotated[str | None, typer.Option(help="Its secret. Else WAYPOST_CLIENT_SECRET.")] = None
    dev_user: Annotated[
        str, typer.Option(help="Be user:NAME, with no credential, to a broker that runs with --dev.")
    ] = ""
    tls: Annotated[bool, typer.Option("--tls", help="Use TLS, trusting the public authorities.")] = False
    ca_file: Annotated[
        Path | None, typer.Option(help="Use TLS, trusting these authorities. Else WAYPOST_CA_FILE.")
    ] = None
    tls_cert_file: Annotated[
        Path | None, typer.Option(help="A TLS client certificate. Else WAYPOST_TLS_CERT_FILE.")
    ] = None
    tls_key_file: Annotated[
        Path | None, typer.Option(help="Its key, if that is in another file. Else WAYPOST_TLS_KEY_FILE.")
    ] = None
    data_dir: Annotated[
        Path | None,
        typer.Option(envvar="WAYPOST_DATA_DIR", readable=False, help="A local broker's data directory."),
    ] = None

    @property
    def admin_token_file(self) -> Path:
        return (self.data_dir or _DEFAULT_DATA_DIR).expanduser() / "admin.token"

    def link(self, *, anonymous: bool = False) -> Link:
        if self.dev_user and (self.token or self.key_file or self.client_id):
            raise InvalidRequest("--dev-user does not go with --token, --key-file or --client-id.")
        security: dict[str, Any] = {
            "tls": self.tls,
            "ca_file": self.ca_file,
            "tls_cert_file": self.tls_cert_file,
            "tls_key_file": self.tls_key_file,
        }
        if anonymous or self.dev_user:
            return PlainLink(self.address, dev_user=self.dev_user, **security)
        return Link(
            self.address,
            key=self.key_file,
            token=self.token,
            client_id=self.client_id,
            client_secret=self.client_secret,
            **security,
        )


_SHARED = tuple(inspect.signature(Options).parameters.values())


def remote(
    commands: typer.Typer,
    name: str | None = None,
    *,
    anonymous: bool = False,
    patience_seconds: float = 0,
    **parsing: Any,
) -> Callable[[Command], Command]:
    """Adds a command to the group, and connects for it. A broker that is starting gets `patience_seconds`."""

    def add(command: Command) -> Command:
        @functools.wraps(command)
        async def connected(options: Options, out: Printer, /, **arguments: Any) -> bool | None:
            deadline = time.monotonic() + patience_seconds
            while True:
                async with options.link(anonymous=anonymous) as link:
                    link.show_parts(out.as_json)
                    try:
                        await link.open(options.admin_token_file)
                    except Unavailable:
                        if time.monotonic() >= deadline:
                            raise
                    else:
                        return await command(link, out, **arguments)
                await asyncio.sleep(_RETRY_SECONDS)

        add_command(commands, connected, name, _CREDENTIAL_OPTIONS if anonymous else (), **parsing)
        return command

    return add


def add_command(
    commands: typer.Typer,
    command: Command,
    name: str | None = None,
    left_out: Collection[str] = (),
    **parsing: Any,
) -> None:
    """The command takes Options in place of a Link."""
    own = list(inspect.signature(command).parameters.values())[2:]
    shared = [each for each in _SHARED if each.name not in left_out]

    def run(**arguments: Any) -> None:
        options = Options(**{parameter.name: arguments.pop(parameter.name) for parameter in shared})
        out = Printer(options.as_json)
        try:
            with refusing_bad_arguments():
                has_failed = asyncio.run(command(options, out, **arguments)) is False
        except WaypostError as error:
            out.refusal(error)
            has_failed = True
        if has_failed:
            raise typer.Exit(1)

    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}
    commands.command(name or command.__name__, help=command.__doc__, context_settings=parsing)(run)


@contextlib.contextmanager
def refusing_bad_arguments() -> Iterator[None]:
    try:
        yield
    except (WaypostError, BrokenPipeError):
        raise
    except OSError as error:
        raise file_error(error) from None
    except ValueError as error:
        # How the client and protobuf refuse an argument.
        raise InvalidRequest(str(error)) from None


def file_error(error: OSError) -> InvalidRequest:
    return InvalidRequest(f"{error.filename}: {error.strerror}.")


def read_file(name: str) -> bytes:
    return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()


def read_json(argument: str) -> bytes:
    """The bytes go to the broker as they are, so it alone judges them."""
    if argument != "-" and not argument.startswith("@"):
        return os.fsencode(argument)
    # Empty bytes would read as a field that was not given.
    if not (content := read_file(argument.removeprefix("@"))):
        raise InvalidRequest(f"{'Standard input' if argument == '-' else argument[1:]} is empty.")
    return content


def read_secret(argument: str) -> str:
    try:
        secret = read_json(argument).decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise InvalidRequest("The secret is not UTF-8. Save it as UTF-8.") from None
    if argument and not secret:
        raise InvalidRequest("The secret is blank.")
    return secret


def set_word(request: Message, field: str, word: str, option: str) -> None:
    """Set an enum field from its word, such as `input-required`, if one was given."""
    if word:
        descriptor: Any = request.DESCRIPTOR
        setattr(request, field, protojson.read_text(descriptor.fields_by_name[field], word, option))
