"""Where a session's next token comes from, when tokens expire."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable

import grpc

from waypost import _refusals
from waypost.errors import Unavailable, WaypostError
from waypost.v1.credentials_pb2 import AccessToken, CreateAccessTokenRequest

TokenSource = Callable[[], str | Awaitable[str]]
Login = Callable[[grpc.aio.Channel], Awaitable[str]]

_LOGIN_SECONDS = 10


def client_login(client_id: str, client_secret: str, scope: str | None) -> Login:
    request = CreateAccessTokenRequest(client_id=client_id, client_secret=client_secret, scope=scope)

    async def log_in(channel: grpc.aio.Channel) -> str:
        send: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(
            "/waypost.v1.CredentialService/CreateAccessToken"
        )
        try:
            return AccessToken.FromString(
                await send(request.SerializeToString(), timeout=_LOGIN_SECONDS)
            ).token
        except grpc.aio.AioRpcError as status:
            raise _refusals.from_status(status) from None

    return log_in


def source_login(source: TokenSource) -> Login:
    async def log_in(_: grpc.aio.Channel) -> str:
        try:
            async with asyncio.timeout(_LOGIN_SECONDS):
                # A plain function may block, which would stop the heartbeats.
                given = source() if inspect.iscoroutinefunction(source) else await asyncio.to_thread(source)
                token = await given if inspect.isawaitable(given) else given
        except WaypostError:
            raise
        except Exception as error:
            # The class alone: the text of a failed login may quote a secret.
            raise Unavailable(f"the token function raised {type(error).__name__}") from error
        if not isinstance(token, str) or not token.strip():
            raise TypeError("the token function must return the token as text that is not empty")
        return token.strip()

    return log_in
