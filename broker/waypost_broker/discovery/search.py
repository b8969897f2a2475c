"""Finds and ranks the skills that a caller may use."""

from collections.abc import Sequence
from operator import attrgetter

from waypost.v1 import agents_pb2
from waypost.v1 import discovery_pb2 as pb
from waypost.v1.tasks_pb2 import SubmitTaskRequest
from waypost_broker import checks
from waypost_broker.agents.callers import is_allowed
from waypost_broker.agents.registry import ActiveAgents
from waypost_broker.discovery.catalogue import Catalogue
from waypost_broker.discovery.embeddings import Embeddings
from waypost_broker.discovery.lexical import lexical_scores
from waypost_broker.discovery.offers import Match, Offer
from waypost_broker.discovery.pacing import Pacer
from waypost_broker.discovery.terms import fold
from waypost_broker.gate.call import Call, Caller
from waypost_broker.store.store import Store

_QUERY_CHARACTERS = 1000
_NAME_CHARACTERS = 255
# Beside a model, shared words still count: it knows nothing of product codes and house names.
_LEXICAL_SHARE = 0.3


class SkillSearch:
    def __init__(self, store: Store, active: ActiveAgents, embeddings: Embeddings | None) -> None:
        self._store = store
        self._active = active
        self._embeddings = embeddings
        self._catalogues: dict[str, Catalogue] = {}
        self.pacer = Pacer()

    async def search_skills(self, call: Call, request: pb.SearchSkillsRequest) -> pb.SearchSkillsResponse:
        size, token = checks.page_size(request), request.page_token or "0"
        if not (token.isascii() and token.isdigit() and len(token) < 10):
            raise checks.invalid("page_token", "is not one that a search gave")
        first = int(token)
        matches = await self.rank(request, await self.find(call.caller, request))
        page, more = checks.page(
            matches[first : first + size + 1],
            size,
            lambda _: "yes",
            lambda match: match.offer.skill.ByteSize(),
        )
        return pb.SearchSkillsResponse(
            candidates=await self.candidates(page), next_page_token=more and str(first + len(page))
        )

    async def find(self, caller: Caller, request: pb.SearchSkillsRequest | SubmitTaskRequest) -> list[Offer]:
        """The offers that pass the request's filters and are open to the caller."""
        checks.text(request.query, "query", _QUERY_CHARACTERS)
        skill_id = checks.text(request.skill, "skill", _NAME_CHARACTERS)
        tags = {
            fold(checks.text(checks.required(tag, "tags"), "tags", _NAME_CHARACTERS))
            for tag in checks.few(request.tags, "tags")
        }
        return [
            offer
            async for offer in self.pacer.each(await self._catalogue(caller.tenant).offers(skill_id))
            if tags <= offer.tags and is_allowed(caller, offer.agent)
        ]

    async def rank(
        self, request: pb.SearchSkillsRequest | SubmitTaskRequest, offers: Sequence[Offer]
    ) -> list[Match]:
        """The best first. A query drops what it does not match at all, unless the skill was named."""
        scores = await self._scores(request.query, offers) if request.query and offers else {}
        keeps_all = request.skill or not request.query
        matches = [
            Match(offer, score)
            async for offer in self.pacer.each(offers)
            if (score := round(scores.get(offer, 0), 6)) or keeps_all
        ]
        # A stable sort for each key is quicker than one on tuples, and can pause in between.
        async for key in self.pacer.each(("offer.agent.agent_type", "offer.skill_id", "score")):
            matches.sort(key=attrgetter(key), reverse=key == "score")
        return matches

    async def candidates(self, matches: Sequence[Match]) -> list[pb.Candidate]:
        active = await self.active([match.offer for match in matches])
        return [
            pb.Candidate(
                agent_type=offer.agent.agent_type,
                skill=offer.skill,
                score=score,
                status=agents_pb2.AGENT_STATUS_ACTIVE
                if offer.agent.agent_type in active
                else agents_pb2.AGENT_STATUS_INACTIVE,
            )
            for offer, score in matches
        ]

    async def active(self, offers: Sequence[Offer]) -> set[str]:
        return await self._active(sorted((offer.agent for offer in offers), key=attrgetter("agent_type")))

    async def embed_new_skills(self) -> None:
        """Ahead of the queries that would have to wait for it."""
        assert self._embeddings
        for (tenant,) in await self._store.fetch("agent_tenants"):
            await self._embeddings.prepare(await self._catalogue(tenant).offers())

    def _catalogue(self, tenant: str) -> Catalogue:
        if tenant not in self._catalogues:
            self._catalogues[tenant] = Catalogue(self._store, self.pacer, tenant)
        return self._catalogues[tenant]

    async def _scores(self, query: str, offers: Sequence[Offer]) -> dict[Offer, float]:
        lexical = await lexical_scores(self.pacer, query, offers)
        if not self._embeddings:
            return lexical
        cosines = await self._embeddings.similarities(query, offers)
        return {
            offer: (1 - _LEXICAL_SHARE) * max(cosine, 0) + _LEXICAL_SHARE * lexical.get(offer, 0)
            async for offer, cosine in self.pacer.each(zip(offers, cosines, strict=True))
        }
