"""Three bad writes, none of which leaves a trace in the context."""

import waypost
from waypost.testing import Broker
from waypost_broker.demo.story import enrol, expect, refused, say

TITLE = "A stale write, a bad enum and a forged signature"

_TICKET = """
type: ticket_v1
fields:
  - {name: title, type: string, required: true}
  - {name: severity, type: string, required: true, enum: [LOW, MEDIUM, HIGH]}
"""


async def play(broker: Broker) -> None:
    key = await enrol(broker, "triage")
    forged = waypost.generate_key()
    forged.key_id = key.key_id

    async with broker.client(key=key) as triage, broker.client(key=forged) as impostor:
        await triage.register_schema(_TICKET)
        created = await triage.create_context("ticket_v1", {"title": "Pump 4 is leaking", "severity": "LOW"})
        ticket = created.context_id
        await triage.patch_context(ticket, {"severity": "HIGH"}, version=1)
        say("triage", f"opens {ticket} as LOW, then raises it to HIGH in version 2")

        say("triage", "writes MEDIUM from an old copy, version 1")
        await refused(triage.patch_context(ticket, {"severity": "MEDIUM"}, version=1), "STALE_VERSION")

        say("triage", 'writes "medium" in lower case')
        await refused(triage.patch_context(ticket, {"severity": "medium"}, version=2), "SCHEMA_VIOLATION")

        say("impostor", "names triage's key, but signs with another")
        await refused(impostor.patch_context(ticket, {"severity": "LOW"}, version=2), "INVALID_SIGNATURE")

        after = await triage.get_context(ticket)
    say("triage", f"reads version {after.version}, severity {after.data['severity']}")
    expect((after.version, after.data["severity"]), (2, "HIGH"), "the ticket's version and severity")
