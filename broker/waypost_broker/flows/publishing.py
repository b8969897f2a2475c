"""The RPCs that check and publish flows, and choose the versions that new runs get."""

from msgspec.structs import replace

from waypost.errors import AlreadyExists, InvalidRequest, InvalidTransition, VersionConflict
from waypost.v1 import flows_pb2 as pb
from waypost_broker import checks, clock, protojson
from waypost_broker.agents.registry import registration
from waypost_broker.flows.authority import check_may_change
from waypost_broker.flows.catalogue import subject, view
from waypost_broker.flows.checking import Checker
from waypost_broker.flows.json_schema import definition_schema
from waypost_broker.flows.plan import Plan
from waypost_broker.flows.versions import Versions
from waypost_broker.gate import grants
from waypost_broker.gate.call import AGENT, Call, Caller
from waypost_broker.logs import log
from waypost_broker.schemas.registry import SchemaRegistry
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import AgentRow, Event, FlowRow, FlowVersionRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.machine import TOOL

_ROLLBACKS_KEPT = 100


class Publishing:
    def __init__(self, store: Store, checker: Checker, versions: Versions, schemas: SchemaRegistry) -> None:
        self._store = store
        self._checker = checker
        self._versions = versions
        self._schemas = schemas

    async def check_flow(self, call: Call, request: pb.CheckFlowRequest) -> pb.CheckFlowResponse:
        checked = await self._checker.check(call.caller.tenant, _source(request))
        problems = checked.problems.listed()
        definition = checked.document if request.return_definition else b""
        return pb.CheckFlowResponse(valid=not problems, problems=problems, definition=definition)

    async def get_flow_schema(self, call: Call, request: pb.GetFlowSchemaRequest) -> pb.GetFlowSchemaResponse:
        return pb.GetFlowSchemaResponse(json_schema=definition_schema())

    async def publish_flow(self, call: Call, request: pb.PublishFlowRequest) -> pb.Flow:
        tenant, percent = call.caller.tenant, checks.within(request.canary_percent, "canary_percent", 100)
        document, plan, _, problems = await self._checker.check(tenant, _source(request))
        problems.raise_any()
        flow_id, description = plan.definition.flow_id, plan.definition.description
        while True:
            flow = await self._store.get(FlowRow, tenant, flow_id) or FlowRow(tenant, flow_id, 0)
            if request.HasField("base_version") and request.base_version != flow.latest_version:
                message = f"The flow's latest version is {flow.latest_version}, not {request.base_version}."
                raise VersionConflict(message, current_version=flow.latest_version)
            change = Change()
            for number in filter(None, (flow.live_version, flow.canary_version)):
                if (version := await self._versions.row(tenant, flow_id, number)).definition == document:
                    break
            else:
                flow = replace(flow, latest_version=flow.latest_version + 1)
                version = FlowVersionRow(
                    tenant, flow_id, flow.latest_version, description, call.caller.name, clock.now(), document
                )
                change.rows.append(version)
            if shown := await self._update(
                call, flow, _released(flow, version, percent), version, plan, change
            ):
                held = await grants.held_by(self._store, Caller(tenant, flow_id, AGENT))
                needed = dict.fromkeys(TOOL + node.tool for node in plan.nodes.values() if node.tool)
                shown.missing_grants.extend(grant for grant in needed if not grants.allows(held, grant))
                return shown

    async def release_flow(self, call: Call, request: pb.ReleaseFlowRequest) -> pb.Flow:
        tenant, percent = call.caller.tenant, checks.within(request.canary_percent, "canary_percent", 100)
        while True:
            flow = await self._versions.flow(tenant, request.flow_id)
            if not (number := request.version or flow.canary_version):
                raise checks.invalid("version", "is required, as the flow has no canary")
            version = await self._versions.row(tenant, flow.flow_id, number)
            plan = await self._versions.plan(tenant, flow.flow_id, number)
            if shown := await self._update(
                call, flow, _released(flow, version, percent), version, plan, Change()
            ):
                return shown

    async def roll_back_flow(self, call: Call, request: pb.RollBackFlowRequest) -> pb.Flow:
        while True:
            flow = await self._versions.flow(call.caller.tenant, request.flow_id)
            if flow.canary_version:
                after = replace(flow, canary_version=0, canary_percent=0.0)
            elif flow.once_live:
                after = replace(flow, live_version=int(flow.once_live[-1]), once_live=flow.once_live[:-1])
            else:
                raise InvalidTransition(f"No version of {flow.flow_id} was live before {flow.live_version}.")
            key = (flow.tenant, flow.flow_id, after.live_version)
            version, plan = await self._versions.row(*key), await self._versions.plan(*key)
            if shown := await self._update(call, flow, after, version, plan, Change(), "rolled-back"):
                return shown

    async def _update(
        self,
        call: Call,
        before: FlowRow,
        after: FlowRow,
        version: FlowVersionRow,
        plan: Plan,
        change: Change,
        cause: str = "released",
    ) -> pb.Flow | None:
        """The flow and its face as an agent change together. None if another change came first."""
        await check_may_change(self._store, call.caller, plan)
        if after == before:
            return view(before, version)
        after, actor, now = replace(after, revision=before.revision + 1), call.caller.name, clock.now()
        shares = pb.FlowEvent(
            live_version=after.live_version,
            canary_version=after.canary_version,
            canary_percent=after.canary_percent,
        )
        kind = "published" if change.rows else cause
        event = Event(
            after.tenant, subject(after.flow_id), after.revision, kind, actor, now, shares.SerializeToString()
        )
        if change.rows:
            # The log's hash chain then covers the definition too.
            about = f"flow-version/{after.flow_id}"
            change.events.append(
                Event(after.tenant, about, version.version, kind, actor, now, version.definition)
            )
        change.extend(Change([after], [event]))
        change.extend(
            await self._as_agent(after, plan, is_canary=version.version != after.live_version, actor=actor)
        )
        try:
            await call.commit(change, view(after, version))
        except Conflict:
            return None
        log.info(
            "flow_updated",
            tenant=after.tenant,
            flow_id=after.flow_id,
            cause=kind,
            live_version=after.live_version,
            canary_version=after.canary_version,
        )
        return view(after, version)

    async def _as_agent(self, flow: FlowRow, plan: Plan, is_canary: bool, actor: str) -> Change:
        async def schema_id(name: str) -> str:
            return name and (await self._schemas.get(flow.tenant, name)).row.schema_id

        definition, now = plan.definition, clock.now()
        known = await self._store.get(AgentRow, flow.tenant, flow.flow_id)
        if known and not known.is_flow:
            raise AlreadyExists(f"An agent has the name {flow.flow_id}.")
        takes = await schema_id(definition.input_schema)
        agent = replace(
            known or AgentRow(flow.tenant, flow.flow_id, 0, now, now, is_flow=1),
            supported_schemas=(takes,) if takes else (),
            output_schema=await schema_id(definition.output_schema),
            allowed_callers=tuple(dict.fromkeys(definition.allowed_callers)),
            require_signatures=int(definition.require_signatures),
        )
        if is_canary:
            if agent != known:
                raise InvalidRequest(
                    "A canary looks like the live version to callers, so it needs the same input_schema,"
                    " output_schema, allowed_callers and require_signatures."
                )
            return Change()
        agent = replace(
            agent,
            description=definition.description,
            offer_as_tool=int(definition.offer_as_tool),
            revision=agent.revision + 1,
            updated_at=now,
        )
        return registration(agent, actor)


def _source(request: pb.PublishFlowRequest | pb.CheckFlowRequest) -> bytes:
    return protojson.encode(request.definition) if request.HasField("definition") else request.document


def _released(flow: FlowRow, version: FlowVersionRow, percent: float) -> FlowRow:
    if version.version == flow.live_version:
        return replace(flow, canary_version=0, canary_percent=0.0)
    if 0 < percent < 100:
        if not flow.live_version:
            raise checks.invalid("canary_percent", "needs a live version to take the other runs")
        return replace(flow, canary_version=version.version, canary_percent=percent)
    once_live = (*flow.once_live, str(flow.live_version))[-_ROLLBACKS_KEPT:] if flow.live_version else ()
    return replace(
        flow, live_version=version.version, canary_version=0, canary_percent=0.0, once_live=once_live
    )
