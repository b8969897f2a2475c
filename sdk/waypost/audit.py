"""Verifies an exported case, with no broker."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from waypost import _log_format, _merkle
from waypost.errors import LogDamaged, MalformedInput
from waypost.keys import PublicKey

__all__ = ["Case", "CaseRecord", "verify_bundle"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_RECORD = _log_format.HASHED_FIELDS | {"previous": bytes, "proof": [bytes], "payload?": bytes}
_BUNDLE = {
    "format": str,
    "tenant": str,
    "task_id": str,
    "exported_at": int,
    "exported_by": str,
    "records": [_RECORD],
    "checkpoints": [_log_format.CHECKPOINT_FIELDS],
    "key_id": str,
    "signature": bytes,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseRecord:
    """A verified record of the log. `caller` and `receiver` are set on a task's own events."""

    subject: str
    number: int
    kind: str
    actor: str
    created_at: datetime
    caller: str
    receiver: str
    context_id: str
    detail: dict[str, Any]
    payload_hash: str
    payload: bytes | None
    """None if the bundle leaves it out."""
    witnessed: bool
    """Whether the node that signed it had also written it, rather than found it in the database."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """A verified bundle. Its records are in order of time, and `key_ids` are the keys that it rests on."""

    tenant: str
    task_id: str
    exported_at: datetime
    exported_by: str
    key_ids: tuple[str, ...]
    records: tuple[CaseRecord, ...]


def verify_bundle(bundle: bytes | str, public_keys: Iterable[PublicKey]) -> Case:
    """Check a bundle against the broker's public keys, which must come from somewhere you trust.

    Raises LogDamaged if it is not what those keys signed, and MalformedInput if it is no bundle.
    """
    content = _log_format.read(bundle, _BUNDLE, "The bundle")
    if content["format"] != _log_format.CASE_FORMAT:
        raise MalformedInput(f"The bundle's format is not {_log_format.CASE_FORMAT}.")
    trusted = {key.key_id: key for key in public_keys}
    checkpoints: dict[int, list[dict[str, Any]]] = {}
    for checkpoint in content["checkpoints"]:
        what = f"The checkpoint of writer {checkpoint['writer']} through {checkpoint['through']}"
        _check_signature(checkpoint, _log_format.checkpoint_statement(checkpoint), trusted, what)
        checkpoints.setdefault(checkpoint["writer"], []).append(checkpoint)
    proven = [_prove(record, checkpoints.get(record["writer"], ())) for record in content["records"]]
    records = tuple(record for record, _ in proven)
    _check_whole(content["task_id"], records)
    statement = _log_format.case_statement(content, [digest for _, digest in proven])
    _check_signature(
        content, statement, trusted, "The bundle's heading, or the list or order of its records,"
    )
    signers = dict.fromkeys(signed["key_id"] for signed in (content, *content["checkpoints"]))
    return Case(
        tenant=content["tenant"],
        task_id=content["task_id"],
        exported_at=_time(content["exported_at"]),
        exported_by=content["exported_by"],
        key_ids=tuple(signers),
        records=records,
    )


def _check_signature(
    signed: Mapping[str, Any], statement: bytes, trusted: Mapping[str, PublicKey], what: str
) -> None:
    if not (key := trusted.get(key_id := signed["key_id"])):
        message = f"The bundle rests on the key {key_id[:100]}, which is not among the trusted keys."
        raise LogDamaged(message, key_id=key_id)
    if not key.verify(signed["signature"], statement):
        raise LogDamaged(f"{what} does not match its signature.")


def _prove(record: Mapping[str, Any], checkpoints: Sequence[Mapping[str, Any]]) -> tuple[CaseRecord, bytes]:
    what, position = f"Record {record['number']} of {record['subject'][:300]}", record["position"]
    hashed = _log_format.encode([record[name] for name in _log_format.HASHED_FIELDS])
    digest = sha256(record["previous"] + hashed).digest()
    checkpoint = next((each for each in checkpoints if each["after"] < position <= each["through"]), None)
    if not checkpoint:
        raise LogDamaged(f"{what} is under no checkpoint.")
    index, size = position - checkpoint["after"] - 1, checkpoint["through"] - checkpoint["after"]
    if _merkle.root_from(digest, index, size, record["proof"]) != checkpoint["root"]:
        raise LogDamaged(f"{what} is not the one that was signed.")
    if "payload" in record and sha256(record["payload"]).digest() != record["payload_hash"]:
        raise LogDamaged(f"{what} has a payload that does not match its hash.")
    proven = CaseRecord(
        subject=record["subject"],
        number=record["number"],
        kind=record["kind"],
        actor=record["actor"],
        created_at=_time(record["at"]),
        caller=record["owner"],
        receiver=record["agent_type"],
        context_id=record["context_id"],
        detail=json.loads(record["detail"] or "{}"),
        payload_hash=record["payload_hash"].hex(),
        payload=record.get("payload"),
        witnessed=checkpoint["witnessed"],
    )
    return proven, digest


def _check_whole(task_id: str, records: Sequence[CaseRecord]) -> None:
    """What the records themselves say must be there. This does not rest on the exporter's word."""
    counts: Counter[str] = Counter()
    parents: dict[str, str] = {}
    for record in records:
        kind, _, name = record.subject.partition("/")
        if kind in ("task", "approval"):
            counts[record.subject] += 1
            if record.number != (expected := counts[record.subject]):
                raise LogDamaged(f"Record {expected} of {record.subject} is missing or out of order.")
            if kind == "task" and record.number == 1:
                parents[name] = record.detail.get("parent_id", "")

    def is_descendant(name: str) -> bool:
        return name == task_id or (name in parents and is_descendant(parents[name]))

    needed = [f"task/{name}" for name in (task_id, *parents.values()) if name]
    for record in records:
        if record.subject.startswith("task/"):
            if (approval_id := record.detail.get("approval_id")) and "awaited_id" not in record.detail:
                needed.append(f"approval/{approval_id}")
            if (child := record.detail.get("child_id")) and is_descendant(record.subject.partition("/")[2]):
                needed.append(f"task/{child}")
    for subject in needed:
        if subject not in counts:
            raise LogDamaged(f"The records of {subject[:300]} are missing from the case.")


def _time(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)
