"""`make baseline`: adds what is new to the baselines, and stores this version's data if that is not done."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from tests.release import archives, baselines, surface

if __name__ == "__main__":
    facts = surface.facts()
    if gone := baselines.recorded_facts() - facts:
        sys.exit("A release promised these, and they no longer hold:\n" + "\n".join(sorted(gone)))
    with tempfile.TemporaryDirectory() as scratch:
        image = baselines.compile_protos(Path(scratch, "protos.binpb"))
        if breaks := baselines.proto_breaks(image):
            sys.exit(breaks)
        shutil.copyfile(image, baselines.PROTOS)
    baselines.SURFACE.write_text("".join(f"{fact}\n" for fact in sorted(facts)))
    for store_kind in ("sqlite", "postgres"):
        if not archives.path_of(store_kind).exists():
            asyncio.run(archives.record(store_kind))
