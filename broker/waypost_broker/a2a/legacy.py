"""A2A 0.3's JSON. The module is slow to import, so load it on first use, off the loop."""

from typing import Any

from a2a.compat.v0_3 import conversions
from a2a.types import a2a_pb2 as a2a
from pydantic import BaseModel

from waypost_broker.a2a import json_form


def plain(model: BaseModel) -> Any:
    """Ready for `payloads.encode`."""
    return json_form.unpack(model.model_dump(mode="json", by_alias=True, exclude_none=True), True)


def plain_task(task: a2a.Task) -> Any:
    return plain(conversions.to_compat_task(task))
