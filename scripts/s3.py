"""A throwaway MinIO server on loopback, for tests and benchmarks."""

import contextlib
import http.client
import itertools
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Self

from scripts.postgres import free_port

HOW_TO_INSTALL = (
    'MinIO is not installed: `micromamba create -p "$PWD/.venv/minio" -c conda-forge minio-server` gets it'
)

_BUCKET = "waypost"
_START_SECONDS = 60


def find_program() -> str | None:
    return shutil.which("minio") or shutil.which("minio", path=Path(sys.prefix, "minio/bin"))


class S3Server:
    def __init__(self) -> None:
        program = find_program()
        if program is None:
            raise RuntimeError(HOW_TO_INSTALL)
        self._program = program
        self._prefixes = (f"broker-{number}" for number in itertools.count())
        self._secret = secrets.token_hex(16)
        self.port = free_port()

    def __enter__(self) -> Self:
        self._folder = Path(tempfile.mkdtemp(prefix="waypost-s3-"))
        (self._folder / "data" / _BUCKET).mkdir(parents=True)
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self._folder)

    def start(self) -> None:
        environment = {
            "HOME": str(self._folder),
            "MINIO_ROOT_USER": "waypost",
            "MINIO_ROOT_PASSWORD": self._secret,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [self._program, "server", "--quiet", "--address", f"127.0.0.1:{self.port}", "data"]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                command, cwd=self._folder, env=environment, stdout=log, stderr=log
            )
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.crash()
                raise RuntimeError(f"MinIO did not start: {(self._folder / 'log').read_text()}")
            time.sleep(0.05)

    def crash(self) -> None:
        self._process.kill()
        self._process.wait()

    def new_settings(self) -> dict[str, str]:
        """`artifacts.s3` for an empty store."""
        return {
            "bucket": _BUCKET,
            "prefix": next(self._prefixes),
            "endpoint": f"http://127.0.0.1:{self.port}",
            "region": "us-east-1",
            "access_key_id": "waypost",
            "secret_access_key": self._secret,
        }

    def _is_ready(self) -> bool:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)) as connection:
            try:
                connection.request("GET", "/minio/health/cluster")
                return connection.getresponse().status == 200
            except OSError:
                return False
