"""Runs a handler on one delivery, and reports how it ended."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from waypost import _refusals, _tracing
from waypost._calls import WORKING_ON
from waypost._client import Client
from waypost._content import Artifact, Message
from waypost._lease import Lease
from waypost._outcomes import AuthRequired, InputRequired, PermanentFailure, Reject, Reply
from waypost._secrets import find_in_text
from waypost._session import log
from waypost._task import BlockingTask, Task
from waypost.errors import LeaseLost, WaypostError
from waypost.v1.messages_pb2 import ArtifactChunk
from waypost.v1.session_pb2 import Delivery
from waypost.v1.tasks_pb2 import RESULT_FORM_MESSAGE, Completion, Failure

AsyncHandler = Callable[[Task], Awaitable[Any]]

_CAUSE_CHARACTERS = 2000
_PARTS_IN_A_REPORT = 100


class Attempt:
    def __init__(self, client: Client, delivery: Delivery, handler: AsyncHandler) -> None:
        self.running = asyncio.create_task(self._run(handler), name=f"waypost task {delivery.task_id}")
        self.lease = Lease(client, delivery, on_loss=self.running.cancel)

    async def _run(self, handler: AsyncHandler) -> None:
        _tracing.enter(self.lease.delivery)
        try:
            try:
                await self.lease.report(**await self._final_report(handler))
            except LeaseLost:
                raise
            except WaypostError as refusal:
                # Without another report, the task would stay working until its deadline.
                cause = f"the agent's result was refused: {refusal.reason}: {refusal}"
                log.warning("task %s: %s", self.lease.delivery.task_id, cause)
                await self.lease.report(fail=_failure(cause, permanent=not _refusals.may_pass(refusal)))
        except LeaseLost:
            pass
        except WaypostError as refusal:
            log.error("task %s: its failure could not be reported: %s", self.lease.delivery.task_id, refusal)

    async def _final_report(self, handler: AsyncHandler) -> dict[str, Any]:
        client, delivery = self.lease.client, self.lease.delivery
        WORKING_ON.set(working_on := {client._session: delivery.task_id})
        try:
            if delivery.messages:
                await client._load_parts(delivery)
            output = await handler(Task(self.lease))
        except InputRequired as pause:
            return {"input_required": await client._message(pause.question)}
        except AuthRequired as pause:
            return {"auth_required": await client._message(pause.question)}
        except Reject as rejection:
            return {"reject": _sendable(str(rejection) or "the agent gave no reason")}
        except PermanentFailure as failure:
            return {"fail": _failure(str(failure) or "the agent gave no reason", permanent=True)}
        except (Exception, asyncio.CancelledError) as error:
            if self.lease.lost:
                raise LeaseLost("the attempt was stopped") from error
            if self.running.cancelling():
                raise
            return self._crash(error)
        working_on.clear()
        try:
            return {"complete": await self._completion(output)}
        except WaypostError:
            raise
        except Exception as error:
            return self._crash(error)

    def _crash(self, error: BaseException) -> dict[str, Any]:
        log.exception("task %s: attempt %d failed", self.lease.delivery.task_id, self.lease.delivery.attempt)
        return {"fail": _failure(f"{type(error).__name__}: {error}", permanent=False)}

    async def _completion(self, output: Any) -> Completion:
        client = self.lease.client
        if isinstance(output, Message):
            return Completion(message=await client._message(output))
        if isinstance(output, Reply):
            return Completion(message=await client._message(output.content), result_form=RESULT_FORM_MESSAGE)
        made = output if isinstance(output, list | tuple) else [output]
        if made and all(isinstance(each, Artifact) for each in made):
            return await self._with_artifacts(made)
        return Completion(
            output=await client._document(output, output_agent_type=self.lease.delivery.agent_type)
        )

    async def _with_artifacts(self, made: Sequence[Artifact]) -> Completion:
        """If they are too many or too large for one report, they go ahead of it."""
        client = self.lease.client
        completion = Completion(artifacts=[await client._artifact(each) for each in made])
        if (
            sum(len(each.parts) for each in made) <= _PARTS_IN_A_REPORT
            and completion.ByteSize() <= client._session.welcome.max_frame_bytes // 2
        ):
            return completion
        for artifact in completion.artifacts:
            await self.lease.report(chunk=ArtifactChunk(artifact=artifact, last_chunk=True))
        return Completion()


def as_async(handler: Callable[[Any], Any]) -> AsyncHandler:
    """The handler itself if it is async. Otherwise one that runs it in a thread."""
    if inspect.iscoroutinefunction(handler) or inspect.iscoroutinefunction(type(handler).__call__):
        return handler

    async def in_thread(task: Task) -> Any:
        ended: concurrent.futures.Future[Any] = concurrent.futures.Future()
        ended.set_running_or_notify_cancel()
        # Not a pool's thread: a stuck handler must not keep the process from exiting.
        arguments = (_call, handler, BlockingTask(task), ended)
        threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True).start()
        result = asyncio.wrap_future(ended)
        try:
            return await asyncio.shield(result)
        finally:
            # A cancelled thread keeps its share of the concurrency until it returns.
            await asyncio.gather(result, return_exceptions=True)

    return in_thread


def _call(handler: Callable[[Any], Any], task: BlockingTask, ended: concurrent.futures.Future[Any]) -> None:
    try:
        ended.set_result(handler(task))
    except (SystemExit, StopIteration) as error:
        # Neither can pass through an asyncio future.
        ended.set_exception(RuntimeError(f"the handler raised {error!r}"))
    except BaseException as error:
        ended.set_exception(error)


def _failure(cause: str, *, permanent: bool) -> Failure:
    return Failure(message=_sendable(cause), permanent=permanent)


def _sendable(cause: str) -> str:
    """The caller sees the cause, and an exception's text may quote a connection string."""
    if kind := find_in_text(cause):
        return f"the cause is withheld, because it seems to hold a secret ({kind})"
    return cause[:_CAUSE_CHARACTERS].encode(errors="replace").decode()
