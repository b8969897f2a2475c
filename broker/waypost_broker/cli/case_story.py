"""Tells a verified case: who, for whom, made which agent do what, and when."""

from collections.abc import Iterator, Sequence

from waypost.audit import Case, CaseRecord
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker import protojson
from waypost_broker.cli.printing import print_words
from waypost_broker.cli.wording import counted

_NOT_TOLD = ("progress", "artifact", "checkpoint", "custom", "node")
_DEEDS = {
    "working": "began",
    "completed": "completed",
    "canceled": "canceled",
    "rejected": "rejected",
    "failed": "failed",
    "input-required": "asked a question in",
    "auth-required": "asked for an authorisation in",
}
_SHOWN_CHARACTERS = 300


def print_story(case: Case) -> None:
    """Tasks are numbered, because their ids are too long to follow by eye."""
    openings = [record for record in case.records if _task_of(record) and record.number == 1]
    names = {_task_of(record): f"#{number}" for number, record in enumerate(openings, 1)}
    for record in openings:
        print_words(names[_task_of(record)], _task_of(record), record.receiver)
    print()
    for record in case.records:
        if not (_task_of(record) and record.kind in _NOT_TOLD):
            sentence = _about_task(record, names) if _task_of(record) else _about_other(record, names)
            time = f"{record.created_at.isoformat(timespec='milliseconds').removesuffix('+00:00')}Z"
            print_words(time, f"{record.actor} {sentence}", *_content(record))
    print()
    exported = f"exported by {case.exported_by} at {case.exported_at:%Y-%m-%dT%H:%M:%SZ}"
    size = f"{counted(len(case.records), 'record')} of {counted(len(openings), 'task')}"
    print_words(f"Verified: {size} in the tenant {case.tenant}, {exported}.")
    if found := sum(not record.witnessed for record in case.records):
        print_words(f"{found} of them were signed as found in the database, not by the node that wrote them.")


def _task_of(record: CaseRecord) -> str:
    kind, _, name = record.subject.partition("/")
    return name if kind == "task" else ""


def _about_task(record: CaseRecord, names: dict[str, str]) -> str:
    detail, name = record.detail, names[_task_of(record)]
    if record.number == 1:
        parent = names.get(detail.get("parent_id", ""))
        deed = f"gave {name} to {record.receiver}"
        facts = [
            ("for", detail.get("end_user")),
            ("on behalf of", record.caller != record.actor and record.caller),
            ("within", parent),
            ("as node", detail.get("node_id")),
            ("flow version", detail.get("flow_version")),
            ("skill", detail.get("skill")),
            ("scopes", " ".join(detail.get("scopes", ()))),
            ("context", record.context_id),
        ]
    elif approval_id := detail.get("approval_id"):
        deed, facts = f"had {name} held", [("for", approval_id)]
    else:
        deed = f"{_DEEDS[record.kind]} {name}" if record.kind in _DEEDS else f"put {name} back in the queue"
        facts = [
            ("attempt", record.kind == "working" and detail.get("attempt")),
            ("reason", detail.get("reason")),
        ]
    facts += [("input", _short(detail.get("input_hash"))), ("output", _short(detail.get("output_hash")))]
    if record.kind in ("completed", "failed", "canceled", "rejected"):
        facts.append(("reported tokens", detail.get("tokens")))
    return _joined(deed, facts)


def _about_other(record: CaseRecord, names: dict[str, str]) -> str:
    (kind, _, name), detail = record.subject.partition("/"), dict(record.detail)
    task = names.get(detail.pop("task_id", "") or name.partition("/")[0], "")
    if kind == "approval":
        verbs = {"pending": "asked for", "void": "voided"}
        deed = f"{verbs.get(record.kind, record.kind)} {name}"
        return _joined(deed, [("for", task), ("input", _short(detail.get("input_hash")))])
    if kind == "context":
        return _joined(f"wrote version {record.number} of {name}", [("in", task)])
    if record.kind == "erased":
        return f"erased the content of {task if kind == 'task-erasure' else name}"
    return _joined(f"recorded {record.kind}", [("in", task), *detail.items()])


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
