"""etcd as the peer: one member with its default settings, written by compare-and-swap transactions."""

import asyncio
import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import AsyncIterator
from typing import Any

import grpc

from perf.documents import Document, encode
from scripts.postgres import free_port


class Etcd:
    def __init__(self, channel: grpc.aio.Channel, pid: int) -> None:
        self.pids = {"engine": [pid]}
        stubs: Any = grpc.protos_and_services("perf/etcd.proto")
        self._pb, self._kv = stubs[0], stubs[1].KVStub(channel)

    async def create(self, data: Document) -> str:
        await self.replace(name := f"loan/{data['applicant_id']}", 0, data)
        return name

    async def replace(self, name: str, version: int, data: Document) -> None:
        key, value = name.encode(), encode(data)
        swap = self._pb.Swap()
        swap.checks.add(key=key, version=version)
        swap.on_success.add(put=self._pb.Put(key=key, value=value))
        if not (await self._kv.Txn(swap)).succeeded:
            raise RuntimeError(f"etcd refused version {version} of {key!r}")

    async def stored_versions(self) -> dict[str, int]:
        found = await self._kv.Range(self._pb.KeySpan(first=b"loan/", end=b"loan0", keys_only=True))
        return {entry.key.decode(): entry.version for entry in found.entries}


@contextlib.asynccontextmanager
async def running_etcd() -> AsyncIterator[Etcd]:
    if not shutil.which("etcd"):
        raise SystemExit(
            "The benchmark compares with etcd, which is missing: `apt install etcd-server` gets it."
        )
    address, peers = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory(prefix="waypost-etcd-") as folder:
        flags = {
            "data-dir": folder,
            "listen-client-urls": f"http://{address}",
            "advertise-client-urls": f"http://{address}",
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
        }
        command = ["etcd", *(f"--{flag}={value}" for flag, value in flags.items())]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                async with grpc.aio.insecure_channel(
                    address, [("grpc.max_receive_message_length", -1)]
                ) as channel:
                    await asyncio.wait_for(channel.channel_ready(), 30)
                    yield Etcd(channel, process.pid)
            finally:
                process.kill()
