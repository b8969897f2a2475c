"""The client's method for finding skills."""

from collections.abc import Sequence
from contextlib import aclosing

from waypost._calls import Calls, Rpc, names
from waypost._records.agents import Candidate
from waypost.errors import InvalidRequest
from waypost.v1 import discovery_pb2 as pb

_SEARCH = Rpc(pb.DESCRIPTOR, "SearchSkills", pb.SearchSkillsResponse)

_LARGEST_PAGE = 1000


class DiscoveryCalls(Calls):
    async def search_skills(
        self, query: str = "", *, skill: str = "", tags: Sequence[str] = (), limit: int = 20
    ) -> list[Candidate]:
        """The skills that this client may use, best first. `skill` and `tags` filter, and `query` ranks."""
        if limit < 1:
            raise InvalidRequest("`limit` must be at least 1.", field="limit")
        request = pb.SearchSkillsRequest(
            query=query, skill=skill, tags=names(tags), page_size=min(limit, _LARGEST_PAGE)
        )
        found = []
        async with aclosing(self._list(_SEARCH, request, "candidates", Candidate)) as candidates:
            async for candidate in candidates:
                found.append(candidate)
                if len(found) == limit:
                    break
        return found
