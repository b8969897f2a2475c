"""Statements on many rows at once. A round trip costs far more than a row, so chores work in sets."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from waypost_broker.store.rows import Row
from waypost_broker.store.store import Store
from waypost_broker.store.tables import TABLES

R = TypeVar("R", bound=Row)
Name = tuple[str, str]
"""A tenant, and an id or a subject in it. A query reads them as the table `{wanted}`."""

_RECORDS_AT_ONCE = 4096
_encode = msgspec.json.Encoder().encode


async def fetch(store: Store, query: str, names: Collection[Name], **more: Any) -> Sequence[Sequence[Any]]:
    return await store.fetch(query, wanted=_as_json(names), **more) if names else ()


async def found(store: Store, query: str, names: Collection[Name], **more: Any) -> set[Name]:
    return {(tenant, name) for tenant, name in await fetch(store, query, names, **more)}


async def rows(store: Store, row_type: type[R], query: str, names: Collection[Name], **more: Any) -> list[R]:
    return list(map(TABLES[row_type].row, await fetch(store, query, names, **more)))


async def execute(store: Store, query: str, names: Collection[Name], **more: Any) -> int:
    return await store.execute(query, wanted=_as_json(names), **more) if names else 0


async def erase_payloads(store: Store, lengths: Mapping[Name, int]) -> None:
    """Of all records of these subjects, in statements that stay short however long a subject is."""
    after = 0
    while lengths:
        through = after + max(1, _RECORDS_AT_ONCE // len(lengths))
        longer = {subject: length for subject, length in lengths.items() if length > through}
        await execute(store, "erase_payloads", lengths, after=after, through=through if longer else None)
        lengths, after = longer, through


def _as_json(names: Collection[Name]) -> str:
    """An object is the one kind of list that both databases take apart alike. Its keys may repeat."""
    return f"{{{b','.join([_encode(name) + b':' + _encode(tenant) for tenant, name in names]).decode()}}}"
