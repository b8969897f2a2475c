"""A2A's eleven operations, whatever the binding."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from a2a.types import a2a_pb2 as a2a
from google.protobuf.message_factory import GetMessageClass

from waypost_broker import checks
from waypost_broker.a2a.cards import Cards
from waypost_broker.artifacts.inlining import Inliner
from waypost_broker.edges.a2a import push, reading, sending
from waypost_broker.edges.a2a.exchange import Exchange
from waypost_broker.edges.a2a.parameters import Parameters
from waypost_broker.gate.call import Arrival, Proof
from waypost_broker.gate.gate import Gate

SERVICE = a2a.DESCRIPTOR.services_by_name["A2AService"]

_HANDLERS: dict[str, Callable[[Exchange, Any], Awaitable[Any]]] = {
    "SendMessage": sending.send_message,
    "SendStreamingMessage": sending.send_streaming_message,
    "SubscribeToTask": sending.subscribe_to_task,
    "GetTask": reading.get_task,
    "ListTasks": reading.list_tasks,
    "CancelTask": reading.cancel_task,
    "GetExtendedAgentCard": reading.get_extended_agent_card,
    "CreateTaskPushNotificationConfig": push.create_config,
    "GetTaskPushNotificationConfig": push.get_config,
    "ListTaskPushNotificationConfigs": push.list_configs,
    "DeleteTaskPushNotificationConfig": push.delete_config,
}


class Operation(NamedTuple):
    name: str
    request_type: Any
    streams: bool
    """If so, its result is `sending.Updates`."""


OPERATIONS = {
    method.name: Operation(method.name, GetMessageClass(method.input_type), method.server_streaming)
    for method in SERVICE.methods
}


class A2AService:
    def __init__(self, gate: Gate, cards: Cards, inliner: Inliner) -> None:
        self.gate = gate
        self.cards = cards
        self._inliner = inliner

    async def open(
        self, agent_type: str, proof: Proof, arrival: Arrival, parameters: Parameters, *, packed: bool
    ) -> Exchange:
        await self.gate.check_tenant(proof.caller)
        agent = await self.cards.agent(proof.caller.tenant, agent_type)
        return Exchange(self.gate, self.cards, self._inliner, proof, arrival, agent, parameters, packed)


def check_tenant(tenant: str, agent_type: str) -> None:
    """A2A's tenant only says which agent is meant. The caller's organisation comes from its credential."""
    if tenant not in ("", agent_type):
        raise checks.invalid("tenant", f"is {checks.quoted(tenant)}, but this is the address of {agent_type}")


async def perform(exchange: Exchange, operation: Operation, request: Any) -> Any:
    check_tenant(request.tenant, exchange.agent.agent_type)
    return await _HANDLERS[operation.name](exchange, request)
