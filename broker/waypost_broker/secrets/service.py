"""The RPCs that keep secrets and lease them to agents."""

from msgspec.structs import replace

from waypost.errors import SignatureRequired
from waypost.v1 import secrets_pb2 as pb
from waypost_broker import checks, clock, metrics, payloads
from waypost_broker.gate import grants
from waypost_broker.gate.call import Call
from waypost_broker.secrets import purposes
from waypost_broker.secrets.keyring import Keyring
from waypost_broker.secrets.store import Secrets, present
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import Event, SecretRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import lineage
from waypost_broker.tasks.machine import new_id

_MAX_VALUE_LENGTH = 2**16


class SecretService:
    def __init__(self, store: Store, secrets: Secrets, keyring: Keyring, lease_seconds: float) -> None:
        self._store = store
        self._secrets = secrets
        self._keyring = keyring
        self._lease_seconds = lease_seconds

    async def put_secret(self, call: Call, request: pb.PutSecretRequest) -> pb.Secret:
        tenant, actor, name = call.caller.tenant, call.caller.name, checks.name(request.name, "name")
        value = checks.text(checks.required(request.value, "value"), "value", _MAX_VALUE_LENGTH)
        payloads.scan_text(call, checks.text(request.description, "description", 1000), "description")
        while True:
            known = await self._store.get(SecretRow, tenant, name) or SecretRow(tenant, name, 0, 0)
            description = request.description if request.HasField("description") else known.description
            secret = SecretRow(
                tenant, name, known.revision + 1, known.version + 1, description, actor, clock.now()
            )
            change, sealer = _recorded(secret, "put", actor), await self._keyring.sealer()
            secret.sealed = sealer.seal(change, tenant, purposes.of_secret(secret), value)
            try:
                await call.commit(change, _view(secret))
            except Conflict:
                continue
            return _view(secret)

    async def list_secrets(self, call: Call, request: pb.ListSecretsRequest) -> pb.ListSecretsResponse:
        size, after = checks.page_size(request), checks.text(request.page_token, "page_token", 255)
        rows = await self._store.rows(
            SecretRow, "secret_outlines", tenant=call.caller.tenant, after=after, limit=size + 1
        )
        rows, token = checks.page(rows, size, lambda row: row.name, SecretRow.weight)
        return pb.ListSecretsResponse(secrets=map(_view, rows), next_page_token=token)

    async def delete_secret(self, call: Call, request: pb.DeleteSecretRequest) -> pb.DeleteSecretResponse:
        while True:
            known = await self._find(call, request.name)
            gone = replace(known, revision=known.revision + 1, description="", sealed="")
            try:
                await call.commit(_recorded(gone, "deleted", call.caller.name), pb.DeleteSecretResponse())
            except Conflict:
                continue
            return pb.DeleteSecretResponse()

    async def fetch_secret(self, call: Call, request: pb.FetchSecretRequest) -> pb.SecretLease:
        """The value leaves only after the record of the fetch is stored, together with the call's nonce."""
        # With no receipt, a repeat can neither skip the checks nor go unrecorded.
        caller, call.keys = call.caller, ()
        if not caller.signs:
            raise SignatureRequired("A secret is given only to a call that is signed with an agent's key.")
        await grants.require(self._store, caller, f"secret:{checks.name(request.name, 'name')}")
        secret, now = await self._find(call, request.name), clock.now()
        value = self._secrets.open(secret)
        facts = {
            "target": f"secret:{secret.name}",
            "version": secret.version,
            "credential_id": caller.credential_id,
        }
        about = f"lease/{secret.name}"
        if task := (await lineage.standing_of(self._store, caller, request.parent_task_id)).parent:
            about = f"task-access/{task.task_id}"
            facts |= {"task_id": task.task_id, "end_user": task.end_user}
        # A subject of its own, so that fetches of one secret do not wait for each other.
        subject, detail = f"{about}/{new_id('lease', now)}", payloads.encode(facts).decode()
        lease = pb.SecretLease(
            name=secret.name,
            version=secret.version,
            lease_seconds=self._lease_seconds,
            expires_at=clock.timestamp(clock.after(self._lease_seconds)),
        )
        event = Event(secret.tenant, subject, 1, "secret-fetched", caller.name, now, detail=detail)
        await call.commit(Change(events=[event]), lease)
        metrics.SECRET_FETCHES.inc()
        lease.value = value
        return lease

    async def _find(self, call: Call, name: str) -> SecretRow:
        return present(await self._store.get(SecretRow, call.caller.tenant, checks.name(name, "name")), name)


def _recorded(secret: SecretRow, kind: str, actor: str) -> Change:
    subject, detail = f"secret/{secret.name}", payloads.encode({"version": secret.version}).decode()
    return Change(
        [secret], [Event(secret.tenant, subject, secret.revision, kind, actor, clock.now(), detail=detail)]
    )


def _view(secret: SecretRow) -> pb.Secret:
    return pb.Secret(
        name=secret.name,
        version=secret.version,
        description=secret.description,
        updated_by=secret.updated_by,
        updated_at=clock.timestamp(secret.updated_at),
    )
