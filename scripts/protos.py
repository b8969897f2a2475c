"""`generate` rewrites the Python stubs from proto/; `check` lints proto/ and fails on stale stubs."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from google.api import annotations_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorSet

ROOT = Path(__file__).resolve().parent.parent
PROTOS = sorted(str(path.relative_to(ROOT / "proto")) for path in (ROOT / "proto").rglob("*.proto"))
GOOGLE_PROTOS = Path(annotations_pb2.__file__).parents[2]
COMMENTS = Path("broker/waypost_broker/comments.binpb")


def run(*command: str) -> None:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if subprocess.run(command, cwd=ROOT / "proto", env={**os.environ, "PATH": path}).returncode:
        sys.exit(1)


def protoc(*flags: str) -> None:
    run(sys.executable, "-m", "grpc_tools.protoc", "-I.", f"-I{GOOGLE_PROTOS}", *flags, *PROTOS)


def generate(root: Path) -> None:
    sdk, comments = root / "sdk", root / COMMENTS
    sdk.mkdir(exist_ok=True)
    comments.parent.mkdir(parents=True, exist_ok=True)
    protoc(
        f"--python_out={sdk}",
        f"--grpc_python_out={sdk}",
        f"--mypy_out=quiet:{sdk}",
        f"--mypy_grpc_out=quiet:{sdk}",
        f"--descriptor_set_out={comments}",
        "--include_source_info",
    )
    # The stubs drop comments, and the OpenAPI document needs them.
    files = FileDescriptorSet.FromString(comments.read_bytes())
    for file in files.file:
        commented = [place for place in file.source_code_info.location if place.leading_comments]
        file.source_code_info.ClearField("location")
        file.source_code_info.location.extend(commented)
    comments.write_bytes(files.SerializeToString())


def check() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        image, fresh = Path(scratch, "api.binpb"), Path(scratch, "fresh")
        protoc(f"--descriptor_set_out={image}", "--include_imports", "--include_source_info")
        run("buf", "lint", str(image), "--config", "buf.yaml", "--path", "waypost")
        fresh.mkdir()
        generate(fresh)
        for path in filter(Path.is_file, fresh.rglob("*")):
            kept = ROOT / path.relative_to(fresh)
            if not kept.exists() or kept.read_bytes() != path.read_bytes():
                sys.exit(f"{path.relative_to(fresh)} is out of date: run `make protos`")


if __name__ == "__main__":
    {"generate": lambda: generate(ROOT), "check": check}[sys.argv[1]]()
