"""The commands for the event log."""

from waypost.v1 import audit_pb2
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer
from waypost_broker.cli.remote import group, remote

commands = group("Check the event log.")

_LONGEST_VERIFICATION_SECONDS = 3600


@remote(commands)
async def verify(link: Link, out: Printer) -> bool:
    """Check the log's hash chains. Exits 1 if a record was edited, removed or moved."""
    verdict = await link.call(audit_pb2.VerifyLogRequest(), _LONGEST_VERIFICATION_SECONDS)
    out.record(verdict)
    return bool(verdict.intact)
