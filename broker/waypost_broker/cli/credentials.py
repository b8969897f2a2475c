"""The commands for keys, tokens and the caller's own identity."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
import typer

from waypost._calls import scope_text
from waypost.keys import KeyKind, generate_key, load_key, load_public_key
from waypost.v1 import credentials_pb2 as pb
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer, print_json, print_note
from waypost_broker.cli.remote import (
    DEFAULT_LIMIT,
    AsJson,
    Lifetime,
    Limit,
    Scopes,
    file_error,
    group,
    remote,
    set_word,
)

keys = group("Make signing keys, and give them to agents.")
tokens = group("Make bearer tokens. `waypost credentials` lists and revokes them.")
clients = group("Make OAuth clients. `waypost credentials` lists and revokes them.")
credentials = group("List and revoke keys, tokens, OAuth clients and certificates.")
commands = typer.Typer()
commands.add_typer(keys, name="keys")
commands.add_typer(tokens, name="tokens")
commands.add_typer(clients, name="oauth-clients")
commands.add_typer(credentials, name="credentials")

KEY_FORMS = "A PEM public key or certificate. Of a private key, only the public half is sent."
_KeyFile = Annotated[Path, typer.Argument(help=KEY_FORMS)]


def public_pem(file: Path) -> str:
    pem = file.read_bytes()
    if b"PRIVATE KEY-----" in pem:
        return load_key(file).public_key.pem
    load_public_key(pem)
    # A certificate goes whole, for its period of validity.
    return pem.decode("utf-8-sig")


@remote(commands)
async def whoami(link: Link, out: Printer) -> None:
    """Show who the broker takes you for."""
    out.record(await link.call(pb.GetCallerRequest()))


@keys.command()
def generate(
    file: Annotated[Path, typer.Argument(help="A new file, which only you will be able to read.")],
    kind: Annotated[KeyKind, typer.Option(help="The kind of key.")] = "p256",
    as_json: AsJson = False,
) -> None:
    """Write a new private key, and print its public key. No broker is needed."""
    key = generate_key(kind)
    try:
        key.save(file)
    except OSError as error:
        Printer(as_json).refusal(file_error(error))
        raise typer.Exit(1) from None
    if as_json:
        print_json(msgspec.json.encode({"credential_id": key.key_id, "public_key": key.public_key.pem}))
    else:
        print_note(f"Wrote the private key {key.key_id} to {file}.")
        print(key.public_key.pem, end="")


@remote(keys)
async def add(link: Link, out: Printer, agent_type: str, file: _KeyFile, ttl_seconds: Lifetime = 0) -> None:
    """Let an agent sign with one more key."""
    request = pb.AddKeyRequest(agent_type=agent_type, public_key=public_pem(file), ttl_seconds=ttl_seconds)
    out.record(await link.call(request))


@remote(keys)
async def rotate(
    link: Link,
    out: Printer,
    agent_type: str,
    file: _KeyFile,
    retire_others_after_seconds: Annotated[
        float, typer.Option(help="How long the agent's other keys still work.")
    ] = 3600,
    ttl_seconds: Lifetime = 0,
) -> None:
    """Add a key to an agent, and retire its other keys."""
    request = pb.AddKeyRequest(
        agent_type=agent_type,
        public_key=public_pem(file),
        ttl_seconds=ttl_seconds,
        retire_others_after_seconds=retire_others_after_seconds,
    )
    out.record(await link.call(request))


@remote(credentials, "list")
async def list_credentials(
    link: Link,
    out: Printer,
    principal: Annotated[str, typer.Option(help="Only those of this agent type or user:NAME.")] = "",
    limit: Limit = DEFAULT_LIMIT,
) -> None:
    """List keys, tokens, OAuth clients and certificates."""
    page = await link.collect(pb.ListCredentialsRequest(principal=principal), "credentials", limit)
    out.listing(page, "credentials", ("credential_id", "kind", "principal", "expires_at", "revoked_at"))


# A key's id is base64url, so it may start with a hyphen.
@remote(credentials, ignore_unknown_options=True, help_option_names=["--help"])
async def revoke(link: Link, out: Printer, credential_id: str) -> None:
    """End a credential for good, and cut its open streams."""
    out.record(await link.call(pb.RevokeCredentialRequest(credential_id=credential_id)))


@remote(tokens)
async def create(
    link: Link,
    out: Printer,
    kind: Literal["agent", "admin", "user", "enrolment"],
    principal: Annotated[
        str, typer.Argument(help="The agent type, or user:NAME for an admin or user. Optional for enrolment.")
    ] = "",
    ttl_seconds: Lifetime = 0,
) -> None:
    """Make a token and print it. The broker cannot show it again."""
    request = pb.CreateTokenRequest(principal=principal, ttl_seconds=ttl_seconds)
    set_word(request, "kind", f"{kind}-token", "KIND")
    made = await link.call(request)
    out.line(made, made.token)


@remote(tokens, "for-task")
async def create_task_token(
    link: Link,
    out: Printer,
    task_id: str,
    attempt: Annotated[int, typer.Option(help="The attempt that holds it. A task's token has its own.")] = 0,
    scopes: Scopes = None,
) -> None:
    """Print a fresh or narrower token for a task that you work on."""
    request = pb.CreateTaskTokenRequest(task_id=task_id, attempt=attempt, scope=scope_text(scopes))
    made = await link.call(request)
    out.line(made, made.token)


@remote(clients, "create")
async def create_client(link: Link, out: Printer, agent_type: str, ttl_seconds: Lifetime = 0) -> None:
    """Make an OAuth client for an agent, and print its id and secret. The broker cannot show that again."""
    made = await link.call(pb.CreateOauthClientRequest(agent_type=agent_type, ttl_seconds=ttl_seconds))
    out.line(made, f"WAYPOST_CLIENT_ID={made.client_id}", f"WAYPOST_CLIENT_SECRET={made.client_secret}")
