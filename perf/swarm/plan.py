"""What the launcher tells the generators."""

import os
from pathlib import Path
from typing import Self

import msgspec

FOLDER_VARIABLE = "WAYPOST_LOAD_FOLDER"

KINDS = {
    "grpc": "GrpcUser",
    "session": "SessionUser",
    "rest": "RestUser",
    "a2a": "A2aUser",
    "grpc-watcher": "GrpcWatcher",
    "session-watcher": "SessionWatcher",
    "rest-watcher": "RestWatcher",
}
SHAPES = ("steady", "spike", "contention", "soak")
WORK = ("write", "read", "task")


class Target(msgspec.Struct, frozen=True):
    url: str
    address: str
    ca_file: str | None

    @property
    def tls(self) -> bool:
        return self.url.startswith("https:")


class Plan(msgspec.Struct, frozen=True):
    folder: str
    """Private to this run. It holds the plan, the keys and the journals."""
    target: Target
    name: str
    """Starts the name of everything that the run creates, and is its contexts' domain."""
    processes: int
    hot_contexts: list[str]
    work: list[str]
    contexts: int
    max_calls: int
    timeout: float

    @property
    def schema(self) -> str:
        return f"{self.name}_v1"

    @property
    def worker(self) -> str:
        return f"{self.name}_worker"

    def agent(self, process: int) -> str:
        return f"{self.name}_generator{process}"

    def key_file(self, agent: str) -> Path:
        return Path(self.folder, f"{agent}.pem")

    def journal_file(self, process: int) -> Path:
        return Path(self.folder, f"{process}.journal")

    def calls_of(self, process: int) -> int:
        """That process's share of `max_calls`."""
        return len(range(process, self.max_calls, self.processes))

    def save(self) -> None:
        Path(self.folder, "plan.json").write_bytes(msgspec.json.encode(self))

    @classmethod
    def load(cls) -> Self:
        if FOLDER_VARIABLE not in os.environ:
            raise SystemExit("Run `make load`, which prepares a broker and keys for this locustfile.")
        return msgspec.json.decode(Path(os.environ[FOLDER_VARIABLE], "plan.json").read_bytes(), type=cls)
