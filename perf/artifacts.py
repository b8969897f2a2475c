"""Peak memory while one large artifact goes up and down: python -m perf.artifacts [MEBIBYTES]. Linux only."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from scripts.s3 import S3Server
from waypost.testing import Broker

_MIB = 2**20

# Each is a process of its own, which ends by printing its memory's figures.
_START = "import json, os, shutil, sys; address, url, token, source, copy = sys.argv[1:]\n"
_END = "print(open('/proc/self/status').read())"
_CLIENTS = {
    "SDK": """
import waypost
with waypost.BlockingClient(address, token=token) as client:
    client.download_artifact(client.upload_artifact(source).artifact_id, copy)
""",
    "REST": """
import http.client
connection = http.client.HTTPConnection(url.removeprefix("http://"), blocksize=2**20)
headers = {"Authorization": f"Bearer {token}"}
length = {"Content-Length": str(os.path.getsize(source))}
connection.request("POST", "/v1/artifacts", open(source, "rb"), headers | length)
artifact_id = json.load(connection.getresponse())["artifact_id"]
connection.request("GET", f"/v1/artifacts/{artifact_id}/content", headers=headers)
with open(copy, "wb") as file:
    shutil.copyfileobj(connection.getresponse(), file, 2**20)
""",
}


class Trip(NamedTuple):
    client: str
    seconds: float
    broker_idle: int
    broker_peak: int
    client_peak: int


def measure(size: int, s3: S3Server | None, clients: Sequence[str] = tuple(_CLIENTS)) -> Iterator[Trip]:
    config = {"artifacts": {"s3": s3.new_settings()}} if s3 else {}
    with Broker(config=config) as broker, tempfile.TemporaryDirectory() as folder:
        source, copy, process = Path(folder, "source"), Path(folder, "copy"), Path(f"/proc/{broker.pid}")
        idle = _memory((process / "status").read_text(), "VmRSS")
        for name in clients:
            # New content each time, so that none is spared by deduplication.
            with source.open("wb") as file:
                file.writelines([os.urandom(_MIB)] * (size // _MIB))
            (process / "clear_refs").write_text("5")
            arguments = [broker.address, broker.url, broker.admin_token, str(source), str(copy)]
            started = time.perf_counter()
            status = subprocess.check_output(
                [sys.executable, "-c", _START + _CLIENTS[name] + _END, *arguments], text=True
            )
            seconds = time.perf_counter() - started
            if _digest(copy) != _digest(source):
                raise RuntimeError(f"{name} got back other content than it sent")
            copy.unlink()
            peak = _memory((process / "status").read_text(), "VmHWM")
            yield Trip(name, seconds, idle, peak, _memory(status, "VmHWM"))


def _memory(status: str, field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*([0-9]+) kB", status)[0])


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def main() -> None:
    size = _MIB * (int(sys.argv[1]) if sys.argv[1:] else 1024)
    if shutil.disk_usage(tempfile.gettempdir()).free < 6 * size:
        sys.exit(f"It needs {6 * size // _MIB} MiB free in {tempfile.gettempdir()}.")
    print("| Store | Client | Up and down | Broker, idle | Broker, peak | Client, peak |")
    print("|---" * 6 + "|")
    with S3Server() as server:
        for store, s3 in (("Disk", None), ("S3", server)):
            for trip in measure(size, s3):
                memory = " | ".join(f"{figure / _MIB:.0f} MiB" for figure in trip[2:])
                print(f"| {store} | {trip.client} | {trip.seconds:.0f} s | {memory} |", flush=True)


if __name__ == "__main__":
    main()
