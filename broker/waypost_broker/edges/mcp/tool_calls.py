"""tools/call, for a tool of a registered server."""

import asyncio
import contextlib

import msgspec
from mcp import MCPError
from mcp.shared.inbound import validate_mcp_param_headers
from mcp_types import INVALID_PARAMS
from starlette.datastructures import Headers

from waypost.errors import OutcomeUnknown, WaypostError
from waypost.v1 import tool_calls_pb2 as pb
from waypost.v1.messages_pb2 import Message, Part
from waypost.v1.tasks_pb2 import ResumeTaskRequest, TaskEvent
from waypost.v1.tools_pb2 import ListToolsRequest
from waypost_broker import payloads
from waypost_broker.background import Background
from waypost_broker.config import Mcp
from waypost_broker.dispatch.content import lone_data
from waypost_broker.edges.mcp import errors, following
from waypost_broker.edges.mcp.exchange import Json, facts
from waypost_broker.edges.mcp.following import Follower
from waypost_broker.edges.mcp.peer import Peer
from waypost_broker.edges.mcp.results import checked_questions, passed_on
from waypost_broker.tasks.views import PAUSED, RUNNING

# Most calls end within it and need no watch. Until it is over, the call's id is not known, to cancel it by.
_FIRST_WAIT_SECONDS = 1


class ToolCalling:
    def __init__(self, peer: Peer, config: Mcp, background: Background) -> None:
        self._peer = peer
        self._exchange = peer.exchange
        self._config = config
        self._background = background
        self._name = peer.exchange.full_name(peer.params["name"])
        self._call: pb.ToolCall

    async def result(self) -> Json:
        await self._check_headers()
        call_id, asked_at = following.asked(self._peer) or ("", 0)
        starting = asyncio.ensure_future(self._read(call_id) if call_id else self._start())
        try:
            await asyncio.shield(starting)
            return await self._follow(asked_at)
        except asyncio.CancelledError:
            self._background.spawn(self._withdraw(starting))
            raise

    async def _check_headers(self) -> None:
        """Where a tool's schema says so, the current revision repeats arguments in headers."""
        if not self._peer.is_current:
            return
        request = ListToolsRequest(
            name=self._name, parent_task_id=self._exchange.parent_task_id, callable_only=True
        )
        for tool in (await self._exchange.call(request)).tools:
            if b"x-mcp-header" in tool.input_schema:
                headers: Headers = self._peer.context.request.headers  # type: ignore[union-attr]
                schema, arguments = msgspec.json.decode(tool.input_schema), self._peer.params.get("arguments")
                if rejection := validate_mcp_param_headers(schema, arguments or {}, headers):
                    raise MCPError(rejection.code, rejection.message)

    async def _start(self) -> None:
        peer = self._peer
        request = pb.CallToolRequest(
            name=self._name,
            arguments=peer.arguments,
            business_key=peer.business_key,
            parent_task_id=self._exchange.parent_task_id,
            wait_seconds=0 if peer.listens else _FIRST_WAIT_SECONDS,
            mcp_meta=payloads.encode(peer.meta_to_pass_on()),
            record_progress=peer.listens,
        )
        try:
            self._call = await self._exchange.call(request)
        except WaypostError as error:
            raise (
                errors.unknown("tool", peer.params["name"])
                if await errors.is_hidden(error, self._exchange)
                else error
            ) from None

    async def _read(self, call_id: str) -> None:
        call: pb.ToolCall = await self._exchange.call(pb.GetToolCallRequest(call_id=call_id))
        # A client can make a requestState itself, and its token may be limited to this tool's server.
        if call.name != self._name:
            raise MCPError(INVALID_PARAMS, "The requestState is that of a call to another tool.")
        self._call = call

    async def _follow(self, asked_at: int) -> Json:
        peer = self._peer
        follower = Follower(peer, self._call.call_id, asked_at, self._relay)
        # Answers are for the question that the client saw, or for the first if it knew that in advance.
        answers = peer.params.get("inputResponses") if asked_at in (0, self._call.last_event) else None
        while True:
            call = self._call
            await follower.catch_up(call.last_event)
            if call.state in RUNNING:
                await follower.until_settled()
            elif call.state not in PAUSED:
                return _outcome(peer, call)
            elif not call.question:
                if not await follower.until_moved(self._config.hold_seconds):
                    return _waits_for_person(call)
            else:
                questions = checked_questions(msgspec.json.decode(call.question))
                if not answers and (capabilities := peer.lacks(questions)):
                    await following.cancel(self._exchange, call.call_id, "The client cannot answer.")
                    raise errors.lacking(capabilities)
                if peer.is_current and not answers and (questions or asked_at != call.last_event):
                    return following.asking(peer, questions, call.call_id, call.last_event)
                await self._answer(answers or ({} if peer.is_current else await self._ask(questions)))
                answers = None
            await self._read(call.call_id)

    async def _ask(self, questions: Json) -> Json:
        try:
            return await self._peer.ask(questions)
        except WaypostError as error:
            await following.cancel(self._exchange, self._call.call_id, "The client did not answer.")
            raise error from None

    async def _answer(self, answers: Json) -> None:
        message = Message(parts=[Part(data=payloads.encode(answers))])
        await self._exchange.call(ResumeTaskRequest(task_id=self._call.call_id, message=message))

    async def _relay(self, event: TaskEvent) -> None:
        if data := lone_data(event.message.parts):
            notification = msgspec.json.decode(data)
            await self._peer.notify(notification["method"], notification["params"])

    async def _withdraw(self, starting: asyncio.Future[None]) -> None:
        """A call in the ledger goes on, and so does one that a person is asked about: a repeat finds them."""
        with contextlib.suppress(WaypostError, MCPError):
            await starting
            if not (self._call.business_key or self._call.approval_id):
                await following.cancel(
                    self._exchange, self._call.call_id, "The MCP client withdrew the call."
                )


def _outcome(peer: Peer, call: pb.ToolCall) -> Json:
    if not call.result:
        failure = facts(call.error)
        failure["details"]["call_id"] = call.call_id
        return errors.error_result(peer, failure)
    result = passed_on(peer, msgspec.json.decode(call.result))
    ours = {"waypost/callId": call.call_id} | ({"waypost/repeatOf": call.repeat_of} if call.repeat_of else {})
    return result | {"_meta": (result.get("_meta") or {}) | ours}


def _waits_for_person(call: pb.ToolCall) -> Json:
    if call.error.reason == OutcomeUnknown.reason:
        reason, state = (
            OutcomeUnknown.reason,
            "The call may have taken effect. A person is asked to find out, as",
        )
    else:
        reason, state = "APPROVAL_PENDING", "The call waits for a person to decide"
    return errors.unfinished(
        reason,
        f"{state} the approval {call.approval_id}. Repeat the same call later to get its outcome.",
        call_id=call.call_id,
        approval_id=call.approval_id,
    )
