"""Where the released interface is kept, and how today's is compared with it."""

import subprocess
import sys
from pathlib import Path

from scripts import protos

HERE = Path(__file__).parent
SURFACE, PROTOS, STORED = HERE / "surface.txt", HERE / "protos.binpb", HERE / "stored"


def recorded_facts():
    return set(SURFACE.read_text().splitlines())


def compile_protos(image):
    protos.protoc(f"--descriptor_set_out={image}", "--include_imports")
    return image


def proto_breaks(image, against=PROTOS):
    """What `buf breaking` finds in the image, which is nothing if it is compatible."""
    buf = Path(sys.executable).with_name("buf")
    rules = ("--config", protos.ROOT / "proto/buf.yaml", "--path", "waypost")
    done = subprocess.run(
        [buf, "breaking", image, "--against", against, *rules], capture_output=True, text=True
    )
    return (done.stdout + done.stderr or "buf failed") if done.returncode else ""
