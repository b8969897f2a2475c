"""tools/call, for an agent or a flow that is offered as a tool."""

import asyncio
import base64
import contextlib
import time
from collections.abc import Iterable
from hashlib import blake2b
from urllib.parse import quote

import msgspec

from waypost.errors import InvalidRequest, NotFound
from waypost.v1 import tasks_pb2 as pb
from waypost.v1.agents_pb2 import AgentTool, ListAgentToolsRequest
from waypost.v1.messages_pb2 import Artifact, Message, Part
from waypost_broker import checks
from waypost_broker.agents.offers import PREFIX
from waypost_broker.background import Background
from waypost_broker.config import Mcp
from waypost_broker.edges.mcp import errors, following
from waypost_broker.edges.mcp.exchange import Json, facts
from waypost_broker.edges.mcp.following import Follower
from waypost_broker.edges.mcp.peer import Peer
from waypost_broker.edges.mcp.results import as_text, passed_on
from waypost_broker.tasks.views import PAUSED, RUNNING

TASK_TOOL: Json = {
    "name": "agent_task",
    "description": (
        f"Continues a task that an {PREFIX} tool left unfinished: gives the answer to its question if it"
        " asked one, waits for it, and returns its result. It starts no new work."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "task_id": {"type": "string", "description": "From the error that the agent's tool returned."},
            "answer": {"type": "string", "description": "The answer to the agent's question."},
        },
        "required": ["task_id"],
    },
}
_ANSWER = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}


def is_for_agent(peer: Peer) -> bool:
    name: str = peer.params["name"]
    return not peer.exchange.server and (name.startswith(PREFIX) or name == TASK_TOOL["name"])


class AgentCalling:
    def __init__(self, peer: Peer, config: Mcp, background: Background) -> None:
        self._peer = peer
        self._exchange = peer.exchange
        self._config = config
        self._background = background
        self._arguments: Json = peer.params.get("arguments") or {}

    async def result(self) -> Json:
        peer, name = self._peer, self._peer.params["name"]
        if continued := following.asked(peer):
            task, answers = await self._offered_task(continued[0]), peer.params.get("inputResponses") or {}
            if task.last_event == continued[1] and "answer" in answers:
                task = await self._pass_on(task, answers["answer"])
            return await self._follow(task, continued[1])
        if name == TASK_TOOL["name"]:
            task = await self._offered_task(self._text("task_id"))
            seen = task.last_event
            if self._arguments.get("answer") and task.state in PAUSED and not _approval_id(task):
                task = await self._answer(task, self._text("answer"))
            return await self._follow(task, seen)
        if not (tool := await self._tool(name.removeprefix(PREFIX))):
            raise errors.unknown("tool", name)
        task = await self._exchange.call(self._submission(tool))
        try:
            return await self._follow(await self._read(task.task_id), 0)
        except asyncio.CancelledError:
            if not peer.business_key:
                reason = "The MCP client withdrew the call."
                self._background.spawn(following.cancel(self._exchange, task.task_id, reason))
            raise

    async def _tool(self, agent_type: str) -> AgentTool | None:
        page = agent_type and await self._exchange.call(ListAgentToolsRequest(agent_type=agent_type))
        return next(iter(page.agent_tools), None) if page else None

    async def _offered_task(self, task_id: str) -> pb.Task:
        task = await self._read(task_id)
        if not await self._tool(task.agent_type):
            raise NotFound(f"There is no task {checks.quoted(task_id)}.")
        return task

    async def _read(self, task_id: str) -> pb.Task:
        task: pb.Task = await self._exchange.call(pb.GetTaskRequest(task_id=task_id))
        return task

    def _text(self, name: str) -> str:
        if not isinstance(value := self._arguments.get(name), str):
            raise checks.invalid(name, "must be a string")
        return value

    def _submission(self, tool: AgentTool) -> pb.SubmitTaskRequest:
        request = pb.SubmitTaskRequest(
            agent_type=tool.agent_type, parent_task_id=self._exchange.parent_task_id
        )
        if tool.argument == "message":
            request.message.parts.add(text=self._text("message"))
        elif tool.argument:
            written = msgspec.json.decode(self._peer.arguments, type=dict[str, msgspec.Raw])
            request.input = checks.required(bytes(written.get(tool.argument, b"")), tool.argument)
        else:
            request.input = self._peer.arguments
        if key := self._peer.business_key:
            request.idempotency_key = (
                f"mcp:{tool.agent_type}:{blake2b(key.encode(), digest_size=16).hexdigest()}"
            )
        return request

    async def _follow(self, task: pb.Task, after: int) -> Json:
        peer, task_id = self._peer, task.task_id
        follower, until = (
            Follower(peer, task_id, after, self._relay),
            time.monotonic() + self._config.agent_seconds,
        )
        later = f"Call {TASK_TOOL['name']} with this task_id"
        while True:
            await follower.catch_up(task.last_event)
            if task.state in RUNNING:
                if not await follower.until_settled(until - time.monotonic()):
                    message = f"The agent is still working. {later} to wait for its result."
                    return errors.unfinished("STILL_WORKING", message, task_id=task_id)
            elif task.state not in PAUSED:
                return _outcome(peer, task)
            elif approval_id := _approval_id(task):
                if not await follower.until_moved(self._config.hold_seconds):
                    message = (
                        f"The task waits for a person to decide the approval {approval_id}. {later} later."
                    )
                    return errors.unfinished(
                        "APPROVAL_PENDING", message, task_id=task_id, approval_id=approval_id
                    )
            else:
                question = _words(task.status_message.parts)
                form = {"mode": "form", "message": question, "requestedSchema": _ANSWER}
                questions = {"answer": {"method": "elicitation/create", "params": form}}
                if peer.is_current and _shows_forms(peer):
                    return following.asking(peer, questions, task_id, task.last_event)
                if not (answers := await self._ask(questions)):
                    message = f"The agent asks: {question}\n{later} and the answer."
                    return errors.unfinished("INPUT_REQUIRED", message, task_id=task_id, question=question)
                await self._pass_on(task, answers["answer"])
                until = time.monotonic() + self._config.agent_seconds
            task = await self._read(task_id)

    async def _ask(self, questions: Json) -> Json:
        """Empty if the client cannot ask its user, or did not."""
        with contextlib.suppress(InvalidRequest):
            return await self._peer.ask(questions) if _shows_forms(self._peer) else {}
        return {}

    async def _pass_on(self, task: pb.Task, elicited: Json) -> pb.Task:
        answer = (elicited.get("content") or {}).get("answer")
        if elicited.get("action") == "accept" and answer is not None:
            return await self._answer(task, str(answer))
        await following.cancel(self._exchange, task.task_id, "The user did not answer the agent's question.")
        return await self._read(task.task_id)

    async def _answer(self, task: pb.Task, text: str) -> pb.Task:
        message = Message(parts=[Part(text=text)])
        await self._exchange.call(pb.ResumeTaskRequest(task_id=task.task_id, message=message))
        return await self._read(task.task_id)

    async def _relay(self, event: pb.TaskEvent) -> None:
        progress = {"progress": event.number, "message": _words(event.message.parts)}
        await self._peer.notify("notifications/progress", progress)


