"""The protocol of an agent that is a plain HTTP endpoint: JSON in, JSON out, and a few headers."""

import asyncio
import functools
from typing import Any
from urllib.parse import quote, urljoin

from msgspec import Raw

from waypost._tracing import headers_of
from waypost.v1.messages_pb2 import Message, Part
from waypost.v1.tasks_pb2 import Completion
from waypost_broker import checks, payloads, protojson
from waypost_broker.dispatch.content import lone_data
from waypost_broker.gate.tenancy import on_behalf_of
from waypost_broker.net.http import HttpClient, NoReply, read_body
from waypost_broker.outbound.attempt import Attempt
from waypost_broker.outbound.target import CallFailed, Target


class HttpDriver:
    def __init__(self, client: HttpClient) -> None:
        self._client = client

    async def is_alive(self, target: Target, seconds: float) -> bool:
        url = urljoin(target.agent.endpoint, "/health")
        try:
            status = await self._client.status(
                "GET",
                url,
                on_behalf_of(target.tenant.name),
                b"",
                allow_private=target.allows_private,
                seconds=seconds,
            )
        except NoReply:
            return False
        return status < 500

    async def work(self, attempt: Attempt) -> None:
        target = attempt.target
        due = asyncio.get_running_loop().time() + target.seconds
        state, body, tokens = await self._post(attempt)
        report = functools.partial(attempt.report, tokens=tokens)
        match state:
            case "completed":
                await report(complete=Completion(output=body))
            case "input-required" | "auth-required":
                await report(**{state.replace("-", "_"): _question(target, state, body)})
            case "rejected":
                await report(reject=target.redacted(_reason(body)))
            case "working":
                if tokens:
                    await report()
                await _await_report(attempt, due)
            case _:
                known = "completed, working, input-required, auth-required or rejected"
                raise CallFailed(f"X-Task-State takes {known}, not {checks.quoted(state)}.", permanent=True)

    async def abandon(self, target: Target, task_id: str) -> None:
        """The protocol has no call for it. A recall has closed the connection, if there was one."""

    async def _post(self, attempt: Attempt) -> tuple[str, bytes, int]:
        target = attempt.target
        try:
            async with self._client.open(
                "POST",
                target.agent.endpoint,
                _headers(attempt) | await attempt.token_header(),
                _body(attempt),
                allow_private=target.allows_private,
                seconds=target.seconds,
            ) as reply:
                body = await read_body(reply, target.config.limits.document_bytes)
        except NoReply as error:
            raise CallFailed(str(error)) from None
        if not 200 <= reply.status < 300:
            raise target.bad_status(reply.status, body)
        tokens = reply.headers.get("X-Task-Tokens", "0").strip()
        if not (tokens.isascii() and tokens.isdigit() and len(tokens) < 13):
            raise CallFailed(f"X-Task-Tokens takes a count, not {checks.quoted(tokens)}.", permanent=True)
        return reply.headers.get("X-Task-State", "completed").strip().lower(), body, int(tokens)


def _headers(attempt: Attempt) -> dict[str, str]:
    delivery, turn = attempt.delivery, attempt.turn
    headers = {
        "Content-Type": "application/json",
        "X-Task-ID": delivery.task_id,
        "X-Task-Attempt": str(delivery.attempt),
        "X-Task-Turn": str(turn) if turn > 1 else "",
        "Idempotency-Key": f"{delivery.task_id}.{turn}" if turn > 1 else delivery.task_id,
        "X-Task-Skill": quote(delivery.skill, safe=""),
        "X-Task-Conversation-ID": quote(delivery.conversation_id, safe=""),
        "X-Task-Token-Budget": str(delivery.token_budget or ""),
        "X-Context-ID": delivery.context_id,
        "X-Context-Version": str(delivery.context_version or ""),
        "X-Context-Schema-ID": delivery.schema_id,
        "X-Intent-Type": delivery.intent,
        "X-Trace-ID": delivery.trace_id,
        **headers_of(delivery),
    }
    return {name: value for name, value in headers.items() if value} | attempt.target.authorization


def _body(attempt: Attempt) -> bytes:
    first, messages = attempt.delivery.input, attempt.delivery.messages
    if not attempt.has_data and (opening := attempt.opening) and not lone_data(opening.parts):
        first = payloads.encode(_words(opening))
    if attempt.turn == 1:
        return first
    data = lone_data(messages[-1].parts)
    return payloads.encode(
        {
            "input": Raw(first),
            "answer": Raw(data) if data else _words(messages[-1]),
            "messages": list(map(protojson.to_plain, messages)),
        }
    )


def _words(message: Message) -> dict[str, Any]:
    parts = message.parts
    return {"text": "".join(part.text for part in parts), "parts": list(map(protojson.to_plain, parts))}


def _question(target: Target, state: str, body: bytes) -> Message:
    if not body.strip():
        return Message(parts=[Part(text=f"The task is {state}.")])
    data, value = payloads.parse(body, "question", target.config.limits)
    return Message(parts=[Part(text=value) if isinstance(value, str) else Part(data=data)])


def _reason(body: bytes) -> str:
    """A JSON string loses its quotes. A refusal stands whatever its body is."""
    try:
        if isinstance(value := payloads.decode_exactly(body), str):
            return value
    except (ValueError, RecursionError):
        pass
    return body.decode(errors="replace").strip()


async def _await_report(attempt: Attempt, due: float) -> None:
    try:
        async with asyncio.timeout_at(due):
            await attempt.over.wait()
    except TimeoutError:
        seconds = attempt.target.seconds
        raise CallFailed(
            f"The endpoint took the task, and reported no outcome within {seconds:g} s."
        ) from None
