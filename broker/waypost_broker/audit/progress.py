"""How far the export to Kafka has come in each writer's log."""

import msgspec
from msgspec.structs import replace

from waypost_broker.store.rows import ExportRow
from waypost_broker.store.store import Store

NAME = "kafka"


def positions(row: ExportRow) -> dict[int, int]:
    return msgspec.json.decode(row.positions, type=dict[int, int])


def moved(row: ExportRow, cursor: dict[int, int]) -> ExportRow:
    return replace(row, positions=msgspec.json.encode(cursor).decode())


async def exported(store: Store) -> dict[int, int]:
    """Each writer's last position that Kafka has. A writer with none is left out."""
    row = await store.get(ExportRow, NAME)
    return positions(row) if row else {}
