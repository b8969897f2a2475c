"""The commands for the audit trail."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from typer import Argument, Option

from waypost import _log_format
from waypost._audit_calls import read_saved
from waypost.audit import verify_bundle
from waypost.errors import InvalidKey, WaypostError
from waypost.keys import PublicKey, load_public_key
from waypost.v1 import audit_pb2 as pb
from waypost_broker import protojson
from waypost_broker.cli.case_story import print_story
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer, print_json, print_note, print_words
from waypost_broker.cli.remote import DEFAULT_LIMIT, AsJson, Limit, file_error, group, remote, set_word
from waypost_broker.cli.wording import counted

commands = group("Search, sign, verify and export the event log.")

_LONGEST_VERIFICATION_SECONDS = 3600
_LONGEST_EXPORT_SECONDS = 600
_PEM = re.compile(r"-----BEGIN [A-Z ]+-----.*?-----END [A-Z ]+-----", re.DOTALL)
_KEY_HELP = "Trust only the keys in this file: PEM public keys, or a saved checkpoint. Repeatable."

_Since = Annotated[str, Option(help="At or after this time, such as 2030-01-31T12:00:00Z.")]
_Until = Annotated[str, Option(help="Before this time.")]
_NewFile = Annotated[Path, Argument(help="A new file, which only you will be able to read.")]


@remote(commands)
async def search(
    link: Link,
    out: Printer,
    caller: Annotated[str, Option(help="Who submitted it: an agent, a flow or user:NAME.")] = "",
    receiver: Annotated[str, Option(help="The agent, flow or tool:NAME that it was for.")] = "",
    end_user: Annotated[str, Option(help="The person that it was done for, as user:NAME.")] = "",
    task_id: Annotated[str, Option(help="Only this task.")] = "",
    state: Annotated[str, Option(help="Only those in this state, such as failed.")] = "",
    since: _Since = "",
    until: _Until = "",
    limit: Limit = DEFAULT_LIMIT,
) -> bool:
    """List tasks, runs and tool calls, newest first. Exits 1 if a task's row disagrees with the log."""
    request = pb.SearchAuditRequest(caller=caller, receiver=receiver, end_user=end_user, task_id=task_id)
    set_word(request, "state", state, "--state")
    _set_period(request, since, until)
    page = await link.collect(request, "records", limit)
    columns = ("task_id", "created_at", "caller", "receiver", "end_user", "state", "parent_task_id")
    out.listing(page, "records", columns)
    if not page.records and not out.as_json:
        if end_user and not end_user.startswith("user:"):
            print_note(f"A person's name starts with user:. Try --end-user user:{end_user}.")
        if receiver and not receiver.startswith("tool:"):
            print_note(f"A tool's name starts with tool:. If this is one, try --receiver tool:{receiver}.")
    problems = [f"{record.task_id}: {problem}" for record in page.records for problem in record.problems]
    for problem in problems:
        print_note(problem)
    return not problems


@remote(commands)
async def events(
    link: Link,
    out: Printer,
    subject: Annotated[str, Option(help="Such as agent/scorer, or credential/ for all of that kind.")] = "",
    actor: Annotated[str, Option(help="Who caused it.")] = "",
    kind: Annotated[str, Option(help="What happened, such as revoked.")] = "",
    target: Annotated[str, Option(help="What was fetched or read, such as secret:orders_db.")] = "",
    since: _Since = "",
    until: _Until = "",
    limit: Limit = DEFAULT_LIMIT,
) -> None:
    """List the events of credentials, agents, flows, contexts, approvals and the like, newest first."""
    request = pb.SearchAuditEventsRequest(subject=subject, actor=actor, kind=kind, target=target)
    _set_period(request, since, until)
    page = await link.collect(request, "events", limit)
    out.listing(page, "events", ("created_at", "subject", "number", "kind", "actor", "detail"))


@remote(commands)
async def checkpoint(link: Link, out: Printer, file: _NewFile) -> None:
    """Have the log signed, and save that with the broker's public keys. Keep it away from the database."""
    signed = await link.call(pb.CheckpointLogRequest(), _LONGEST_EXPORT_SECONDS)
    _save(file, _log_format.write_checkpoints(signed.checkpoints, signed.public_keys))
    key_ids = ", ".join(load_public_key(pem).key_id for pem in signed.public_keys)
    out.line(signed, f"Saved {counted(len(signed.checkpoints), 'checkpoint')} to {file}. Keys: {key_ids}")


