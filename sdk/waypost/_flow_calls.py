"""The client's methods for checking, trying and publishing flows."""

from collections.abc import AsyncGenerator
from typing import Any, Literal

from waypost import _json
from waypost._calls import Calls, Rpc
from waypost._reading import read
from waypost._records.flows import Flow, FlowEvent, FlowProblem, Replay, Simulation
from waypost.v1 import flows_pb2 as pb

_PUBLISH = Rpc(pb.DESCRIPTOR, "PublishFlow", pb.Flow)
_CHECK = Rpc(pb.DESCRIPTOR, "CheckFlow", pb.CheckFlowResponse)
_GET_SCHEMA = Rpc(pb.DESCRIPTOR, "GetFlowSchema", pb.GetFlowSchemaResponse)
_GET = Rpc(pb.DESCRIPTOR, "GetFlow", pb.Flow)
_LIST = Rpc(pb.DESCRIPTOR, "ListFlows", pb.ListFlowsResponse)
_LIST_VERSIONS = Rpc(pb.DESCRIPTOR, "ListFlowVersions", pb.ListFlowVersionsResponse)
_RELEASE = Rpc(pb.DESCRIPTOR, "ReleaseFlow", pb.Flow)
_ROLL_BACK = Rpc(pb.DESCRIPTOR, "RollBackFlow", pb.Flow)
_WATCH = Rpc(pb.DESCRIPTOR, "WatchFlow", pb.FlowEvent)
_SIMULATE = Rpc(pb.DESCRIPTOR, "SimulateFlow", pb.Simulation)
_REPLAY = Rpc(pb.DESCRIPTOR, "ReplayFlow", pb.ReplayFlowResponse)

_LONG_CALL_SECONDS = 120


class FlowCalls(Calls):
    async def publish_flow(
        self,
        definition: _json.Source,
        *,
        canary_percent: float = 0,
        base_version: int | None = None,
        idempotency_key: str = "",
    ) -> Flow:
        """Publish from YAML or JSON text, a dict or a Path. InvalidFlow lists every problem."""
        request = pb.PublishFlowRequest(
            document=_json.source(definition),
            canary_percent=canary_percent,
            base_version=base_version,
            idempotency_key=idempotency_key,
        )
        return read(Flow, await self._call(_PUBLISH, request))

    async def check_flow(self, definition: _json.Source) -> list[FlowProblem]:
        """What would keep the definition from being published. Empty if nothing would."""
        response = await self._call(_CHECK, pb.CheckFlowRequest(document=_json.source(definition)))
        return [read(FlowProblem, problem) for problem in response.problems]

    async def get_flow_schema(self) -> Any:
        """The JSON Schema of a definition."""
        return _json.decode((await self._call(_GET_SCHEMA, pb.GetFlowSchemaRequest())).json_schema)

    async def get_flow(self, flow_id: str, *, version: int = 0) -> Flow:
        """Read the live version, or another."""
        return read(Flow, await self._call(_GET, pb.GetFlowRequest(flow_id=flow_id, version=version)))

    def list_flows(self) -> AsyncGenerator[Flow, None]:
        """The live version of every flow, by id."""
        return self._list(_LIST, pb.ListFlowsRequest(), "flows", Flow)

    def list_flow_versions(self, flow_id: str) -> AsyncGenerator[Flow, None]:
        """A flow's versions, newest first."""
        return self._list(_LIST_VERSIONS, pb.ListFlowVersionsRequest(flow_id=flow_id), "versions", Flow)

    async def release_flow(
        self, flow_id: str, *, version: int = 0, canary_percent: float = 0, idempotency_key: str = ""
    ) -> Flow:
        """Give all new runs, or a share of them, to the canary or to another published version."""
        request = pb.ReleaseFlowRequest(
            flow_id=flow_id, version=version, canary_percent=canary_percent, idempotency_key=idempotency_key
        )
        return read(Flow, await self._call(_RELEASE, request))

    async def roll_back_flow(self, flow_id: str, *, idempotency_key: str = "") -> Flow:
        """End the canary, or else go back to the version that was live before."""
        request = pb.RollBackFlowRequest(flow_id=flow_id, idempotency_key=idempotency_key)
        return read(Flow, await self._call(_ROLL_BACK, request))

    def watch_flow(self, flow_id: str, *, after: int | None = None) -> AsyncGenerator[FlowEvent, None]:
        """The flow's FLOW_UPDATED events after number `after`, or else from its latest one on."""
        request = pb.WatchFlowRequest(flow_id=flow_id, after=after)

        def advance(event: pb.FlowEvent) -> FlowEvent:
            request.after = event.number
            return read(FlowEvent, event)

        return self._watch(_WATCH, request, advance)

    async def simulate_flow(
        self,
        flow_id: str,
        input: Any = None,
        *,
        outputs: dict[str, Any] | None = None,
        outcomes: dict[str, Literal["error", "timeout", "rejected", "expired"]] | None = None,
        events: dict[str, dict[str, Any]] | None = None,
        draft: _json.Source | None = None,
        version: int = 0,
        live: bool = False,
        idempotency_key: str = "",
    ) -> Simulation:
        """Take an input through a version or a draft. No agent is called unless `live` is set."""
        request = pb.SimulateFlowRequest(
            flow_id=flow_id,
            input=b""
            if input is None
            else await self._document(input, **({} if draft else {"input_agent_type": flow_id})),
            outputs=_json.encode_optional(outputs),
            outcomes=_json.encode_optional(outcomes),
            events=_json.encode_optional(events),
            draft=_draft(draft),
            version=version,
            live=live,
            idempotency_key=idempotency_key,
        )
        return read(Simulation, await self._call(_SIMULATE, request, _LONG_CALL_SECONDS))

    async def replay_flow(
        self, flow_id: str, draft: _json.Source | None = None, *, version: int = 0, limit: int = 0
    ) -> Replay:
        """List the flow's past runs that a draft, or another version, would have changed."""
        request = pb.ReplayFlowRequest(flow_id=flow_id, draft=_draft(draft), version=version, limit=limit)
        return read(Replay, await self._call(_REPLAY, request, _LONG_CALL_SECONDS))


def _draft(definition: _json.Source | None) -> bytes:
    return b"" if definition is None else _json.encode(_json.source(definition).decode())
