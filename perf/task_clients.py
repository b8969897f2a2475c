"""One task, from the SDK and from a stock A2A stub: submitted, working, an artifact, completed."""

import itertools
import uuid
from collections.abc import Sequence

import grpc
from a2a.helpers import get_data_parts, new_data_part
from a2a.types import a2a_pb2 as a2a
from a2a.types.a2a_pb2_grpc import A2AServiceStub

import waypost
from perf.load import closed_loop
from perf.rounds import spread
from perf.workload import document

AUTHOR = "author"

_STEPS = [("state", "submitted"), ("state", "working"), ("artifact", "working"), ("state", "completed")]


class SdkTasks:
    def __init__(self, client: waypost.Client, metadata: dict[str, bool] | None = None) -> None:
        self._metadata = metadata
        self.ids: dict[int, str] = {}
        self._client = client
        self._numbers = itertools.count()

    async def run_one(self) -> None:
        number = next(self._numbers)
        task = await self._client.run_task(AUTHOR, document(number, 0), metadata=self._metadata)
        _check(number, task)
        self.ids[number] = task.task_id


async def check_read_back(reader: waypost.Client, ids: dict[int, str], count: int) -> None:
    async def check(number: int) -> None:
        _check(number, await reader.get_task(ids[number]))
        if (steps := [(event.kind, event.state) async for event in reader.watch_task(ids[number])]) != _STEPS:
            raise RuntimeError(f"{ids[number]} has the events {steps}")

    await closed_loop(check, spread(list(ids), count), 16)


async def check_copies(reader: waypost.Client, task_ids: Sequence[str]) -> None:
    """Each must read as the first task does."""
    await closed_loop(
        lambda place: check_read_back(reader, {0: task_ids[place]}, 1), range(len(task_ids)), 16
    )


def _check(number: int, task: waypost.TaskInfo) -> None:
    results = [part.data for artifact in task.artifacts for part in artifact.parts]
    if (task.state, results) != ("completed", [document(number, 1)]):
        raise RuntimeError(f"{task.task_id} is {task.state}, with {task.error or results!r}")


class A2ATasks:
    """A blocking SendMessage, which is the fewest messages that A2A allows for a task."""

    def __init__(self, channel: grpc.aio.Channel, token: str) -> None:
        self.ids: dict[int, str] = {}
        self._stub = A2AServiceStub(channel)
        self._metadata = (("a2a-version", "1.0"), ("authorization", f"Bearer {token}"))
        self._numbers = itertools.count()
        # Building a Struct for each call would take the generator longer than the call does.
        self._message = a2a.Message(role=a2a.ROLE_USER, parts=[new_data_part(document(0, 0))])

    async def run_one(self) -> None:
        number = next(self._numbers)
        applicant = document(number, 0)["applicant_id"]
        request = a2a.SendMessageRequest(tenant=AUTHOR, message=self._message)
        request.message.message_id = str(uuid.uuid4())
        request.message.parts[0].data.struct_value["applicant_id"] = applicant
        task = (await self._stub.SendMessage(request, metadata=self._metadata)).task
        results = [part.data.struct_value for artifact in task.artifacts for part in artifact.parts]
        made = [(result["applicant_id"], result["round"]) for result in results]
        if (task.status.state, made) != (a2a.TASK_STATE_COMPLETED, [(applicant, 1)]):
            raise RuntimeError(f"document {number} led to {task}")
        self.ids[number] = task.id

    async def check_read_back(self, count: int) -> None:
        async def check(number: int) -> None:
            request = a2a.GetTaskRequest(tenant=AUTHOR, id=self.ids[number])
            task = await self._stub.GetTask(request, metadata=self._metadata)
            results = [data for artifact in task.artifacts for data in get_data_parts(artifact.parts)]
            if (task.status.state, results) != (a2a.TASK_STATE_COMPLETED, [document(number, 1)]):
                raise RuntimeError(f"document {number} is stored as {task}")

        await closed_loop(check, spread(list(self.ids), count), 16)