def _shows_forms(peer: Peer) -> bool:
    modes = peer.capabilities.get("elicitation")
    return modes is not None and (not modes or "form" in modes)


def _approval_id(task: pb.Task) -> str:
    """The one that a paused task, or a node of a paused run, is held for."""
    return str(msgspec.json.decode(task.status_message.metadata or b"{}").get("approval_id", ""))


def _words(parts: Iterable[Part]) -> str:
    return "\n".join(part.text or part.url or part.data.decode() or part.filename for part in parts)


def _outcome(peer: Peer, task: pb.Task) -> Json:
    if task.state != pb.TASK_STATE_COMPLETED:
        failure = facts(task.error)
        failure["details"]["task_id"] = task.task_id
        return errors.error_result(peer, failure)
    output = msgspec.json.decode(task.output or b"null")
    result: Json = {"content": [], "_meta": {"waypost/taskId": task.task_id}}
    if isinstance(output, dict):
        result["structuredContent"] = output
    if output is not None and task.result_form == pb.RESULT_FORM_UNSPECIFIED:
        result["content"].append(as_text(output if isinstance(output, str) else task.output.decode()))
    holders: tuple[Message | Artifact, ...] = (task.status_message, *task.artifacts)
    result["content"] += (_block(part) for holder in holders for part in holder.parts)
    return passed_on(peer, result)


def _block(part: Part) -> Json:
    media_type = part.media_type or "application/octet-stream"
    if part.HasField("url"):
        return {
            "type": "resource_link",
            "uri": part.url,
            "name": part.filename or part.url,
            "mimeType": media_type,
        }
    if not part.HasField("raw"):
        return as_text(_words([part]))
    data, kind = base64.b64encode(part.raw).decode(), media_type.partition("/")[0]
    if kind in ("image", "audio"):
        return {"type": kind, "data": data, "mimeType": media_type}
    resource = {"uri": f"waypost:file/{quote(part.filename, safe='')}", "mimeType": media_type, "blob": data}
    return {"type": "resource", "resource": resource}
