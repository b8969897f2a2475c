"""An agent's terms for those who give it work."""

from waypost.errors import PermissionDenied, SignatureRequired
from waypost_broker.gate.call import Call, Caller
from waypost_broker.store.rows import AgentRow


def admit_caller(call: Call, agent: AgentRow) -> None:
    if agent.allow_repeated_message_ids:
        call.forget_message_id()
    if not is_allowed(call.caller, agent):
        raise PermissionDenied(f"{call.caller.name} is not among the allowed callers of {agent.agent_type}.")
    check_signs(call.caller, agent)


def is_allowed(caller: Caller, agent: AgentRow) -> bool:
    allowed = agent.allowed_callers
    return not allowed or caller.is_admin or caller.name in allowed or "*" in allowed


def check_signs(caller: Caller, agent: AgentRow) -> None:
    if agent.require_signatures and not caller.signs:
        raise SignatureRequired(f"{agent.agent_type} takes only signed calls. Sign with a registered key.")
