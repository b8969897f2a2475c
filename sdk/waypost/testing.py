"""A real broker in a child process, for tests, demos and benchmarks."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Self

from waypost._agent import Agent
from waypost._blocking import BlockingClient
from waypost._client import Client
from waypost.keys import PrivateKey, generate_key

__all__ = ["Broker"]

_START_SECONDS = 60
_STOP_SECONDS = 30


class Broker:
    """A broker on loopback, which `with` starts and stops. It ignores the WAYPOST_* variables.

    `config` has the sections of the config file. Without `data_dir`, the data lasts until `with` ends.
    Free ports are chosen at the first start and kept, so clients find the broker again after a restart.
    """

    def __init__(
        self,
        data_dir: str | os.PathLike[str] | None = None,
        *,
        config: dict[str, Any] | None = None,
        database_url: str | None = None,
        dev: bool = False,
        port: int = 0,
        grpc_port: int = 0,
    ) -> None:
        if importlib.util.find_spec("waypost_broker") is None:
            raise RuntimeError(
                "Starting a broker needs the whole of Waypost, and only waypost-sdk is installed. Uninstall"
                " waypost-sdk, then install Waypost from its wheel, source folder or git URL. It has the SDK."
            )
        self._scratch = tempfile.TemporaryDirectory(prefix="waypost-")
        self._process: subprocess.Popen[bytes] | None = None
        self.data_dir = Path(data_dir or Path(self._scratch.name, "data"))
        self.log_path = self.data_dir / "broker.log"
        self.config = config or {}
        self.database_url = database_url
        self.dev = dev
        self.port = port
        self.grpc_port = grpc_port
        self.address = ""
        """The gRPC address, once started."""
        self.mtls_address = ""
        """The gRPC address for client certificates, if they are optional."""
        self.url = ""
        """The HTTP base URL, once started."""

    @property
    def admin_token(self) -> str:
        return (self.data_dir / "admin.token").read_text().strip()

    @property
    def pid(self) -> int:
        if self._process is None:
            raise RuntimeError("the broker is not running")
        return self._process.pid

    def start(self) -> None:
        """Start the broker, or start it again on the same data and ports, and wait until it is ready."""
        if self._process is not None and self._process.poll() is None:
            raise RuntimeError("the broker is already running")
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("WAYPOST_")}
        output = Path(self._scratch.name, "stdout")
        self._process = self._spawn(environment, output)
        try:
            ready = json.loads(self._ready_line(self._process, output))
        except BaseException:
            self.kill()
            raise
        self.url, self.address = ready["http"], ready["grpc"]
        self.mtls_address = ready.get("grpc_mtls", "")
        self.port, self.grpc_port = (int(place.rpartition(":")[2]) for place in (self.url, self.address))

    def stop(self) -> None:
        """Shut the broker down gracefully, if it is running."""
        if self._process is not None:
            self._process.terminate()
            try:
                self._process.wait(_STOP_SECONDS)
            finally:
                self.kill()

    def kill(self) -> None:
        """End the broker with SIGKILL, as a crash would."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def client(self, **options: Any) -> Client:
        """An administrator's client, unless the options give another credential."""
        return Client(**self._connection(options))

    def blocking_client(self, **options: Any) -> BlockingClient:
        """The same as `client`, blocking."""
        return BlockingClient(**self._connection(options))

    def enrol(self, agent_type: str, **registration: Any) -> PrivateKey:
        """Make a key and register an agent with it. The other arguments are `register_agent`'s."""
        key = generate_key()
        with self.blocking_client() as admin:
            admin.register_agent(agent_type, public_key=key.public_key, **registration)
        return key

    def agent(self, agent_type: str, **options: Any) -> Agent:
        """An agent that registers a new key when it starts. The other arguments are `Agent`'s."""
        return Agent(agent_type, **self._connection({"key": generate_key()} | options))

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stop()
        finally:
            self._scratch.cleanup()

    def _connection(self, options: dict[str, Any]) -> dict[str, Any]:
        is_admin = options.keys().isdisjoint(("client_id", "tls_cert_file"))
        return {"address": self.address, "token": self.admin_token if is_admin else ""} | options

    def _command(self) -> list[str]:
        command = [sys.executable, "-m", "waypost_broker", "serve", "--data-dir", str(self.data_dir)]
        command += ["--port", str(self.port), "--grpc-port", str(self.grpc_port)]
        if self.config:
            config_file = Path(self._scratch.name, "config.yaml")
            config_file.write_text(json.dumps(self.config))
            command += ["--config", str(config_file)]
        if self.database_url:
            command += ["--database-url", self.database_url]
        return [*command, "--dev"] if self.dev else command

    def _spawn(self, environment: dict[str, str], output: Path) -> subprocess.Popen[bytes]:
        with output.open("wb") as stdout, self.log_path.open("ab") as log:
            return subprocess.Popen(
                self._command(), stdin=subprocess.DEVNULL, stdout=stdout, stderr=log, env=environment
            )

    def _ready_line(self, process: subprocess.Popen[bytes], output: Path) -> bytes:
        deadline = time.monotonic() + _START_SECONDS
        while b"\n" not in (printed := output.read_bytes()):
            if process.poll() is not None or time.monotonic() > deadline:
                log = self.log_path.read_text(errors="replace")[-4000:]
                raise RuntimeError(f"the broker did not start. Its log ends:\n{log}")
            time.sleep(0.01)
        return printed.partition(b"\n")[0]
