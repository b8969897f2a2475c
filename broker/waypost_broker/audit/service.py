"""The RPCs that sign and verify the log."""

import asyncio
import contextlib

from waypost import _log_format
from waypost.errors import LogDamaged, StorageFull
from waypost.keys import load_public_key
from waypost.v1 import audit_pb2 as pb
from waypost_broker import checks
from waypost_broker.audit import damage
from waypost_broker.audit.notary import Notary
from waypost_broker.audit.verification import Verification
from waypost_broker.audit.witness import Witness
from waypost_broker.gate.call import DEFAULT_TENANT, Call
from waypost_broker.store.rows import LogCheckpointRow
from waypost_broker.store.store import Store

_MAX_GIVEN = 1000
_VERIFICATIONS_AT_ONCE = 2


class AuditService:
    def __init__(self, store: Store, notary: Notary, witness: Witness) -> None:
        self._store = store
        self._notary = notary
        self._witness = witness
        self._verifying = asyncio.Semaphore(_VERIFICATIONS_AT_ONCE)

    async def checkpoint_log(self, call: Call, request: pb.CheckpointLogRequest) -> pb.CheckpointLogResponse:
        await self._notary.sign_now(await self._store.heads())
        last = [checkpoint for _, checkpoint in sorted(self._witness.checkpoints.items())]
        return pb.CheckpointLogResponse(
            checkpoints=[pb.LogCheckpoint(**_log_format.checkpoint_fields(row)) for row in last],
            public_keys=[key.pem for key in await self._notary.known_keys()],
        )

    async def verify_log(self, call: Call, request: pb.VerifyLogRequest) -> pb.VerifyLogResponse:
        for field in ("checkpoints", "public_keys"):
            if len(getattr(request, field)) > _MAX_GIVEN:
                raise checks.invalid(field, f"takes at most {_MAX_GIVEN}")
        pinned = [load_public_key(checks.text(pem, "public_keys", 32768)) for pem in request.public_keys]
        given = [LogCheckpointRow(**_log_format.checkpoint_fields(each)) for each in request.checkpoints]
        for checkpoint in given:
            checks.text(checkpoint.key_id, "checkpoints.key_id", 255)
        caller = call.caller
        tenant = None if caller.is_admin and caller.tenant == DEFAULT_TENANT else caller.tenant
        async with self._verifying:
            # The check itself reports what keeps the log from being signed, and needs no room.
            with contextlib.suppress(LogDamaged, StorageFull), damage.reading("The log"):
                await self._notary.sign_due()
            saved = [*given, *self._witness.checkpoints.values()]
            verification = Verification(
                self._store,
                tenant,
                pinned or await self._notary.known_keys(),
                saved,
                self._notary.keep_seconds,
            )
            for key_id, key in (await self._notary.stored_keys()).items():
                if not key:
                    verification.add_problem(f"key {key_id}: the database has lost or swapped it")
            report = await verification.run()
        report.keys_pinned = bool(pinned)
        return report
