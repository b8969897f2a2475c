"""Checks the Python environment."""

import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata

from waypost._version import __version__
from waypost_broker import extras
from waypost_broker.cli.doctor.findings import Finding, ok, problem, warning
from waypost_broker.config import Config

# -P keeps a folder of that name in the working directory from being taken for it.
_FIND_THE_SDK = ["-P", "-c", "import importlib.util as u; raise SystemExit(not u.find_spec('waypost'))"]
_PYTHON_SECONDS = 20


def check_python() -> Iterator[Finding]:
    python = shutil.which("python") or shutil.which("python3")
    if _is_installed("waypost-sdk"):
        yield problem(
            "python",
            "Both waypost and waypost-sdk are installed, and each overwrites the other's files.",
            "Uninstall both, and install waypost again: it includes the SDK.",
        )
    elif python and not _has_the_sdk(python):
        yield warning(
            "python",
            f"{python}, which would run your agents, cannot import waypost.",
            f"Activate the environment at {sys.prefix}, or run them with {sys.executable}.",
        )
    else:
        yield ok("python", f"Waypost {__version__} on Python {platform.python_version()}.")


def check_extras(config: Config) -> Iterator[Finding]:
    needs = {
        "embeddings": config.discovery.embedding_model,
        "kafka": config.kafka,
        "redis": config.redis.url,
        "s3": config.artifacts.s3,
        "tracing": config.tracing.otlp_endpoint,
    }
    for extra in filter(needs.get, needs):
        names = [re.split(r"[^\w.-]", library)[0] for library in extras.libraries_of(extra)]
        if missing := [name for name in names if not _is_installed(name)]:
            message = f"The settings need the {extra} extra, which lacks {', '.join(missing)}."
            yield problem("extras", message, extras.how_to_install(extra))
        else:
            yield ok("extras", f"The {extra} extra is installed.")


def _is_installed(name: str) -> bool:
    return any(metadata.distributions(name=name))


def _has_the_sdk(python: str) -> bool:
    try:
        done = subprocess.run([python, *_FIND_THE_SDK], capture_output=True, timeout=_PYTHON_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0
