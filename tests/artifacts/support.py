"""Content for a test, and ways to reach a broker's artifacts from outside the SDK."""

import asyncio
import base64
import hashlib
import os

import grpc
import httpx
from obstore.store import S3Store

from tests.a2a.support import Lobby
from tests.flows.support import Team
from waypost import errors
from waypost.v1.artifacts_pb2_grpc import ArtifactServiceStub

MIB = 2**20


def noise(size=100):
    return os.urandom(size)


def prose(size):
    return f"{os.urandom(8).hex()} {'字 word ' * (size // 9)}"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def content_digest(content):
    return f"sha-256=:{base64.b64encode(hashlib.sha256(content).digest()).decode()}:"


def reason(reply):
    return reply.json()["error"]["reason"]


async def reads(client, artifact):
    """Whether the client may read it. Describing, downloading and listing must agree."""
    listed = artifact.artifact_id in [found.artifact_id async for found in client.list_artifacts()]
    outcomes = await asyncio.gather(
        client.get_artifact(artifact.artifact_id),
        client.read_artifact(artifact.artifact_id),
        return_exceptions=True,
    )
    if listed:
        assert (outcomes[0].sha256, sha256(outcomes[1])) == (artifact.sha256, artifact.sha256)
    else:
        assert [type(outcome) for outcome in outcomes] == [errors.NotFound] * 2
    return listed


class Depot(Team, Lobby):
    async def member(self):
        """A new agent's name and client."""
        name = await self.agent()
        return name, await self.client_of(name)

    def stub(self):
        channel = grpc.aio.insecure_channel(self.broker.address)
        self.push_async_callback(channel.close)
        return ArtifactServiceStub(channel)

    @property
    def as_admin(self):
        return (("authorization", f"Bearer {self.broker.admin_token}"),)

    async def fetch(self, url):
        """With no credential."""
        async with httpx.AsyncClient(trust_env=False, verify=False) as http:
            return await http.get(url)

    async def begin_upload(self, promised, sent, token=None):
        """The connection of a REST upload that has sent only a part of its body."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.broker.port)
        self.callback(writer.close)
        head = f"POST /v1/artifacts HTTP/1.1\r\nHost: localhost\r\nContent-Length: {promised}\r\n"
        writer.write(
            f"{head}Authorization: Bearer {token or self.broker.admin_token}\r\n\r\n".encode() + sent
        )
        await writer.drain()
        return reader, writer

    @property
    def folder(self):
        return self.broker.data_dir / "artifacts"

    def incoming(self):
        return list(self.folder.glob("incoming/*"))

    def _bucket(self):
        if settings := self.broker.config.get("artifacts", {}).get("s3"):
            return S3Store(**settings, client_options={"allow_http": True})
        return None

    def kept(self, content):
        """The names under which the store has this content."""
        if bucket := self._bucket():
            names = [entry["path"] for entry in bucket.list().collect()]
        else:
            names = [str(path.relative_to(self.folder)) for path in self.folder.glob("tenant-*/*/*")]
        return [name for name in names if sha256(content) in name]

    def overwrite(self, name, content):
        """None removes it."""
        if bucket := self._bucket():
            bucket.delete(name) if content is None else bucket.put(name, content)
        elif content is None:
            (self.folder / name).unlink()
        else:
            (self.folder / name).write_bytes(content)
