"""Verifies the log against its hash chain."""

import itertools
from hashlib import sha256

from waypost.v1 import audit_pb2 as pb
from waypost_broker.gate.call import Call
from waypost_broker.store import chain
from waypost_broker.store.rows import Event, Writer
from waypost_broker.store.store import Store


class AuditService:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def verify_log(self, call: Call, request: pb.VerifyLogRequest) -> pb.VerifyLogResponse:
        report = pb.VerifyLogResponse()
        [(last,)] = await self._store.fetch("last_log_writer")
        writers = await self._store.rows(Writer, "writers")
        # Writers are numbered with no gaps, and removing one's row would hide its whole chain.
        numbers = {writer.writer for writer in writers}
        missing = next(number for number in itertools.count(1) if number not in numbers)
        if missing <= max(last, *numbers, 0):
            report.problems.append(f"writer {missing}: the record of where its log ends is missing")
        for writer in writers:
            verified, problem = await self._verify(writer)
            report.events += verified
            if problem:
                report.problems.append(f"writer {writer.writer}, position {verified + 1}: {problem}")
        report.intact = not report.problems
        return report

    async def _verify(self, writer: Writer) -> tuple[int, str]:
        """How many of the writer's events are sound, and what is wrong with the next."""
        position, head = 0, b""
        while events := await self._store.rows(
            Event, "log_page", writer=writer.writer, after=position, through=writer.position
        ):
            for event in events:
                if event.position != position + 1:
                    return position, "the record is missing"
                if event.payload is not None and sha256(event.payload).digest() != event.payload_hash:
                    return position, "the payload does not match its hash"
                if event.hash != chain.link(head, event):
                    return position, "the record does not match its hash"
                position, head = event.position, event.hash
        if (position, head) != (writer.position, writer.head):
            return position, "the log does not end where its writer left it"
        return position, ""
