"""Chooses for a task that names no agent: first the skill, then one of the agents that offer it."""

import itertools
from collections.abc import Sequence
from typing import Any

from waypost.errors import AmbiguousSkill, InvalidRequest, NoMatchingSkill
from waypost.v1.messages_pb2 import Part
from waypost.v1.tasks_pb2 import SubmitTaskRequest
from waypost_broker import checks
from waypost_broker.agents.callers import check_signs
from waypost_broker.config import Config
from waypost_broker.discovery import thresholds
from waypost_broker.discovery.offers import Match, Offer
from waypost_broker.discovery.search import SkillSearch
from waypost_broker.dispatch.fit import Fit
from waypost_broker.dispatch.handoff import Handoff
from waypost_broker.gate.call import Call
from waypost_broker.store.rows import AgentRow

_LISTED = 10


class Router:
    def __init__(self, search: SkillSearch, handoff: Handoff, config: Config) -> None:
        self._search = search
        self._handoff = handoff
        self._limits = config.limits
        self._thresholds = thresholds.configured(config.discovery)
        self._turns = itertools.count(1)

    async def route(self, call: Call, request: SubmitTaskRequest) -> AgentRow:
        """Writes the choice into the request. The gate has already taken its keys and its fingerprint.

        An agent's `allow_repeated_message_ids` is not honoured, or a repeat's fate would hang on whose turn
        it is.
        """
        if not (request.skill or request.tags or request.query):
            raise InvalidRequest(
                "A task needs an `agent_type`, or a `skill`, `tags` or a `query` to be routed by.",
                field="agent_type",
            )
        offers = await self._search.find(call.caller, request)
        if not offers:
            raise NoMatchingSkill(f"No agent that you may call offers {_wanted(request)}.", candidates=[])
        if not request.skill:
            request.skill = await self._choose_skill(request, offers)
            offers = [offer for offer in offers if offer.skill_id == request.skill]
        if request.query and not (request.input or request.context_id or request.HasField("message")):
            request.message.parts.append(Part(text=request.query))
        agent = offers[0].agent if len(offers) == 1 else await self._choose_agent(call, request, offers)
        check_signs(call.caller, agent)
        request.agent_type = agent.agent_type
        return agent

    async def _choose_skill(self, request: SubmitTaskRequest, offers: Sequence[Offer]) -> str:
        if request.tags and all(offer.skill_id == offers[0].skill_id for offer in offers):
            return offers[0].skill_id
        leaders: dict[str, Match] = {}
        for match in await self._search.rank(request, offers):
            leaders.setdefault(match.offer.skill_id, match)
            if len(leaders) == _LISTED:
                break
        ranked = list(leaders.values())
        if request.query and not (ranked and self._thresholds.is_match(ranked[0].score)):
            raise NoMatchingSkill(
                "No skill matches the query well enough. Reword it, or name a `skill`.",
                candidates=await self._listed(ranked),
            )
        close = [match for match in ranked if self._thresholds.is_close(ranked[0].score, match.score)]
        if len(close) > 1:
            names = ", ".join(checks.quoted(match.offer.skill_id) for match in close)
            raise AmbiguousSkill(
                f"Several skills match about equally well: {names}. Name one as `skill`.",
                candidates=await self._listed(close),
            )
        return ranked[0].offer.skill_id

    async def _choose_agent(self, call: Call, request: SubmitTaskRequest, offers: list[Offer]) -> AgentRow:
        """If none would take the task, the first is chosen all the same, and its refusal says why."""
        active = await self._search.active(offers)
        fit = await Fit.of(call, request, self._handoff, self._limits)
        offers.sort(key=lambda offer: (offer.agent.agent_type not in active, offer.turn))
        async for offer in self._search.pacer.each(offers):
            offer.turn = next(self._turns)
            if await fit.suits(offer.agent):
                return offer.agent
        return offers[0].agent

    async def _listed(self, matches: Sequence[Match]) -> list[dict[str, Any]]:
        """Briefly, because a gRPC status has little room."""
        active = await self._search.active([match.offer for match in matches])
        return [
            {
                "skill_id": offer.skill_id,
                "agent_type": offer.agent.agent_type,
                "score": score,
                "status": "active" if offer.agent.agent_type in active else "inactive",
            }
            for offer, score in matches
        ]


def _wanted(request: SubmitTaskRequest) -> str:
    skill = f"the skill {checks.quoted(request.skill)}" if request.skill else "a skill"
    return f"{skill} with the tags {checks.quoted(', '.join(request.tags))}" if request.tags else skill
