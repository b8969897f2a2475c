"""The client's methods for the audit trail."""

from collections.abc import AsyncGenerator, Iterable
from datetime import datetime

from google.protobuf.timestamp_pb2 import Timestamp

from waypost import _log_format
from waypost._calls import Calls, Rpc
from waypost._reading import enum_number, read
from waypost._records.audit import AuditEvent, AuditRecord, LogVerification
from waypost._records.tasks import TaskState
from waypost.errors import MalformedInput
from waypost.keys import PublicKey
from waypost.v1 import audit_pb2 as pb
from waypost.v1 import tasks_pb2

_SEARCH = Rpc(pb.DESCRIPTOR, "SearchAudit", pb.SearchAuditResponse)
_SEARCH_EVENTS = Rpc(pb.DESCRIPTOR, "SearchAuditEvents", pb.SearchAuditEventsResponse)
_CHECKPOINT = Rpc(pb.DESCRIPTOR, "CheckpointLog", pb.CheckpointLogResponse)
_VERIFY = Rpc(pb.DESCRIPTOR, "VerifyLog", pb.VerifyLogResponse)
_EXPORT = Rpc(pb.DESCRIPTOR, "ExportCase", pb.ExportCaseResponse)


class AuditCalls(Calls):
    def search_audit(
        self,
        *,
        caller: str = "",
        receiver: str = "",
        end_user: str = "",
        task_id: str = "",
        state: TaskState | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> AsyncGenerator[AuditRecord, None]:
        """What the log says of each task, run and tool call that matches, the last submitted first."""
        request = pb.SearchAuditRequest(
            caller=caller,
            receiver=receiver,
            end_user=end_user,
            task_id=task_id,
            state=enum_number(tasks_pb2.TaskState.DESCRIPTOR, state),
            since=_timestamp(since),
            until=_timestamp(until),
        )
        return self._list(_SEARCH, request, "records", AuditRecord)

    def search_audit_events(
        self,
        *,
        subject: str = "",
        actor: str = "",
        kind: str = "",
        target: str = "",
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> AsyncGenerator[AuditEvent, None]:
        """The log's other events, newest first. A subject that ends in "/" matches all that start with it."""
        request = pb.SearchAuditEventsRequest(
            subject=subject,
            actor=actor,
            kind=kind,
            target=target,
            since=_timestamp(since),
            until=_timestamp(until),
        )
        return self._list(_SEARCH_EVENTS, request, "events", AuditEvent)

    async def checkpoint_log(self, *, timeout: float = 600) -> bytes:
        """Have the log signed as it stands. Keep the JSON outside the database, for `verify_log`."""
        signed = await self._call(_CHECKPOINT, pb.CheckpointLogRequest(), timeout)
        return _log_format.write_checkpoints(signed.checkpoints, signed.public_keys)

    async def verify_log(
        self,
        *,
        checkpoint: bytes | str | None = None,
        public_keys: Iterable[PublicKey] = (),
        timeout: float = 3600,
    ) -> LogVerification:
        """Check the whole log, also against a saved `checkpoint` and the `public_keys` that must sign it."""
        saved = [] if checkpoint is None else read_saved(checkpoint, "The checkpoint")
        request = pb.VerifyLogRequest(checkpoints=saved, public_keys=[key.pem for key in public_keys])
        return read(LogVerification, await self._call(_VERIFY, request, timeout))

    async def export_case(self, task_id: str, *, payloads: bool = False, timeout: float = 600) -> bytes:
        """A task with its ancestors and descendants, as JSON for `waypost.audit.verify_bundle`."""
        request = pb.ExportCaseRequest(task_id=task_id, payloads=payloads)
        return (await self._call(_EXPORT, request, timeout)).bundle


def read_saved(document: bytes | str, what: str) -> list[pb.LogCheckpoint]:
    if not (checkpoints := _log_format.read_checkpoints(document, what)[0]):
        raise MalformedInput(f"{what} has an empty list of checkpoints, and would prove nothing.")
    return [pb.LogCheckpoint(**fields) for fields in checkpoints]


def _timestamp(moment: datetime | None) -> Timestamp | None:
    """A time with no zone is local, as everywhere in Python."""
    if moment is None:
        return None
    stamp = Timestamp()
    stamp.FromDatetime(moment.astimezone())
    return stamp
