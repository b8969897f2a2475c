"""The part of a registration that comes from an A2A server's card."""

import re
import unicodedata
from typing import Any, NamedTuple

from waypost.errors import AlreadyExists
from waypost.v1.agents_pb2 import RegisterAgentRequest
from waypost_broker import checks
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


def warnings(agent: AgentRow) -> list[str]:
    return [text for text in agent.warnings if not (agent.endpoint_token and text == NO_TOKEN_WARNING)]
