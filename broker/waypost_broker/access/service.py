"""The RPCs that change what an agent is granted, and that freeze agents and tools."""

from msgspec.structs import replace

from waypost.errors import NotFound
from waypost.v1 import access_pb2 as pb
from waypost_broker import checks, clock, payloads
from waypost_broker.agents.registry import find_agent, registration
from waypost_broker.config import Config
from waypost_broker.gate import freezes, grants
from waypost_broker.gate.call import Call
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import AgentRow, Event, FreezeRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.machine import TOOL
from waypost_broker.tools.catalogue import Catalogue


class AccessService:
    def __init__(self, store: Store, catalogue: Catalogue, config: Config) -> None:
        self._store = store
        self._catalogue = catalogue
        self._intents = config.all_intents

    async def update_grants(self, call: Call, request: pb.UpdateGrantsRequest) -> pb.UpdateGrantsResponse:
        tenant, added = call.caller.tenant, grants.admit(request.add, self._intents, "add")
        if request.agent_type.startswith("user:"):
            raise checks.invalid("agent_type", "names a user, whose grants are set with their account")
        while True:
            await self._store.get(AgentRow, tenant, request.agent_type)
            agent = await find_agent(self._store, tenant, request.agent_type)
            kept = [grant for grant in agent.grants if grant not in request.remove]
            for grant in request.remove:
                if wider := next((other for other in kept if grants.allows([other], grant)), None):
                    raise checks.invalid("remove", f"would leave {grant} granted by {wider}")
            held = grants.admit([*kept, *added], self._intents)
            response = pb.UpdateGrantsResponse(grants=held)
            if held == agent.grants:
                return response
            agent = replace(agent, grants=held, revision=agent.revision + 1, updated_at=clock.now())
            try:
                await call.commit(registration(agent, call.caller.name), response)
            except Conflict:
                continue
            return response

    async def freeze(self, call: Call, request: pb.FreezeRequest) -> pb.FreezeState:
        await self._check_exists(call.caller.tenant, request.target)
        return await self._set(call, request.target, request.reason, is_frozen=True)

    async def thaw(self, call: Call, request: pb.ThawRequest) -> pb.FreezeState:
        return await self._set(call, request.target, request.reason, is_frozen=False)

    async def list_freezes(self, call: Call, request: pb.ListFreezesRequest) -> pb.ListFreezesResponse:
        rows = await self._store.rows(FreezeRow, "freezes", tenant=call.caller.tenant)
        rows = [row for row in rows if row.frozen and row.target > request.page_token]
        rows, token = checks.page(rows, checks.page_size(request), lambda row: row.target, FreezeRow.weight)
        return pb.ListFreezesResponse(freezes=map(_view, rows), next_page_token=token)

    async def _check_exists(self, tenant: str, target: str) -> None:
        """A slip of the pen must not leave an operator believing that something has stopped."""
        if not checks.required(target, "target").startswith(TOOL):
            if not await self._store.get(AgentRow, tenant, target[:255]):
                raise NotFound(f"There is no agent {checks.quoted(target)}. A tool is named {TOOL}NAME.")
            return
        grants.admit([target], (), "target")
        tools = [tool for server in await self._catalogue.servers(tenant) for tool in server.tools.values()]
        if not any(grants.allows([target], tool.receiver) for tool in tools):
            raise NotFound(f"No tool matches {checks.quoted(target)}.")

    async def _set(self, call: Call, target: str, reason: str, *, is_frozen: bool) -> pb.FreezeState:
        payloads.scan_text(call, checks.text(reason, "reason", 2000), "reason")
        tenant, actor = call.caller.tenant, call.caller.name
        while True:
            known = await self._store.get(FreezeRow, tenant, checks.text(target, "target", 600))
            if known and known.frozen == is_frozen:
                return _view(known)
            if not (known or is_frozen):
                raise NotFound(f"{checks.quoted(target)} is not frozen. Name it as it was frozen.")
            revision, now = known.revision + 1 if known else 1, clock.now()
            row = FreezeRow(tenant, target, revision, int(is_frozen), actor, now, reason)
            kind = "frozen" if is_frozen else "thawed"
            event = Event(tenant, freezes.SUBJECT + target, revision, kind, actor, now, reason.encode())
            try:
                await call.commit(Change([row], [event]), _view(row))
            except Conflict:
                continue
            return _view(row)


def _view(row: FreezeRow) -> pb.FreezeState:
    return pb.FreezeState(
        target=row.target,
        frozen=bool(row.frozen),
        changed_by=row.changed_by,
        changed_at=clock.timestamp(row.changed_at),
        reason=row.reason,
    )
