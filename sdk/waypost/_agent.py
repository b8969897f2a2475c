"""An agent that dials in to the broker and works on its tasks."""

import asyncio
import dataclasses
import os
import shlex
import signal
import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from waypost._attempt import AsyncHandler, as_async
from waypost._client import Client
from waypost._login import TokenSource
from waypost._records.agents import Skill
from waypost._registry_calls import RegistryCalls
from waypost._session import Session
from waypost._task import BlockingTask, Task
from waypost._worker import Worker
from waypost.errors import Unauthenticated, Unavailable, WaypostError
from waypost.keys import PrivateKey

H = TypeVar("H", bound=Callable[[Task], Awaitable[Any]] | Callable[[BlockingTask], Any])


class Agent:
    """Registers itself, then runs its handler on up to `concurrency` tasks at a time.

    `accepts`, `returns` and `fallback_schema` each name a published schema, or give the Path of one to
    publish. Left out, they and the other settings stay as they are registered. The connection's arguments are
    those of `Client`, except that with both a key and a token, the token serves to register a key that the
    broker does not know yet.
    """

    def __init__(
        self,
        agent_type: str,
        *,
        accepts: str | Path | Sequence[str | Path] | None = None,
        returns: str | Path | None = None,
        fallback_schema: str | Path | None = None,
        description: str | None = None,
        skills: Sequence[Skill] | None = None,
        require_signatures: bool | None = None,
        offer_as_tool: bool | None = None,
        concurrency: int = 8,
        grace_seconds: float = 20,
        address: str | Sequence[str] | None = None,
        key: PrivateKey | str | os.PathLike[str] | None = None,
        token: str | TokenSource | None = None,
        client_id: str | None = None,
        client_secret: str | None = None,
        scopes: Sequence[str] | None = None,
        tls: bool = False,
        ca_file: str | os.PathLike[str] | None = None,
        tls_cert_file: str | os.PathLike[str] | None = None,
        tls_key_file: str | os.PathLike[str] | None = None,
        timeout: float = 30,
    ) -> None:
        if concurrency < 1:
            raise ValueError("concurrency must be at least 1")
        self.agent_type = agent_type
        key = key or os.environ.get("WAYPOST_KEY_FILE") or None
        if isinstance(key, str | os.PathLike) and not Path(key).exists():
            raise FileNotFoundError(f"There is no key file {os.fspath(key)}. {self._how_to_enrol(key)}")
        self.client = Client(
            address,
            key=key,
            token=token,
            client_id=client_id,
            client_secret=client_secret,
            scopes=scopes,
            tls=tls,
            ca_file=ca_file,
            tls_cert_file=tls_cert_file,
            tls_key_file=tls_key_file,
            timeout=timeout,
        )
        """Calls the broker as this agent, on the agent's loop and connection."""
        self._target = self.client._session.target
        self._registration: dict[str, Any] = {
            "public_key": self._target.key and self._target.key.public_key,
            "description": description,
            "skills": skills,
            "require_signatures": require_signatures,
            "offer_as_tool": offer_as_tool,
        }
        self._schemas: dict[str, Any] = {
            "supported_schemas": [accepts] if isinstance(accepts, str | Path) else accepts,
            "output_schema": returns,
            "fallback_schema": fallback_schema,
        }
        self._key_file = key if isinstance(key, str | os.PathLike) else None
        self._concurrency = concurrency
        self._grace_seconds = grace_seconds
        self._handler: AsyncHandler | None = None
        self._worker: Worker | None = None
        self._stopping: asyncio.Task[None] | None = None
        self._grace_over = asyncio.Event()

    def handler(self, function: H) -> H:
        """Decorates the function that does the work, and whose return value is the task's output.

        An async function gets a `Task`, and must not block: that stops the heartbeats, and the broker takes
        its tasks away. A plain function gets a `BlockingTask` and a thread.
        """
        if self._handler is not None:
            raise RuntimeError(f"agent {self.agent_type} already has a handler")
        self._handler = as_async(function)
        return function

    def run(self) -> None:
        """Serve until SIGINT or SIGTERM, then shut down. A second signal ends the grace period."""
        try:
            asyncio.run(self._serve_until_signalled())
        except WaypostError as refusal:
            # The frames of asyncio and the SDK would only bury the broker's words.
            raise refusal.with_traceback(None) from None

    async def serve(self) -> None:
        """Serve until `shutdown`. If the broker refuses the agent for good, raise that refusal."""
        await self._serve(announce=False)

    async def _serve(self, *, announce: bool) -> None:
        try:
            worker = await self._start()
        except (Unavailable, RuntimeError):
            if self._stopping is None:
                raise
            return  # A shutdown closed the client while it was still registering.
        if announce:
            print(f"{self.agent_type} takes tasks from {self._target.addresses}.", file=sys.stderr)
        try:
            await worker.ended.wait()
        finally:
            await self.shutdown()
        if worker.refusal is not None:
            raise worker.refusal

    async def shutdown(self, grace_seconds: float | None = None) -> None:
        """Take no more tasks, let handlers finish within the grace period, and hand the rest back.

        It may be called again, also to shorten the grace period. An agent does not start a second time.
        """
        await asyncio.shield(
            self._begin_shutdown(self._grace_seconds if grace_seconds is None else grace_seconds)
        )

    async def __aenter__(self) -> Self:
        await self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.shutdown()

    async def _start(self) -> Worker:
        if self._handler is None:
            raise RuntimeError(f"agent {self.agent_type} has no handler: decorate one with @agent.handler")
        if self._worker is not None:
            raise RuntimeError(f"agent {self.agent_type} has already been started")
        self._worker = Worker(self.client, self.agent_type, self._handler, self._concurrency)
        try:
            await self._register()
            self.client._session.attach(self._worker)
            # The credit goes out no later than this call, so the broker has it when the call returns.
            await self.client.get_caller()
        except BaseException:
            await self.client.close()
            raise
        return self._worker

    async def _register(self) -> None:
        accepts, *others = self._schemas.values()
        if not any(isinstance(schema, Path) for schema in (*(accepts or ()), *others)):
            await self._sign_on(self._registration | self._schemas)
            return
        # An enrolment token cannot publish a schema, so the key has to be known first.
        await self._sign_on(self._registration)
        ids = {field: await self._published(schema) for field, schema in self._schemas.items()}
        await self.client.register_agent(self.agent_type, **ids)

    async def _published(self, schema: Any) -> Any:
        if isinstance(schema, Path):
            return (await self.client.register_schema(schema)).schema_id
        if schema is None or isinstance(schema, str):
            return schema
        return [await self._published(each) for each in schema]

    async def _sign_on(self, registration: dict[str, Any]) -> None:
        try:
            await self.client.register_agent(self.agent_type, **registration)
        except Unauthenticated as refusal:
            if not (self._target.key or self._target.has_keyless_credential):
                refusal.add_note(f"{self._how_to_enrol(None)} Name it in `key=` or WAYPOST_KEY_FILE.")
            if self._target.key is None or refusal.reason != Unauthenticated.reason:
                raise
            await self._enrol(registration)

    def _how_to_enrol(self, key_file: str | os.PathLike[str] | None) -> str:
        words = ["waypost", "agents", "enrol", self.agent_type, *([os.fspath(key_file)] if key_file else [])]
        return f"For a key that the broker knows, run `{shlex.join(words)}`."

    async def _enrol(self, registration: dict[str, Any]) -> None:
        """Register the unknown key with the token, or unsigned, which only dev mode allows."""
        session = Session(dataclasses.replace(self._target, key=None))
        try:
            await RegistryCalls(session, self.client._timeout).register_agent(self.agent_type, **registration)
        except WaypostError as refusal:
            # The key may be registered all the same: by another instance, or with a reply that was lost.
            try:
                await self.client.get_caller()
            except Unauthenticated as unknown_key:
                if not self._target.has_keyless_credential and isinstance(refusal, Unauthenticated):
                    unknown_key.add_note(
                        f"{self._how_to_enrol(self._key_file)} Or give the agent an enrolment token as well."
                    )
                    raise unknown_key from None
                raise refusal from None
        finally:
            await session.close()

    def _begin_shutdown(self, grace_seconds: float) -> asyncio.Task[None]:
        if self._stopping is None:
            self._stopping = asyncio.create_task(self._stop())
        if not self._stopping.done():
            timer = asyncio.get_running_loop().call_later(grace_seconds, self._grace_over.set)
            self._stopping.add_done_callback(lambda _: timer.cancel())
        return self._stopping

    async def _stop(self) -> None:
        if self._worker is not None:
            draining = asyncio.create_task(self._worker.drain())
            draining.add_done_callback(lambda _: self._grace_over.set())
            await self._grace_over.wait()
            draining.cancel()
            await self._worker.release_all()
            self._worker.ended.set()
        await self.client.close()

    async def _serve_until_signalled(self) -> None:
        loop = asyncio.get_running_loop()

        def stop() -> None:
            self._begin_shutdown(self._grace_seconds if self._stopping is None else 0)

        previous = {
            number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
            for number in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            await self._serve(announce=True)
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
