"""The part of a registration that comes from an A2A server's card."""

import re
import unicodedata
from typing import Any, NamedTuple

from waypost.errors import AlreadyExists, InvalidRequest, PermissionDenied
from waypost.v1.agents_pb2 import RegisterAgentRequest
from waypost_broker import checks
from waypost_broker.config import Config
from waypost_broker.gate.call import Call
from waypost_broker.gate.tenancy import may_name_private_address, on_behalf_of
from waypost_broker.lazy import load
from waypost_broker.net.addresses import check_url
from waypost_broker.net.loading import LazyHttpClient
from waypost_broker.store.rows import AgentRow

MAX_CARD_BYTES = 2**18
NO_TOKEN_WARNING = "The card asks for a credential, and the agent has no `endpoint_token`."
NO_CARD: dict[str, Any] = {"card": b"", "card_url": "", "binding": "", "protocol_version": "", "warnings": ()}
"""The columns of an agent that is not an A2A server."""

_DESCRIBED = ("description", "skills", "input_modes", "output_modes")


class Card(NamedTuple):
    name: str
    columns: dict[str, Any]
    registration: RegisterAgentRequest

    def fill(self, request: RegisterAgentRequest) -> None:
        """What the request itself says, or clears, wins over the card."""
        for field in _DESCRIBED:
            if getattr(request, field) or field in request.clear:
                self.registration.ClearField(field)  # type: ignore[arg-type]
            elif not getattr(self.registration, field):
                request.clear.append(field)
        request.MergeFrom(self.registration)

    def slug(self) -> str:
        letters = "".join(c for c in unicodedata.normalize("NFKD", self.name) if not unicodedata.combining(c))
        if slug := "-".join(re.findall(r"[a-z0-9][a-z0-9_.]*", letters.lower()))[:128]:
            return slug
        raise checks.invalid(
            "agent_type",
            f"is required, since none can be made from the card's name {checks.quoted(self.name)}",
        )

    def check_describes(self, known: AgentRow) -> None:
        """A name alone must not move another agent's tasks to this server."""
        places = (field for field in ("endpoint", "card_url") if self.columns[field])
        if not (known.card and any(getattr(known, field) == self.columns[field] for field in places)):
            raise AlreadyExists(
                f"The card's name gives {known.agent_type}, which is another agent."
                " Give an `agent_type`: a new one, or that one to replace it."
            )


class CardReader:
    def __init__(self, http: LazyHttpClient, config: Config) -> None:
        self._http = http
        self._config = config

    async def read(self, call: Call, request: RegisterAgentRequest) -> Card | None:
        """The card that the request holds or points to, if any."""
        if not (request.card or request.card_url):
            return None
        if request.endpoint or "endpoint" in request.clear or (request.card and request.card_url):
            raise InvalidRequest("Give only one of `endpoint`, `card` and `card_url`.")
        if not (call.caller.is_admin or "enrolment" in call.caller.roles):
            raise PermissionDenied("Only an administrator may set card or card_url.")
        private = await may_name_private_address(call, self._config)
        source, url, token = request.card, request.card_url, request.endpoint_token
        if url:
            check_url(checks.text(url, "card_url", 2000), "card_url", private)
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            headers |= on_behalf_of(call.caller.tenant)
            source = await (await load("outbound.a2a.card_fetch")).fetch_card(
                await self._http.get(), url, headers, private
            )
        card: Card = (await load("outbound.a2a.cards")).read_card(call, source, self._config.limits, private)
        card.columns["card_url"] = url
        return card


def warnings(agent: AgentRow) -> list[str]:
    return [text for text in agent.warnings if not (agent.endpoint_token and text == NO_TOKEN_WARNING)]
