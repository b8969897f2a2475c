"""What an agent is given: data of a schema that it accepts, at a context version that is still current."""

import msgspec
from msgspec.structs import replace

from waypost.errors import ApprovalVoid, SchemaNotAccepted, SchemaViolation
from waypost.v1.messages_pb2 import ROLE_USER, Message
from waypost.v1.session_pb2 import Delivery
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker import clock, payloads
from waypost_broker import trace_context as tracing
from waypost_broker.agents.registry import agent_of
from waypost_broker.approvals import basis
from waypost_broker.contexts import rules
from waypost_broker.contexts.reads import read_context
from waypost_broker.schemas.defaults import fill_defaults
from waypost_broker.schemas.registry import Schema, SchemaRegistry
from waypost_broker.store.rows import AgentRow, Checkpoint, ContextRow, Event
from waypost_broker.store.store import Store
from waypost_broker.tasks import machine
from waypost_broker.tasks.joint import Input
from waypost_broker.tasks.machine import Step
from waypost_broker.tasks.views import is_about_approval


class Handoff:
    def __init__(self, store: Store, schemas: SchemaRegistry) -> None:
        self._store = store
        self._schemas = schemas

    async def _accepted(self, agent: AgentRow) -> list[Schema]:
        """The fallback schema is last, so that data which fits a newer one is left as it is."""
        names = [name for name in agent.supported_schemas if name != agent.fallback_schema]
        return [
            await self._schemas.get(agent.tenant, name) for name in (*names, agent.fallback_schema) if name
        ]

    async def named_schema(self, agent: AgentRow, name: str) -> str:
        """The id of the schema that a submitter names."""
        schema_id = (await self._schemas.get(agent.tenant, name)).row.schema_id
        _check_accepts(agent, schema_id)
        return schema_id

    async def exemption(self, agent: AgentRow, schema_id: str) -> payloads.Exemption:
        """Tells the fields of an input that may hold a credential."""
        schemas = await self._candidates(agent, schema_id)
        return lambda path: any(schema.validator.allows_secret(path) for schema in schemas)

    async def _candidates(self, agent: AgentRow, schema_id: str) -> list[Schema]:
        if not schema_id:
            return await self._accepted(agent)
        _check_accepts(agent, schema_id)
        return [await self._schemas.get(agent.tenant, schema_id)]

    async def from_data(self, agent: AgentRow, data: bytes, schema_id: str) -> Input:
        if not (schemas := await self._candidates(agent, schema_id)):
            return Input(data)
        value = msgspec.json.decode(data)
        closest = schemas[0]
        if len(schemas) > 1:
            closest = min(schemas, key=lambda schema: len(schema.validator.violations(value)))
        closest.validate(value, f"input for {agent.agent_type}")
        return await self._upgraded(agent, Input(data, closest.row.schema_id))

    async def with_fallback(self, agent: AgentRow, data: bytes, fallback_schema: str) -> Input:
        """As `from_data`, but data that fits this older schema always gets the newer one's defaults."""
        if fallback_schema:
            older = await self._schemas.get(agent.tenant, fallback_schema)
            if not older.validator.violations(msgspec.json.decode(data)):
                schema_id = older.row.schema_id
                return await self._upgraded(replace(agent, fallback_schema=schema_id), Input(data, schema_id))
        return await self.from_data(agent, data, "")

    async def from_context(self, agent: AgentRow, context: ContextRow, data: bytes, schema_id: str) -> Input:
        if schema_id not in ("", context.schema_id):
            message = f"The context's schema is {context.schema_id}, not {schema_id}."
            raise SchemaNotAccepted(message, schema_id=context.schema_id)
        _check_accepts(agent, context.schema_id)
        return await self._upgraded(agent, Input(data, context.schema_id, context))

    async def _upgraded(self, agent: AgentRow, given: Input) -> Input:
        if not agent.fallback_schema or given.schema_id != agent.fallback_schema:
            return given
        refusals = []
        for target in reversed((await self._accepted(agent))[:-1]):
            data = payloads.encode(fill_defaults(target.json_schema, payloads.decode_exactly(given.data)))
            try:
                target.validate(msgspec.json.decode(data), "data, with defaults filled in,")
            except SchemaViolation as refusal:
                refusals.append(refusal)
            else:
                return Input(data, target.row.schema_id, given.context)
        raise refusals[0] if refusals else SchemaNotAccepted(f"{agent.agent_type} has no newer schema.")

    async def lease_queued(self, step: Step) -> Delivery:
        """Checks all again, because the context and the agent may have changed while the task waited."""
        task = step.task
        agent = await agent_of(self._store, task)
        if agent.require_approval and not (task.approval_id or task.attempt):
            raise ApprovalVoid(f"{agent.agent_type} has come to need an approval since the task was queued.")
        events = await self._store.rows(
            Event, "task_turns", tenant=task.tenant, subject=machine.subject(task.task_id)
        )
        turns = [
            TaskEvent.FromString(event.payload or b"") for event in events if not is_about_approval(event)
        ]
        if task.context_id:
            found, data = await read_context(self._store, task.tenant, task.context_id)
            context = rules.alive(found, task.context_id)
            if task.pinned:
                rules.check_version(context, task.context_version)
            given = await self.from_context(agent, context, data, task.schema_id)
        else:
            given = await self.from_data(agent, turns[0].input or b"null", task.schema_id)
        if task.approval_id:
            await basis.check_release(self._store, step, given.data)
        saved = await self._store.get(Checkpoint, task.tenant, task.task_id) if task.attempt else None
        messages = [turn.message for turn in turns if turn.HasField("message")]
        return self.lease(step, given, messages, saved.data if saved else b"")

    def lease(self, step: Step, given: Input, messages: list[Message], checkpoint: bytes = b"") -> Delivery:
        task, context = step.task, given.context
        if context and task.pinned and not any(isinstance(row, ContextRow) for row in step.change.rows):
            step.change.confirms.append(context)
        input_hash = machine.hash_of_input(
            given.data, messages[0] if messages and messages[0].role == ROLE_USER else None
        )
        step.lease(self._store.node, context.version if context else 0, input_hash)
        delivery = Delivery(
            task_id=task.task_id,
            attempt=task.attempt,
            agent_type=task.agent_type,
            input=given.data,
            schema_id=given.schema_id,
            context_id=task.context_id,
            context_version=task.context_version,
            messages=messages,
            checkpoint=checkpoint,
            deadline=clock.timestamp(task.deadline),
            intent=task.intent,
            submitted_by=task.owner,
            metadata=task.metadata,
            trace_id=task.trace_id,
            conversation_id=task.conversation_id,
            skill=task.skill,
            accepted_output_modes=task.accepted_output_modes,
            parent_task_id=task.parent_id,
            node_id=task.node_id,
            token_budget=task.token_budget and max(1, task.token_budget - task.tokens),
            approval_id=task.approval_id,
            end_user=task.end_user,
            scopes=task.scopes,
        )
        if task.trace:
            tracing.begin_attempt(task, step.now, delivery)
        return delivery


def _check_accepts(agent: AgentRow, schema_id: str) -> None:
    if agent.supported_schemas and schema_id not in (*agent.supported_schemas, agent.fallback_schema):
        raise SchemaNotAccepted(
            f"{agent.agent_type} accepts {', '.join(agent.supported_schemas)}, not {schema_id}.",
            schema_id=schema_id,
            supported_schemas=list(agent.supported_schemas),
        )
