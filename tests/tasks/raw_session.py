"""A session on the generated stub alone, which does only what a test tells it to."""

import asyncio
import collections
import itertools

import grpc

from waypost import _refusals
from waypost.v1 import session_pb2 as pb
from waypost.v1 import tasks_pb2
from waypost.v1.session_pb2_grpc import SessionServiceStub

PATIENCE_SECONDS = 30


class RawSession:
    """Clear `beating`, `acknowledging` or `reading` to make it misbehave in that one way."""

    def __init__(self, address, token):
        self._channel = grpc.aio.insecure_channel(
            address, [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
        )
        self._token = token
        self._ids = itertools.count(1)
        self._writing = asyncio.Lock()
        self._replies = collections.defaultdict(asyncio.Queue)
        self.deliveries = asyncio.Queue()
        self.recalls = asyncio.Queue()
        self.beating = self.acknowledging = True
        self.reading = asyncio.Event()
        self.reading.set()

    async def __aenter__(self):
        self._stream = SessionServiceStub(self._channel).Session()
        self.welcome = (await self._stream.read()).welcome
        await self.send(hello=pb.Hello(token=self._token))
        self._reader = asyncio.create_task(self._read())
        self._heart = asyncio.create_task(self._beat())
        return self

    async def __aexit__(self, *_):
        await self.drop()

    async def drop(self):
        """End the connection with no goodbye."""
        self._heart.cancel()
        self._reader.cancel()
        await self._channel.close()
        await asyncio.gather(self._heart, self._reader, return_exceptions=True)

    async def send(self, **batch):
        await self.send_bytes(pb.ClientBatch(**batch).SerializeToString())

    async def send_bytes(self, body):
        async with self._writing:
            await self._stream.write(pb.ClientFrame(body=body))

    async def finish_sending(self):
        self.beating = False
        async with self._writing:
            await self._stream.done_writing()

    def new_call(self, method, request):
        path = f"/waypost.v1.TaskService/{method}"
        return pb.SessionCall(id=next(self._ids), method=path, request=request.SerializeToString())

    async def start(self, method, request):
        call = self.new_call(method, request)
        await self.send(calls=[call])
        return call.id

    async def reply(self, call_id, response_type):
        """The call's next response, or None at the end of its stream."""
        reply = await _soon(self._replies[call_id].get())
        if reply.HasField("error"):
            raise _refusals.from_message(reply.error)
        return None if reply.end else response_type.FromString(reply.response)

    async def round_trip(self):
        """Afterwards, whatever the broker had already queued for this session has arrived."""
        request = tasks_pb2.ListTasksRequest(context_id="none")
        await self.reply(await self.start("ListTasks", request), tasks_pb2.ListTasksResponse)

    async def offer(self, agent_type, credit=1, drain=False):
        await self.send(workers=[pb.WorkerUpdate(agent_type=agent_type, credit=credit, drain=drain)])

    async def delivery(self):
        return await _soon(self.deliveries.get())

    async def recall(self):
        recall = await _soon(self.recalls.get())
        return recall.task_id, recall.attempt

    async def report(self, delivery, **report):
        request = tasks_pb2.ReportTaskRequest(task_id=delivery.task_id, attempt=delivery.attempt, **report)
        return await self.reply(await self.start("ReportTask", request), tasks_pb2.ReportTaskResponse)

    async def ending(self):
        """The refusal that the broker ends the session with, or None for a clean end."""
        return await _soon(asyncio.shield(self._reader))

    async def _read(self):
        try:
            while await self.reading.wait() and (frame := await self._stream.read()) is not grpc.aio.EOF:
                for reply in frame.replies:
                    self._replies[reply.id].put_nowait(reply)
                for delivery in frame.deliveries:
                    self.deliveries.put_nowait(delivery)
                for recall in frame.recalls:
                    self.recalls.put_nowait(recall)
                if frame.deliveries and self.acknowledging:
                    await self.send(acknowledged=frame.deliveries[-1].number)
        except grpc.aio.AioRpcError as error:
            return _refusals.from_status(error)
        return None

    async def _beat(self):
        while True:
            await asyncio.sleep(self.welcome.heartbeat_seconds / 3)
            if self.beating:
                await self.send()


def _soon(awaitable):
    return asyncio.wait_for(awaitable, PATIENCE_SECONDS)
