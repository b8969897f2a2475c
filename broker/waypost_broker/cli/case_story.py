"""Tells a verified case: who, for whom, made which agent do what, and when."""

from collections.abc import Iterator, Sequence

from waypost.audit import Case, CaseRecord
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker import protojson
from waypost_broker.cli.printing import print_words
from waypost_broker.cli.wording import counted

_NOT_TOLD = ("progress", "artifact", "checkpoint", "custom", "node")
_ENDINGS = ("completed", "failed", "canceled", "rejected")
_PAUSES = {"input-required": "an answer", "auth-required": "an authorisation"}
_EFFECTS = {
    "open": "is open",
    "asked": "has begun, and the tool has a question",
    "done": "is done, and will not be sent again",
    "unknown": "may or may not have taken effect",
    "free": "no longer stands in the way of a new call",
}
_SHOWN_CHARACTERS = 300


def print_story(case: Case) -> None:
    """Tasks are numbered, because their ids are too long to follow by eye."""
    openings = [record for record in case.records if _task_of(record) and record.number == 1]
    names = {_task_of(record): f"#{number}" for number, record in enumerate(openings, 1)}
    for record in openings:
        print_words(names[_task_of(record)], _task_of(record), record.receiver)
    print()
    runs = {_task_of(record) for record in openings if record.detail.get("flow_version")}
    repeats = {
        _task_of(record): first for record in case.records if (first := record.detail.get("repeat_of"))
    }
    latest: dict[str, CaseRecord] = {}
    for record in case.records:
        if not (task_id := _task_of(record)):
            sentence = f"{record.actor} {_about_other(record, names)}"
        elif record.kind in _NOT_TOLD:
            continue
        elif task_id in repeats and record.kind in ("completed", "failed"):
            sentence = _end_of_repeat(record, names[task_id], names.get(repeats[task_id], repeats[task_id]))
        else:
            sentence = _about_task(record, latest.get(task_id), names, task_id in runs)
            latest[task_id] = record
        if sentence:
            time = f"{record.created_at.isoformat(timespec='milliseconds').removesuffix('+00:00')}Z"
            print_words(time, sentence, *_content(record))
    print()
    exported = f"exported by {case.exported_by} at {case.exported_at:%Y-%m-%dT%H:%M:%SZ}"
    size = f"{counted(len(case.records), 'record')} of {counted(len(openings), 'task')}"
    print_words(f"Verified: {size} in the tenant {case.tenant}, {exported}.")
    if found := sum(not record.witnessed for record in case.records):
        print_words(f"{found} of them were signed as found in the database, not by the node that wrote them.")


def _task_of(record: CaseRecord) -> str:
    kind, _, name = record.subject.partition("/")
    return name if kind == "task" else ""


def _about_task(record: CaseRecord, before: CaseRecord | None, names: dict[str, str], is_run: bool) -> str:
    """Empty for what an approval's records or a run's nodes tell better."""
    detail, name, actor = record.detail, names[_task_of(record)], record.actor
    hashes = [("input", _short(detail.get("input_hash"))), ("output", _short(detail.get("output_hash")))]
    if not before:
        facts = [
            ("for", detail.get("end_user")),
            ("as", record.caller != actor and record.caller),
            ("within", names.get(detail.get("parent_id", ""))),
            ("node", detail.get("node_id")),
            ("flow version", detail.get("flow_version")),
            ("skill", detail.get("skill")),
            ("scopes", " ".join(detail.get("scopes", ()))),
            ("context", record.context_id),
        ]
        return _joined(f"{actor} gave {name} to {record.receiver}", [*facts, *hashes])
    facts = [("reason", detail.get("reason")), *hashes]
    if record.kind in _ENDINGS:
        # A run's actor is whoever ended its last node.
        by_itself = is_run and record.kind in ("completed", "failed")
        deed = f"The run {name} {record.kind}" if by_itself else f"{actor} {record.kind} {name}"
        return _joined(deed, [*facts, ("reported tokens", detail.get("tokens"))])
    if first := detail.get("repeat_of"):
        return f"{name} was not sent, because it repeats {names.get(first, first)}"
    if is_run or "approval_id" in detail or "approval_id" in before.detail:
        return ""
    if record.kind == "working":
        return _joined(f"{actor} began {name}", [("attempt", detail.get("attempt")), *facts])
    if record.kind in _PAUSES:
        return f"{actor} asked for {_PAUSES[record.kind]} in {name}"
    deed = f"answered {name}" if before.kind in _PAUSES else f"put {name} back in the queue"
    return _joined(f"{actor} {deed}", facts)


def _end_of_repeat(record: CaseRecord, name: str, first: str) -> str:
    """Its actor only asked again, or ended the first call."""
    deed = (
        f"was given the result of {first}"
        if record.kind == "completed"
        else f"failed, as a repeat of {first}"
    )
    facts = [("reason", record.detail.get("reason")), ("output", _short(record.detail.get("output_hash")))]
    return _joined(f"{name} {deed}", facts)


def _about_other(record: CaseRecord, names: dict[str, str]) -> str:
    (kind, _, name), detail = record.subject.partition("/"), dict(record.detail)
    task = names.get(detail.pop("task_id", "") or name.partition("/")[0], "")
    if kind == "approval":
        asked = (
            "asked for the approval" if detail["kind"] == "action" else f"raised the {detail['kind']} entry"
        )
        verb = {"pending": asked, "void": "voided"}.get(record.kind, record.kind)
        facts = [("input", _short(detail.get("input_hash"))), ("delivered by", detail.get("delivered_by"))]
        return _joined(f"{verb} {name}", [("for", task), *facts])
    if kind == "task-effect" and "key_hash" in detail:
        deed = f"noted in the ledger that {task} {_EFFECTS.get(record.kind, record.kind)}"
        return _joined(deed, [("key", _short(detail["key_hash"]))])
    if record.kind == "secret-fetched":
        secret = detail["target"].removeprefix("secret:")
        deed = f"fetched version {detail['version']} of the secret {secret}"
        return _joined(deed, [("in", task), ("for", detail["end_user"])])
    if kind == "context":
        return _joined(f"wrote version {record.number} of {name}", [("in", task)])
    if record.kind == "erased":
        return f"erased the content of {task if kind == 'task-erasure' else name}"
    return _joined(
        f"recorded {record.kind}", [("in", task), ("about", name.partition("/")[2]), *detail.items()]
    )


def _joined(deed: str, facts: Sequence[tuple[str, object]]) -> str:
    return ", ".join([deed, *(f"{label} {value}" for label, value in facts if value)])


def _short(digest: str | None) -> str | None:
    return digest and f"sha256:{digest[:12]}"


def _content(record: CaseRecord) -> Iterator[str]:
    if not record.payload:
        return
    if record.subject.startswith("approval/") and record.number > 1:
        yield record.payload.decode(errors="replace")[:_SHOWN_CHARACTERS]
    elif _task_of(record):
        event = TaskEvent.FromString(record.payload)
        said = (part.text or protojson.encode(part).decode() for part in event.message.parts)
        for text in (event.input.decode(), *said, event.output.decode(), event.error.message):
            yield text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
