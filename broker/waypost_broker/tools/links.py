"""Chooses the upstream credential for a request. Nothing of the caller's own credential is passed on."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote

from waypost.errors import NotFound, ToolUnavailable
from waypost.v1.tools_pb2 import CredentialRule
from waypost_broker.gate import grants
from waypost_broker.gate.call import DEFAULT_TENANT
from waypost_broker.gate.tenancy import find_tenant, suspended
from waypost_broker.secrets.store import Secrets
from waypost_broker.store.rows import TaskRow, ToolServerRow
from waypost_broker.store.store import Store
from waypost_broker.tools.catalogue import DEFAULT_SECONDS, Server
from waypost_broker.tools.upstream import Link


class Asker(NamedTuple):
    caller: str
    end_user: str
    scopes: Sequence[str]
    task_id: str = ""


class Links:
    def __init__(self, store: Store, secrets: Secrets) -> None:
        self._store = store
        self._secrets = secrets

    async def for_survey(self, row: ToolServerRow) -> Link:
        return await self._link(row, row.secret, row.timeout_seconds or DEFAULT_SECONDS, {})

    async def for_request(
        self, server: Server, target: str, asker: Asker, seconds: float = 0, key: str = ""
    ) -> Link:
        """`target` is written as a grant."""
        facts = {
            "X-Tenant": "" if server.row.tenant == DEFAULT_TENANT else server.row.tenant,
            "X-Waypost-Caller": asker.caller,
            "X-Waypost-User": asker.end_user,
            "X-Task-ID": asker.task_id,
            "Idempotency-Key": key,
        }
        headers = {name: quote(value, safe=":@") for name, value in facts.items() if value}
        link = await self._link(
            server.row, secret_for(server, target, asker), seconds or server.seconds, headers
        )
        return link._replace(caller=f"{asker.caller} {asker.end_user}")

    async def _link(self, row: ToolServerRow, secret: str, seconds: float, headers: dict[str, str]) -> Link:
        tenant, credential = await find_tenant(self._store, row.tenant), None
        if tenant.suspended:
            raise suspended(tenant.name)
        if secret:
            try:
                value = (await self._secrets.value(row.tenant, secret)).strip()
            except NotFound:
                raise ToolUnavailable(f"The secret {secret}, which {row.name} is sent, is gone.") from None
            if not (value.isascii() and value.isprintable()):
                raise ToolUnavailable(f"The secret {secret} is not one line of ASCII, as a header must be.")
            credential = (
                (row.secret_header, value) if row.secret_header else ("Authorization", f"Bearer {value}")
            )
        return Link(
            row.tenant,
            row.name,
            row.url,
            seconds,
            credential,
            headers,
            public_only=not tenant.private_network,
        )


def asker_of(task: TaskRow) -> Asker:
    return Asker(task.owner, task.end_user, task.scopes, task.task_id)


def secret_for(server: Server, target: str, asker: Asker) -> str:
    return next((rule.secret for rule in server.rules if _applies(rule, target, asker)), server.row.secret)


def _applies(rule: CredentialRule, target: str, asker: Asker) -> bool:
    return (
        (not rule.targets or grants.allows(rule.targets, target))
        and (not rule.callers or asker.caller in rule.callers or asker.end_user in rule.callers)
        and all(grants.allows(asker.scopes, scope) for scope in rule.scopes)
    )
