"""The optional libraries, which are imported only when a setting asks for them."""

import contextlib
import importlib.util
import shlex
import sys
from collections.abc import Iterator

from waypost.errors import InvalidRequest


def libraries_of(extra: str) -> list[str]:
    # Few starts need it, and it is slow to import.
    from importlib.metadata import requires

    declared = (line.partition(";") for line in requires("waypost") or ())
    return [library for library, _, marker in declared if marker.strip() == f"extra == '{extra}'"]


def how_to_install(extra: str) -> str:
    """Names the libraries, not `waypost[extra]`: an index may hold another project of that name."""
    if importlib.util.find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    else:
        installer = ["uv", "pip", "install", "--python", sys.executable]
    return f"To install it, run: {shlex.join([*installer, *libraries_of(extra)])}"


@contextlib.contextmanager
def importing_extra(extra: str, setting: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InvalidRequest(
            f"{setting} needs the {extra} extra ({error}). {how_to_install(extra)}"
        ) from None
