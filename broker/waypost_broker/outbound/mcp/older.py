"""Makes a server on an older revision look like one on the current revision."""

import secrets
from collections.abc import Hashable

import msgspec
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    INVALID_PARAMS,
    LOG_LEVEL_META_KEY,
    PROTOCOL_VERSION_META_KEY,
)
from mcp_types.methods import INPUT_REQUIRED_METHODS
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from waypost_broker.background import Background
from waypost_broker.config import Tools
from waypost_broker.outbound.mcp.failures import Delivery, HandshakeRefused, RpcError, Unusable
from waypost_broker.outbound.mcp.revisions import OLDER_RESOURCE_NOT_FOUND, QUESTIONS
from waypost_broker.outbound.mcp.sessions import Session
from waypost_broker.outbound.mcp.shelf import Shelf
from waypost_broker.outbound.mcp.wire import Wire
from waypost_broker.tools.upstream import Json, Link, Notify

_PARKED = "waypost-parked:"
_ENVELOPE = (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    LOG_LEVEL_META_KEY,
    PROTOCOL_VERSION_META_KEY,
)


def is_parked(params: Json) -> bool:
    return str(params.get("requestState")).startswith(_PARKED)


def is_from_older_client(params: Json) -> bool:
    """And from one that can answer questions. For any other the revision makes no difference."""
    meta = params.get("_meta", {})
    return meta.get(PROTOCOL_VERSION_META_KEY) in HANDSHAKE_PROTOCOL_VERSIONS and bool(_capabilities(meta))


class OlderServers:
    """A server's question in the middle of a request parks it. The `requestState` finds it again."""

    def __init__(self, wire: Wire, background: Background, config: Tools) -> None:
        self._wire = wire
        self._background = background
        self._idle = Shelf(config.idle_sessions, config.session_seconds)
        self._parked = Shelf(config.parked_calls, config.question_seconds)

    async def request(
        self,
        kind: type[Session],
        epoch: object,
        link: Link,
        method: str,
        params: Json,
        delivery: Delivery,
        notify: Notify | None,
    ) -> Json:
        """`epoch` stands for the server. Only sessions that were opened with the same one are used again."""
        session = await self._session(kind, epoch, link, params.get("_meta", {}))
        session.send(method, _older_params(params), delivery)
        return await self._follow(session, method, params, notify)

    async def greet(self, kind: type[Session], epoch: object, link: Link) -> bool:
        """Whether the server keeps the session. Raises unless it takes this kind."""
        session = await self._session(kind, epoch, link, {})
        self._idle.put(session.key, session)
        return session.has_id

    async def resume(
        self, link: Link, method: str, params: Json, delivery: Delivery, notify: Notify | None
    ) -> Json:
        delivery.possible = True
        session = self._parked.take(_parking_place(link, method, params, params["requestState"]))
        if not session:
            raise Unusable("asked a question whose answer came too late, or to another node")
        session.link = link
        answers = params.get("inputResponses")
        answer = answers.get(_name(session.question)) if isinstance(answers, dict) else None
        if not isinstance(answer, dict):
            return self._park(session, method, params)
        try:
            await session.tell({"id": session.question["id"], "result": answer})
        except BaseException:
            session.close()
            raise
        return await self._follow(session, method, params, notify)

    def close(self) -> None:
        self._idle.clear()
        self._parked.clear()

    async def _session(self, kind: type[Session], epoch: object, link: Link, meta: Json) -> Session:
        capabilities, log_level = _capabilities(meta), meta.get(LOG_LEVEL_META_KEY)
        terms = msgspec.json.encode([capabilities, log_level], order="sorted")
        key = (epoch, link.credential, link.caller, terms)
        while session := self._idle.take(key):
            if not session.is_broken:
                session.link = link
                return session
            session.close()
        session = kind(self._wire, self._background, link, {})
        session.key = key
        try:
            await session.open(capabilities, log_level)
        except BaseException as error:
            session.close()
            if isinstance(error, RpcError):
                raise HandshakeRefused(f"refused the handshake: {error}") from None
            raise
        return session

    async def _follow(self, session: Session, method: str, params: Json, notify: Notify | None) -> Json:
        meta = params.get("_meta", {})

        async def notify_as_asked(notification: Json) -> None:
            if notify and (notification["method"] != "notifications/message" or LOG_LEVEL_META_KEY in meta):
                await notify(notification)

        try:
            while "method" in (message := await session.receive(notify_as_asked)):
                capability = QUESTIONS.get(str(message["method"]))
                can_answer = capability in _capabilities(meta)
                if can_answer and method in INPUT_REQUIRED_METHODS and not self._parked.is_full:
                    session.question = message
                    return self._park(session, method, params)
                await session.decline(message)
        except RpcError as error:
            session.abandon()
            self._idle.put(session.key, session)
            if method == "resources/read" and error.code == OLDER_RESOURCE_NOT_FOUND:
                error.code = INVALID_PARAMS
            raise
        except BaseException:
            session.close()
            raise
        self._idle.put(session.key, session)
        return {**message["result"], "resultType": "complete"}

    def _park(self, session: Session, method: str, params: Json) -> Json:
        state = _PARKED + secrets.token_urlsafe()
        self._parked.put(_parking_place(session.link, method, params, state), session)
        request = {"method": session.question["method"], "params": session.question.get("params") or {}}
        requests = {_name(session.question): request}
        return {"resultType": "input_required", "inputRequests": requests, "requestState": state}


def _capabilities(meta: Json) -> Json:
    offered = meta.get(CLIENT_CAPABILITIES_META_KEY)
    return {
        name: offered[name] for name in QUESTIONS.values() if isinstance(offered, dict) and name in offered
    }


def _name(question: Json) -> str:
    return QUESTIONS[question["method"]]


def _parking_place(link: Link, method: str, params: Json, state: str) -> Hashable:
    """Without the credential, which may be rotated while a person thinks."""
    return link.tenant, link.server, link.caller, method, params.get("name"), params.get("uri"), state


def _older_params(params: Json) -> Json:
    meta = {name: value for name, value in params.get("_meta", {}).items() if name not in _ENVELOPE}
    rest = {name: value for name, value in params.items() if name != "_meta"}
    return {**rest, "_meta": meta} if meta else rest
