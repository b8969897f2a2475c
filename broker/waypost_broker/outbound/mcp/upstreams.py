"""The tools domain's way to MCP servers: a timeout, a circuit breaker, and errors that say what is known."""

import asyncio
from typing import TYPE_CHECKING

from waypost.errors import OutcomeUnknown, ToolFailed, ToolUnavailable
from waypost_broker.config import Config
from waypost_broker.lazy import load
from waypost_broker.outbound.mcp import scrubbing
from waypost_broker.outbound.mcp.breaker import Breaker
from waypost_broker.outbound.mcp.failures import Delivery, NoAnswer, RpcError
from waypost_broker.tools.upstream import Json, Link, Notify

if TYPE_CHECKING:
    from waypost_broker.outbound.mcp.client import McpClient


class McpUpstreams:
    def __init__(self, config: Config) -> None:
        self._config = config.tools
        self._client: McpClient | None = None
        self._breakers: dict[tuple[str, str], tuple[str, Breaker]] = {}
        """Each with the URL that it judges."""

    async def request(self, link: Link, method: str, params: Json, notify: Notify | None = None) -> Json:
        module = await load("outbound.mcp.client")
        client = self._client = self._client or module.McpClient(self._config)
        breaker, delivery = self._breaker(link), Delivery(link.clearance)
        # An answer to a server's question continues a request that it has already taken.
        is_trial = not module.is_parked(params) and breaker.admit()
        try:
            async with asyncio.timeout(link.seconds) as deadline:
                result = await client.request(link, method, params, delivery, notify)
        except RpcError as error:
            breaker.succeeded()
            message = scrubbing.error_text(str(error), link) or f"The server {link.server} reported an error."
            data = scrubbing.error_data(error.data, link)
            raise ToolFailed(message, server=link.server, code=error.code, data=data) from None
        except NoAnswer as error:
            raise _failure(link, method, delivery, breaker, error) from None
        except TimeoutError:
            if not deadline.expired():
                raise
            late = NoAnswer(f"did not answer within {link.seconds:g} s")
            raise _failure(link, method, delivery, breaker, late) from None
        finally:
            if is_trial:
                breaker.end_trial()
        breaker.succeeded()
        return scrubbing.error_result(result) if result.get("isError") else result

    def is_open(self, tenant: str, server: str) -> bool:
        return (known := self._breakers.get((tenant, server))) is not None and known[1].is_open

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    def _breaker(self, link: Link) -> Breaker:
        key = link.tenant, link.server
        if not (known := self._breakers.get(key)) or known[0] != link.url:
            if known:
                known[1].succeeded()
            known = self._breakers[key] = link.url, Breaker(*key, self._config)
        return known[1]


def _failure(link: Link, method: str, delivery: Delivery, breaker: Breaker, error: NoAnswer) -> ToolFailed:
    message = f"The server {link.server} {scrubbing.error_text(str(error), link)}."
    if error.is_outage:
        breaker.failed(message)
    if delivery.possible and method == "tools/call":
        return OutcomeUnknown(f"{message} The call may have taken effect.", server=link.server)
    return ToolUnavailable(message, server=link.server)
