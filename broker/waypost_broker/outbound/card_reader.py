"""Fetches and reads the card that a registration holds or points to."""

from waypost.errors import InvalidRequest, PermissionDenied
from waypost.v1.agents_pb2 import RegisterAgentRequest
from waypost_broker import checks
from waypost_broker.agents.cards import Card
from waypost_broker.config import Config
from waypost_broker.gate.call import Call
from waypost_broker.gate.tenancy import may_name_private_address, on_behalf_of
from waypost_broker.lazy import load
from waypost_broker.net.addresses import check_url
from waypost_broker.net.loading import LazyHttpClient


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
