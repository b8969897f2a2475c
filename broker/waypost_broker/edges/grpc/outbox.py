"""What a session has waiting to send."""

import asyncio
from collections import deque

from waypost.v1.session_pb2 import BrokerFrame, Delivery
from waypost_broker.lull import Lull

_FRAME_BYTES = 2**20
_ROOM_BYTES = 2**22


class Outbox:
    """Whatever is added while a frame is being written goes in the next one."""

    def __init__(self, lull: Lull) -> None:
        self._lull = lull
        self._items = 0
        self._frames: deque[BrokerFrame] = deque()
        self._last_frame_bytes = 0
        self._filled = asyncio.Event()
        self.has_room = asyncio.Event()
        self.has_room.set()
        self.delivered = 0

    def frame(self, size: int = 0) -> BrokerFrame:
        """The frame to add about this many bytes to."""
        if not self._frames or self._last_frame_bytes + size > _FRAME_BYTES:
            self._frames.append(BrokerFrame())
            self._last_frame_bytes = 0
            self._filled.set()
            if len(self._frames) * _FRAME_BYTES > _ROOM_BYTES:
                self.has_room.clear()
        self._last_frame_bytes += size + 32
        self._items += 1
        return self._frames[-1]

    def deliver(self, delivery: Delivery) -> None:
        self.delivered += 1
        delivery.number = self.delivered
        self.frame(delivery.ByteSize()).deliveries.append(delivery)

    def recall(self, task_id: str, attempt: int) -> None:
        self.frame().recalls.add(task_id=task_id, attempt=attempt)

    def is_empty(self) -> bool:
        return not self._frames

    async def take(self) -> BrokerFrame:
        await self._filled.wait()
        if len(self._frames) == 1:
            await self._lull.wait(lambda: self._items)
        frame = self._frames.popleft()
        if not self._frames:
            self._items = 0
            self._filled.clear()
            self.has_room.set()
        return frame
