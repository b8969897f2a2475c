"""The routes whose bodies are an artifact's content."""

import re
from collections.abc import AsyncIterator, Mapping
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from waypost._http_signature import claimed_digest
from waypost.errors import InvalidRequest
from waypost.v1 import artifacts_pb2 as pb
from waypost_broker.api import METHODS
from waypost_broker.artifacts.tickets import Tickets
from waypost_broker.config import Artifacts
from waypost_broker.edges.rest import intake
from waypost_broker.edges.rest.bindings import Binding
from waypost_broker.edges.rest.downloads import Download, content_headers, read_range
from waypost_broker.edges.rest.replies import result_reply
from waypost_broker.gate.call import Arrival, HttpRequest, Proof
from waypost_broker.gate.gate import Gate

_DESCRIBE = METHODS["/waypost.v1.ArtifactService/GetArtifact"]
_SHA256_BYTES = 32
_TICKET = re.compile(rb"(?:^|&)ticket=([^&]*)")
_CURL_DEFAULT = "application/x-www-form-urlencoded"


class TransferRoutes:
    def __init__(self, gate: Gate, tickets: Tickets, settings: Artifacts) -> None:
        self._gate = gate
        self._tickets = tickets
        self._settings = settings

    async def serve(
        self, binding: Binding, request: Request, headers: Mapping[str, str], arrival: Arrival
    ) -> Response:
        serve = self._download if binding.is_download else self._upload
        return await serve(binding, request, headers, arrival)

    async def _upload(
        self, binding: Binding, request: Request, headers: Mapping[str, str], arrival: Arrival
    ) -> Response:
        proof = await self._authenticate(binding, request, headers, None)
        message: Any = binding.read({}, request.scope["query_string"], headers, b"")
        message.more, message.size = True, min(int(headers.get("content-length", 0)), 2**62)
        if message.media_type == _CURL_DEFAULT:
            message.media_type = ""
        elif message.media_type.lower().startswith("multipart/form-data"):
            raise InvalidRequest("The body must be the content itself. With curl, use --data-binary, not -F.")
        if "content-digest" in headers:
            if len(digest := claimed_digest(headers["content-digest"], "sha-256")) != _SHA256_BYTES:
                raise InvalidRequest("An upload's Content-Digest must hold sha-256=:BASE64:.")
            if message.sha256.lower() not in ("", sha256 := digest.hex()):
                raise InvalidRequest("sha256 disagrees with Content-Digest. Give it once.", field="sha256")
            message.sha256 = sha256
        return result_reply(
            binding, await self._gate.call(binding.method, message, proof, arrival, self._body(request))
        )

    async def _body(self, request: Request) -> AsyncIterator[bytes]:
        try:
            async for piece in request.stream():
                yield piece
        except ClientDisconnect:
            raise intake.cut_short() from None

    async def _download(
        self, binding: Binding, request: Request, headers: Mapping[str, str], arrival: Arrival
    ) -> Response:
        gate, query = self._gate, request.scope["query_string"]
        body = await intake.read_body(request, headers, 1024)
        if ticket := _TICKET.search(query):
            proof = await self._tickets.proof(ticket[1].decode("latin-1"), request.path_params["artifact_id"])
        else:
            proof = await self._authenticate(binding, request, headers, body)
        message: Any = binding.read(request.path_params, _TICKET.sub(b"", query), headers, body)
        artifact: pb.StoredArtifact = await gate.call(
            _DESCRIBE, pb.GetArtifactRequest(artifact_id=message.artifact_id), proof, arrival
        )
        if span := read_range(headers, artifact):
            if message.offset or message.length:
                raise InvalidRequest("Give a Range header, or `offset` and `length`, not both.")
            message.offset, message.length = span.start, len(span)
        pieces = await gate.open_stream(binding.method, message, proof, arrival)
        length = min(artifact.size - message.offset, message.length or artifact.size)
        described = content_headers(artifact, length, span)
        if request.method == "HEAD":
            await pieces.aclose()
            return Response(None, 206 if span else 200, described)
        # The first piece is read before the status is sent, so that a store's failure is still a refusal.
        first = await anext(pieces)
        return Download(206 if span else 200, described, first.content, pieces, self._settings.idle_seconds)

    async def _authenticate(
        self, binding: Binding, request: Request, headers: Mapping[str, str], body: bytes | None
    ) -> Proof:
        url, acted_on = intake.url_as_written(request.scope, headers), binding.acted_on(headers)
        return await self._gate.authenticator.http(HttpRequest(request.method, url, headers, body, acted_on))
