"""The client of one request: what it said and can do, and the way to tell it or ask it something."""

import asyncio
import contextlib
from dataclasses import dataclass
from typing import Any

import mcp_types as types
import msgspec
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata
from mcp_types.methods import parse_server_notification, parse_server_request
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ConfigDict, ValidationError

from waypost.errors import InvalidRequest, MalformedInput
from waypost_broker import checks
from waypost_broker.edges.mcp.exchange import Exchange, Json
from waypost_broker.outbound.mcp.revisions import QUESTIONS

_BUSINESS_KEY = "waypost/businessKey"
# A server that asks nothing only wants the request again later.
_RETRY_SECONDS = 0.25
_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
_OURS = (_BUSINESS_KEY, types.CLIENT_INFO_META_KEY, types.LOG_LEVEL_META_KEY)


class _Params(msgspec.Struct):
    arguments: msgspec.Raw = msgspec.Raw(b"null")


class _Body(msgspec.Struct):
    params: _Params


class _Answer(BaseModel):
    model_config = ConfigDict(extra="allow")


@dataclass(slots=True)
class Peer:
    context: ServerRequestContext[Any]
    exchange: Exchange
    params: Json
    log_level: str | None
    question_seconds: float

    @property
    def is_current(self) -> bool:
        return self.context.protocol_version in MODERN_PROTOCOL_VERSIONS

    @property
    def meta(self) -> Json:
        return self.params.get("_meta") or {}

    @property
    def listens(self) -> bool:
        return "progressToken" in self.meta or bool(self.log_level)

    @property
    def capabilities(self) -> Json:
        """Those that the gateway can relay."""
        if self.is_current:
            declared = self.meta[types.CLIENT_CAPABILITIES_META_KEY]
        else:
            model = self.context.session.client_capabilities
            declared = model.model_dump(by_alias=True, mode="json", exclude_none=True) if model else {}
        return {name: declared[name] for name in QUESTIONS.values() if declared.get(name) is not None}

    @property
    def arguments(self) -> bytes:
        """As the client wrote them, since the library's parser rounds decimals and hides a repeated key."""
        try:
            written = bytes(msgspec.json.decode(self.exchange.body, type=_Body).params.arguments)
        except msgspec.DecodeError as error:
            raise MalformedInput(f"The request is not valid JSON: {error}.") from None
        return b"{}" if written == b"null" else written

    @property
    def business_key(self) -> str:
        if not isinstance(key := self.meta.get(_BUSINESS_KEY, ""), str):
            raise checks.invalid(f"_meta.{_BUSINESS_KEY}", "must be a string")
        return key

    def meta_to_pass_on(self) -> Json:
        meta = {name: value for name, value in self.meta.items() if name not in _OURS}
        meta[types.CLIENT_CAPABILITIES_META_KEY] = self.capabilities
        meta[types.PROTOCOL_VERSION_META_KEY] = self.context.protocol_version
        if "progressToken" in meta:
            # Each round and each repeat of a call has a token of its own, which `notify` puts back.
            meta["progressToken"] = 1
        if self.log_level:
            meta[types.LOG_LEVEL_META_KEY] = self.log_level
        return meta

    def lacks(self, questions: Json) -> list[str]:
        """The capabilities that it would need to answer them."""
        needs = {QUESTIONS.get(str(question.get("method")), "") for question in questions.values()}
        return sorted(needs - {""} - self.capabilities.keys())

    async def notify(self, method: str, params: Json) -> None:
        if method == "notifications/progress" and "progressToken" in self.meta:
            params = params | {"progressToken": self.meta["progressToken"]}
        elif not (self.log_level and params.get("level") in _LEVELS[_LEVELS.index(self.log_level) :]):
            return
        with contextlib.suppress(ValidationError, KeyError):
            notification: Any = parse_server_notification(method, self.context.protocol_version, params)
            await self.context.session.send_notification(notification, self.context.request_id)

    async def ask(self, questions: Json) -> Json:
        """Only a client on an older revision can be asked in the middle of its request."""
        if not questions:
            await asyncio.sleep(_RETRY_SECONDS)
        return {name: await self._ask(question) for name, question in questions.items()}

    async def _ask(self, question: Json) -> Json:
        method, params = question.get("method", ""), question.get("params")
        if params and params.get("mode") == "url":
            # Only the older revision has it, and requires it.
            params = {"elicitationId": self.exchange.arrival.trace_id, **params}
        try:
            request: Any = parse_server_request(method, self.context.protocol_version, params)
            related = ServerMessageMetadata(related_request_id=self.context.request_id)
            answer = await self.context.session.send_request(request, _Answer, self.question_seconds, related)
        except (ValidationError, KeyError):
            raise InvalidRequest(f"A {checks.quoted(method)} request or its answer is malformed.") from None
        except MCPError as error:
            raise InvalidRequest(f"The client did not answer {method}: {error.error.message[:200]}") from None
        return answer.model_dump(mode="json")
