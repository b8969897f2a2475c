"""What calls to tools and to agents share: waiting for a task, its questions, and a client that leaves."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable
from hashlib import blake2b

import mcp_types as types
import msgspec
from mcp import MCPError

from waypost.errors import WaypostError
from waypost.v1 import tasks_pb2 as pb
from waypost_broker.edges.mcp.exchange import Exchange, Json
from waypost_broker.edges.mcp.peer import Peer
from waypost_broker.tasks.views import RUNNING

_STATE = re.compile(r"(?P<task_id>\w+)\.(?P<number>[0-9]{1,18})\.(?P<seal>\w+)", re.ASCII)


class Follower:
    """Passes each of a task's progress events to `relay` once."""

    def __init__(
        self, peer: Peer, task_id: str, after: int, relay: Callable[[pb.TaskEvent], Awaitable[None]]
    ):
        self._peer = peer
        self._task_id = task_id
        self._after = after
        self._relay = relay

    async def catch_up(self, last_event: int) -> None:
        if self._peer.listens and self._after < last_event:
            await self._until(lambda event: event.number >= last_event)
        self._after = max(self._after, last_event)

    async def until_settled(self, seconds: float | None = None) -> bool:
        """False if it was still running when the time was over."""
        return await self._until(lambda event: event.state not in RUNNING, seconds)

    async def until_moved(self, seconds: float) -> bool:
        return await self._until(lambda event: event.kind == pb.TASK_EVENT_KIND_STATE, seconds)

    async def _until(self, is_last: Callable[[pb.TaskEvent], bool], seconds: float | None = None) -> bool:
        events = await self._peer.exchange.watch(self._task_id, self._after)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds), contextlib.aclosing(events):
                async for event in events:
                    self._after = event.number
                    if event.kind == pb.TASK_EVENT_KIND_PROGRESS:
                        await self._relay(event)
                    if is_last(event):
                        break
                return True
        return False


def asking(peer: Peer, questions: Json, task_id: str, last_event: int) -> Json:
    """The state needs no secret: only the task's submitter can answer it, on any node."""
    state = f"{task_id}.{last_event}.{_seal(peer, task_id, str(last_event))}"
    return {"resultType": "input_required", "inputRequests": questions or None, "requestState": state}


def asked(peer: Peer) -> tuple[str, int] | None:
    """The task that the request continues, and the event that asked."""
    if not peer.is_current or (state := peer.params.get("requestState")) is None:
        return None
    found = _STATE.fullmatch(state)
    if not found or found["seal"] != _seal(peer, found["task_id"], found["number"]):
        raise MCPError(types.INVALID_PARAMS, "The requestState is not one that was given for this call.")
    return found["task_id"], int(found["number"])


async def cancel(exchange: Exchange, task_id: str, reason: str) -> None:
    """Not when it is the broker that ends the request: the task outlasts a restart."""
    if not exchange.stopping.is_set():
        with contextlib.suppress(WaypostError):
            await exchange.call(pb.CancelTaskRequest(task_id=task_id, reason=reason))


def _seal(peer: Peer, task_id: str, number: str) -> str:
    """Keeps an answer from going to another call than the client means."""
    call = [task_id, number, peer.exchange.full_name(peer.params["name"]), peer.params.get("arguments") or {}]
    return blake2b(msgspec.json.encode(call, order="sorted"), digest_size=12).hexdigest()
