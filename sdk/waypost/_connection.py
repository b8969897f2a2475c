"""One Session stream: its handshake and its numbered, signed frames."""

import asyncio
import contextlib
import math
import re
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

import grpc

from waypost import _refusals
from waypost._addresses import Addresses
from waypost._login import Login
from waypost.errors import Unavailable
from waypost.keys import PrivateKey
from waypost.signing import frame_payload
from waypost.v1.session_pb2 import BrokerFrame, ClientBatch, ClientFrame, Hello, Welcome

MIN_RENEWAL_SECONDS = 0.25

_HANDSHAKE_SECONDS = 10
_FRAMES_AHEAD = 2
_FRAMES_ON_A_SLOW_LINK = 4
_HOLD_SECONDS, _LONGEST_HOLD_SECONDS = 0.02, 0.64
_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    # A shared pool would make a new channel sit out the backoff of an earlier one.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
)
_THIS_MACHINE = re.compile(r"(dns:/*|ipv[46]:)?(localhost|127(\.[0-9]+){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Target:
    """Where the broker is, and who to be there."""

    addresses: Addresses
    tls: grpc.ChannelCredentials | None
    key: PrivateKey | None
    token: str = field(repr=False)
    login: Login | None = None
    """Gives tokens in place of `token`."""
    has_certificate: bool = False

    @property
    def has_keyless_credential(self) -> bool:
        return bool(self.token or self.login or self.has_certificate)


class Connection:
    def __init__(self, channel: grpc.aio.Channel, key: PrivateKey | None) -> None:
        self._stream: grpc.aio.StreamStreamCall[Any, BrokerFrame] = channel.stream_stream(
            "/waypost.v1.SessionService/Session", ClientFrame.SerializeToString, BrokerFrame.FromString
        )()
        self.channel = channel
        self._key = key
        self._frames_sent = self._frames_read = 0
        self._caught_up = asyncio.Event()
        self.welcome = Welcome()
        self.last_sent = self.last_heard = time.monotonic()
        self.expires_at = self.renew_at = math.inf
        """Of the session's token, if it is a JWT."""

    async def keep_pace(self) -> None:
        """A frame costs the broker far more than a call in it, so a busy broker is sent fuller ones."""
        if (ahead := self._frames_sent - self._frames_read) >= _FRAMES_AHEAD:
            self._caught_up.clear()
            # Over a slow link, the broker only seems busy. Further behind, it is overloaded, and frames that
            # it has yet to read would be a queue that it cannot see.
            hold = min(_LONGEST_HOLD_SECONDS, _HOLD_SECONDS * 2 ** max(0, ahead - _FRAMES_ON_A_SLOW_LINK))
            timer = asyncio.get_running_loop().call_later(hold, self._caught_up.set)
            await self._caught_up.wait()
            timer.cancel()

    async def send(self, batch: ClientBatch) -> None:
        """Write one frame. If the stream has ended, it is `receive` that says why."""
        body = batch.SerializeToString()
        self._frames_sent += 1
        frame = ClientFrame(body=body)
        if self._key is not None:
            frame.signature = self._key.sign(frame_payload(self.welcome.challenge, self._frames_sent, body))
        self.last_sent = time.monotonic()
        with contextlib.suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            await self._stream.write(frame)

    async def hang_up(self) -> None:
        """Send no more, which asks the broker to end the stream, and wait until it has."""
        with contextlib.suppress(grpc.aio.BaseError):
            await self._stream.done_writing()
        await self._stream.code()

    async def receive(self) -> BrokerFrame:
        try:
            frame = await self._stream.read()
        except grpc.aio.AioRpcError as error:
            raise _refusals.from_status(error) from None
        if not isinstance(frame, BrokerFrame):
            raise Unavailable("the broker ended the session")
        self.last_heard, self._frames_read = time.monotonic(), frame.frames_read
        if self._frames_sent - self._frames_read < _FRAMES_AHEAD:
            self._caught_up.set()
        if seconds := frame.token_seconds:
            self.expires_at = self.last_heard + seconds
            self.renew_at = self.last_heard + max(seconds / 2, MIN_RENEWAL_SECONDS)
        return frame


def open_channel(target: Target, address: str) -> grpc.aio.Channel:
    # gRPC would ask the environment's proxy even for this machine, which to the proxy means itself.
    options = (*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not _THIS_MACHINE.fullmatch(address))))
    if target.tls is None:
        return grpc.aio.insecure_channel(address, options)
    return grpc.aio.secure_channel(address, target.tls, options)


@contextlib.asynccontextmanager
async def connect(target: Target, address: str) -> AsyncIterator[Connection]:
    """A connection whose credential the broker has accepted."""
    async with open_channel(target, address) as channel:
        if target.key:
            hello = Hello(key_id=target.key.key_id)
        else:
            hello = Hello(token=await target.login(channel) if target.login else target.token)
        connection = Connection(channel, target.key)
        try:
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                connection.welcome = (await connection.receive()).welcome
                # The hello goes alone: gRPC can lose a refusal's status if a later write fails first.
                await connection.send(ClientBatch(hello=hello))
                await connection.receive()
        except TimeoutError:
            raise Unavailable(f"the handshake took over {_HANDSHAKE_SECONDS} s") from None
        yield connection
