"""Who may do what to a context, the version gate, and the changes that a write makes. No I/O."""

from msgspec.structs import replace

from waypost.errors import NotFound, PermissionDenied, StaleVersion, TooEarly
from waypost_broker import checks, clock
from waypost_broker.gate.call import Caller
from waypost_broker.store.change import Change
from waypost_broker.store.rows import ContextRow, Event


def subject(context_id: str) -> str:
    return f"context/{context_id}"


def settings_subject(context_id: str) -> str:
    """Apart from the versions, so that an event's number is its version."""
    return f"context-settings/{context_id}"


def is_gone(context: ContextRow) -> bool:
    return bool(context.erased) or clock.has_passed(context.expires_at)


def alive(context: ContextRow | None, context_id: str) -> ContextRow:
    if context is None or is_gone(context):
        raise _not_found(context_id)
    return context


def readable(caller: Caller, context: ContextRow | None, context_id: str) -> ContextRow:
    context = alive(context, context_id)
    if caller.task_id and context_id != caller.context_id:
        raise _not_found(context_id)
    # A reserved id holds nothing, and those who wait for it must be able to learn that.
    if _may_write(caller, context) or _includes(context.readers, caller) or not context.version:
        return context
    raise _not_found(context_id)


def writable(caller: Caller, context: ContextRow | None, context_id: str) -> ContextRow:
    context = readable(caller, context, context_id)
    if context.owner != caller.name and context.version and not _may_write(caller, context):
        raise PermissionDenied(f"{caller.name} may read the context {context_id}, but not write it.")
    return context


def owned(caller: Caller, context: ContextRow | None, context_id: str) -> ContextRow:
    context = readable(caller, context, context_id)
    if context.owner != caller.name and not caller.is_admin:
        raise PermissionDenied(f"Only the owner of the context {context_id} may do this.")
    return context


def check_ready(context: ContextRow, caller_name: str) -> None:
    if not context.version:
        raise TooEarly(
            f"The context {context.context_id} is reserved and not yet written.", waiting_for="creation"
        )
    if context.producer_task and context.producer != caller_name:
        raise TooEarly(
            f"The context {context.context_id} waits for the output of {context.producer}.",
            waiting_for="producer",
            agent_type=context.producer,
            task_id=context.producer_task,
        )


def check_version(context: ContextRow, version: int) -> None:
    if version < context.version:
        raise StaleVersion(
            f"The context {context.context_id} is at version {context.version}, not {version}.",
            current_version=context.version,
        )
    if version > context.version:
        raise TooEarly(
            f"The context {context.context_id} is at version {context.version}, and not yet at {version}.",
            waiting_for="version",
            current_version=context.version,
        )


def with_participant(context: ContextRow, name: str) -> tuple[str, ...]:
    known = context.participants
    return known if name in known or len(known) >= checks.MAX_NAMES else (*known, name)


def next_version(
    context: ContextRow, data: bytes, author: str, detail: str = ""
) -> tuple[ContextRow, Change]:
    now, version = clock.now(), context.version + 1
    written = replace(
        context,
        revision=context.revision + 1,
        version=version,
        updated_at=now,
        participants=with_participant(context, author),
    )
    event = Event(context.tenant, subject(context.context_id), version, "written", author, now, data, detail)
    return written, Change([written], [event])


def next_settings(
    context: ContextRow, kind: str, actor: str, payload: bytes = b""
) -> tuple[ContextRow, Change]:
    """Record a change that the given row already shows, and that makes no version."""
    changed = replace(context, revision=context.revision + 1, settings_events=context.settings_events + 1)
    event = Event(
        context.tenant,
        settings_subject(context.context_id),
        changed.settings_events,
        kind,
        actor,
        clock.now(),
        payload,
    )
    return changed, Change([changed], [event])


def _may_write(caller: Caller, context: ContextRow) -> bool:
    return context.owner == caller.name or caller.is_admin or _includes(context.writers, caller)


def _includes(names: tuple[str, ...], caller: Caller) -> bool:
    return caller.name in names or "*" in names


def _not_found(context_id: str) -> NotFound:
    return NotFound(f"There is no context {checks.quoted(context_id)} that the caller may read.")
