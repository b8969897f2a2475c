"""One agent's offer of one skill, with what ranking has worked out about it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from waypost.v1.agents_pb2 import Skill
from waypost_broker.store.rows import AgentRow

_RANKED_CHARACTERS = 2000


@dataclass(slots=True, eq=False)
class Offer:
    agent: AgentRow
    skill: Skill
    skill_id: str
    tags: frozenset[str]
    """Folded."""
    is_lone: bool
    """Whether it is the agent's only skill, so that the agent's description is about it too."""
    terms: Counter[str] | None = None
    """How often each occurs. Like `vector`, it is made when a query first needs it."""
    length: int = 0
    vector: Any = None
    turn: int = 0
    """When routing last tried it."""

    def text(self) -> str:
        skill = self.skill
        parts = (
            skill.name,
            skill.skill_id.replace("_", " "),
            skill.description,
            *skill.tags,
            *skill.examples,
            self.agent.description if self.is_lone and self.agent.description != skill.description else "",
        )
        return ". ".join(filter(None, parts))[:_RANKED_CHARACTERS]

    def headline(self) -> str:
        return " ".join((self.skill_id, self.skill.name, *self.skill.tags))[:_RANKED_CHARACTERS]


class Match(NamedTuple):
    offer: Offer
    score: float
