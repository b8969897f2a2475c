"""What agents say they can do. A row keeps its skills as a serialised Agent with only that field."""

from collections.abc import Sequence

from waypost.errors import NotFound, TooLarge, UnsupportedMediaType
from waypost.v1.agents_pb2 import Agent, Skill
from waypost.v1.messages_pb2 import Message
from waypost_broker import checks, payloads
from waypost_broker.agents import media
from waypost_broker.gate.call import Call
from waypost_broker.store.rows import AgentRow

_MAX_BYTES = 2**17


def admit(call: Call, skills: Sequence[Skill]) -> bytes:
    if len(checks.few([skill.skill_id for skill in skills], "skills")) < len(skills):
        raise checks.invalid("skills", "has one skill_id twice")
    stored = Agent(skills=skills).SerializeToString()
    if len(stored) > _MAX_BYTES:
        raise TooLarge(f"`skills` is over {_MAX_BYTES} bytes.", limit="skills_bytes", maximum=_MAX_BYTES)
    for index, skill in enumerate(skills):
        field = f"skills[{index}]"
        checks.text(checks.required(skill.skill_id, f"{field}.skill_id"), f"{field}.skill_id", 255)
        for name in ("tags", "examples", "input_modes", "output_modes"):
            for entry in checks.few(getattr(skill, name), f"{field}.{name}"):
                checks.required(entry, f"{field}.{name}")
        words = "\n".join((skill.name, skill.description, *skill.tags, *skill.examples))
        payloads.scan_text(call, words, "skills", index)
    return stored


def declared(agent: AgentRow) -> Sequence[Skill]:
    return Agent.FromString(agent.skills).skills


def offered(agent: AgentRow) -> Sequence[Skill]:
    """An agent that declares no skill is one skill itself."""
    return declared(agent) or [Skill(skill_id=agent.agent_type, description=agent.description)]


def find(agent: AgentRow, skill_id: str) -> Skill:
    for skill in offered(agent):
        if skill.skill_id == skill_id:
            return skill
    raise NotFound(f"{agent.agent_type} has no skill {checks.quoted(skill_id)}.")


def check_takes(agent: AgentRow, skill_id: str, message: Message) -> None:
    """An A2A server judges for itself: many take more than their cards say."""
    if agent.card or not (agent.input_modes or agent.skills):
        return
    skills = [skill for skill in offered(agent) if skill_id in ("", skill.skill_id)]
    modes = {mode for skill in skills for mode in skill.input_modes or agent.input_modes or ["*/*"]}
    for media_type in filter(None, map(media.of_part, message.parts)):
        if modes and not media.covers(modes, media_type):
            raise UnsupportedMediaType(
                f"{agent.agent_type} takes {', '.join(sorted(modes))}, not {checks.quoted(media_type)}.",
                input_modes=sorted(modes),
            )
