"""The CLI's connection to a broker."""

import dataclasses
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from waypost._calls import Rpc
from waypost._client import Client
from waypost._connection import connect
from waypost._session import Session
from waypost.errors import Unauthenticated, Unavailable
from waypost.v1.session_pb2 import Welcome
from waypost_broker.api import METHODS
from waypost_broker.loopback import is_loopback

_MAX_PAGE_SIZE = 1000
_SHOWN_BYTES = 2**20
_RPCS: dict[Any, Rpc[Any]] = {
    method.request_type: Rpc(method.descriptor.containing_service.file, method.name, method.response_type)
    for method in METHODS.values()
}


def no_broker(address: str, cause: Unavailable) -> Unavailable:
    # gRPC's words for a peer that answered in HTTP/1.
    if "http1.x server" in cause.message:
        return Unavailable(f"{address} serves HTTP. Give the broker's gRPC port, which is 50051 by default.")
    return Unavailable(
        f"No broker answers at {address}. Start one with `waypost serve`, or check the gRPC "
        f"--address and, for TLS, --ca-file and --tls-cert-file. ({cause.message})"
    )


class Link(Client):
    """The SDK's client at the level of protobuf messages, where user JSON is still its exact bytes."""

    welcome = Welcome()
    """The broker's first words, once `open` has heard them."""

    async def open(self, admin_token_file: Path) -> None:
        """Shake hands once, because a call would wait out its timeout for a broker that is not there."""
        target = self._session.target
        advice = ""
        if target.key is None and not target.has_keyless_credential:
            advice = " Give --token or --key-file, or the broker's --data-dir."
            if all(map(is_loopback, target.addresses.all)) and admin_token_file.exists():
                advice = f" The token came from {admin_token_file}.{advice}"
                token = admin_token_file.read_text("utf-8-sig", "replace").strip()
                target = self._session.target = dataclasses.replace(target, token=token)
        for address in target.addresses.all:
            try:
                async with connect(target, address) as connection:
                    self.welcome = connection.welcome
                    return
            except Unavailable as error:
                cause = error
                target.addresses.leave(address)
            except Unauthenticated as error:
                error.message += advice
                raise
        raise no_broker(str(target.addresses), cause)

    async def hang_up(self) -> None:
        """End the session. The next call starts another."""
        await self._session.close()
        self._session = Session(self._session.target)

    async def call(self, request: Message, extra_seconds: float = 0) -> Any:
        return await self._call(_RPCS[type(request)], request, extra_seconds)

    upload, save = Client._upload, Client._save

    def show_parts(self, as_json: bool) -> None:
        """A person is shown the content of stored parts that is not too long. JSON is as REST gives it."""
        self._room_for_parts = -1 if as_json else _SHOWN_BYTES

    async def collect(self, request: Any, field: str, limit: int) -> Any:
        """One page that joins the broker's pages, with up to `limit` items in `field`."""
        joined = _RPCS[type(request)].parse(b"")
        while (room := limit - len(getattr(joined, field))) > 0:
            request.page_size = min(room, _MAX_PAGE_SIZE)
            page = await self.call(request)
            joined.MergeFrom(page)
            request.page_token = joined.next_page_token = page.next_page_token
            if not page.next_page_token:
                break
        return joined

    def follow(self, request: Message, *, place: str, resume_at: str) -> AsyncGenerator[Any, None]:
        """A stream that outlives the connection: each item's `place` becomes the request's `resume_at`."""

        def advance(item: Message) -> Message:
            setattr(request, resume_at, getattr(item, place))
            return item

        return self._watch(_RPCS[type(request)], request, advance)
