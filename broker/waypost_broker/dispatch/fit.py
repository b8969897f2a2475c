"""Whether an agent would take a task, judged by the checks that its submission will meet."""

from typing import Self

from waypost.errors import SignatureRequired, UnacceptableData, UnsupportedMediaType
from waypost.v1.tasks_pb2 import SubmitTaskRequest
from waypost_broker import payloads
from waypost_broker.agents import skills
from waypost_broker.agents.callers import check_signs
from waypost_broker.config import Limits
from waypost_broker.contexts import rules
from waypost_broker.dispatch.content import lone_data
from waypost_broker.dispatch.handoff import Handoff
from waypost_broker.gate.call import Call
from waypost_broker.store.rows import AgentRow, ContextRow


class Fit:
    def __init__(
        self, call: Call, request: SubmitTaskRequest, handoff: Handoff, limits: Limits, schema: str
    ) -> None:
        self._call = call
        self._request = request
        self._handoff = handoff
        self._limits = limits
        self._schema = schema
        self._verdicts: dict[tuple[str, ...], bool] = {}

    @classmethod
    async def of(cls, call: Call, request: SubmitTaskRequest, handoff: Handoff, limits: Limits) -> Self:
        schema = request.schema_id
        if request.context_id and not schema:
            context = await call.store.get(ContextRow, call.caller.tenant, request.context_id)
            schema = rules.readable(call.caller, context, request.context_id).schema_id
        return cls(call, request, handoff, limits, schema)

    async def suits(self, agent: AgentRow) -> bool:
        try:
            check_signs(self._call.caller, agent)
            skills.check_takes(agent, self._request.skill, self._request.message)
        except (SignatureRequired, UnsupportedMediaType):
            return False
        if not agent.supported_schemas:
            return True
        # Agents for one skill mostly share their schemas, and the input may be large.
        schemas = (*agent.supported_schemas, agent.fallback_schema)
        if schemas not in self._verdicts:
            self._verdicts[schemas] = await self._takes_data(agent)
        return self._verdicts[schemas]

    async def _takes_data(self, agent: AgentRow) -> bool:
        request = self._request
        source = b"" if self._schema else request.input or lone_data(request.message.parts) or b"null"
        try:
            if source:
                await self._handoff.from_data(agent, payloads.parse(source, "input", self._limits)[0], "")
            else:
                await self._handoff.named_schema(agent, self._schema)
        except UnacceptableData:
            return False
        return True
