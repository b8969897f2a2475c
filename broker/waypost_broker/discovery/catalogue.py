"""This node's copy of one tenant's skills. It is held against the database before each use."""

import asyncio

from waypost_broker.agents import skills
from waypost_broker.discovery.offers import Offer
from waypost_broker.discovery.pacing import Pacer
from waypost_broker.discovery.terms import fold
from waypost_broker.store.rows import AgentRow
from waypost_broker.store.store import Store

_PAGE_AGENTS = 50
_PAGE_REVISIONS = 500


class Catalogue:
    def __init__(self, store: Store, pacer: Pacer, tenant: str) -> None:
        self._store = store
        self._pacer = pacer
        self._tenant = tenant
        self._by_agent: dict[str, list[Offer]] = {}
        self._by_skill: dict[str, dict[str, Offer]] = {}
        self._complete_at = 0
        """The sum of the revisions before the last update began. Nothing older is missing."""
        self._updating = asyncio.Lock()

    async def offers(self, skill_id: str = "") -> list[Offer]:
        """Of every registration that any node has stored by now."""
        # No agent is deleted and revisions only rise, so any change raises their sum.
        [(stored,)] = await self._store.fetch("agent_revision_sum", tenant=self._tenant)
        if stored > self._complete_at:
            async with self._updating:
                if stored > self._complete_at:
                    await (self._read_changed() if self._by_agent else self._read_all())
                    self._complete_at = stored
        if skill_id:
            return list(self._by_skill.get(skill_id, {}).values())
        return [offer for offers in self._by_agent.values() for offer in offers]

    async def _read_all(self) -> None:
        after = ""
        while agents := await self._store.rows(
            AgentRow, "list_agents", tenant=self._tenant, agent_type=None, after=after, limit=_PAGE_AGENTS
        ):
            async for agent in self._pacer.each(agents):
                self._adopt(agent)
            after = agents[-1].agent_type
            await self._pacer.pause()

    async def _read_changed(self) -> None:
        after = ""
        while page := await self._store.fetch(
            "agent_revisions", tenant=self._tenant, after=after, limit=_PAGE_REVISIONS
        ):
            async for agent_type, revision in self._pacer.each(page):
                known = self._by_agent.get(agent_type)
                if not known or known[0].agent.revision != revision:
                    # `get` also renews the cached row, which the task's delivery will be checked against.
                    agent = await self._store.get(AgentRow, self._tenant, agent_type)
                    assert agent
                    self._adopt(agent)
            after = page[-1][0]
            await self._pacer.pause()

    def _adopt(self, agent: AgentRow) -> None:
        for old in self._by_agent.get(agent.agent_type, ()):
            del self._by_skill[old.skill_id][agent.agent_type]
            if not self._by_skill[old.skill_id]:
                del self._by_skill[old.skill_id]
        offered = skills.offered(agent)
        offers = self._by_agent[agent.agent_type] = [
            Offer(agent, skill, skill.skill_id, frozenset(map(fold, skill.tags)), is_lone=len(offered) == 1)
            for skill in offered
        ]
        for offer in offers:
            self._by_skill.setdefault(offer.skill_id, {})[agent.agent_type] = offer