@remote(commands)
async def verify(
    link: Link,
    out: Printer,
    saved: Annotated[
        list[Path] | None, Option("--checkpoint", help="The log must hold all that this covers. Repeatable.")
    ] = None,
    key: Annotated[list[Path] | None, Option("--public-key", help=_KEY_HELP)] = None,
) -> bool:
    """Check the whole log. Exits 1 if a record was edited, removed or moved."""
    request = pb.VerifyLogRequest(public_keys=[each.pem for each in _read_keys(key or ())])
    for file in saved or ():
        request.checkpoints.extend(read_saved(file.read_bytes(), str(file)))
    verdict = await link.call(request, _LONGEST_VERIFICATION_SECONDS)
    out.record(verdict)
    if verdict.unwitnessed_events and not out.as_json:
        print_note("Some records were signed as found in the database. A crash leaves a few seconds of them.")
    if not verdict.keys_pinned and not out.as_json:
        print_note("The trusted keys came from the database. Give --public-key to trust only your own copy.")
    return bool(verdict.intact)


@remote(commands)
async def export(
    link: Link,
    out: Printer,
    task_id: str,
    file: _NewFile,
    payloads: Annotated[bool, Option("--payloads", help="Include inputs, messages and outputs.")] = False,
) -> None:
    """Save a task with its ancestors and descendants as a bundle, for `waypost audit verify-bundle`."""
    request = pb.ExportCaseRequest(task_id=task_id, payloads=payloads)
    bundle = (await link.call(request, _LONGEST_EXPORT_SECONDS)).bundle
    _save(file, msgspec.json.format(bundle, indent=1) + b"\n")
    if out.as_json:
        print_json(
            msgspec.json.encode({"task_id": task_id, "file": os.fsencode(file).decode(errors="replace")})
        )
    else:
        print_words(f"Saved the case of {task_id} to {file}.")


@commands.command("verify-bundle")
def verify_exported(
    file: Annotated[Path, Argument(help="A bundle from `waypost audit export`.")],
    key: Annotated[list[Path], Option("--public-key", help=_KEY_HELP)],
    as_json: AsJson = False,
) -> None:
    """Check a bundle and tell its story. No broker is needed. Exits 1 if it was changed."""
    try:
        sources = {each.key_id: (each, source) for source in key for each in _read_keys([source])}
        case = verify_bundle(file.read_bytes(), [each for each, _ in sources.values()])
    except (WaypostError, OSError) as error:
        Printer(as_json).refusal(file_error(error) if isinstance(error, OSError) else error)
        raise typer.Exit(1) from None
    if as_json:
        print_json(msgspec.json.format(msgspec.json.encode(case), indent=2))
        return
    print_story(case)
    for key_id in case.key_ids:
        print_words(f"Trusted key: {key_id}, from {sources[key_id][1]}")


def _set_period(request: Any, since: str, until: str) -> None:
    for field, text in (("since", since), ("until", until)):
        if text:
            moment = protojson.read_text(request.DESCRIPTOR.fields_by_name[field], text, f"--{field}")
            getattr(request, field).CopyFrom(moment)


def _read_keys(files: Sequence[Path]) -> list[PublicKey]:
    keys: list[PublicKey] = []
    for file in files:
        content = file.read_bytes()
        if b"{" in content:
            pems = _log_format.read_checkpoints(content, str(file))[1]
        else:
            pems = _PEM.findall(content.decode(errors="replace"))
        if not pems:
            raise InvalidKey(f"{file} holds no PEM public key in ASCII or UTF-8.")
        try:
            keys += map(load_public_key, pems)
        except InvalidKey as error:
            raise InvalidKey(f"{file}: {error.message}.") from None
    return keys


def _save(file: Path, content: bytes) -> None:
    """Never over an older one, which may be the only proof of what the log once held."""
    file.touch(0o600, exist_ok=False)
    file.write_bytes(content)
