"""What the row classes say about their tables, and the SQL that is common to both databases."""

import functools
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import astuple

from waypost_broker.store.rows import Row

Key = tuple[Any, ...]

_PARAMETER = re.compile(r"(?<![:\w]):([a-z_]+)")
_WANTED = (
    """(SELECT trim(CAST(value AS TEXT), '"') AS wanted_tenant, key AS wanted_id FROM json_each(:wanted))"""
    " AS wanted"
)
_decode_list = msgspec.json.Decoder(tuple[str, ...]).decode


@functools.lru_cache(maxsize=1024)
def _encode_list(names: tuple[str, ...]) -> str:
    return msgspec.json.encode(names).decode()


class Table:
    def __init__(self, row_type: type[Row]) -> None:
        self.row_type = row_type
        self.name = row_type.table
        self.types = {field.name: field.type for field in msgspec.structs.fields(row_type)}
        self.columns = tuple(self.types)
        self.key_columns = self.columns[: row_type.key_length]
        self.has_revision = "revision" in self.types
        getter = attrgetter(*self.key_columns)
        self.key: Callable[[Row], Key] = getter if row_type.key_length > 1 else lambda row: (getter(row),)
        self._lists = [index for index, kind in enumerate(self.types.values()) if kind == tuple[str, ...]]

    def records(self, rows: Sequence[Row]) -> list[tuple[Any, ...]]:
        return list(map(self._record if self._lists else astuple, rows))

    def _record(self, row: Row) -> tuple[Any, ...]:
        values = list(astuple(row))
        for index in self._lists:
            values[index] = _encode_list(values[index])
        return tuple(values)

    def row(self, record: Sequence[Any]) -> Any:
        values = list(record)
        for index in self._lists:
            values[index] = _decode_list(values[index])
        return self.row_type(*values)

    def insert(self, source: str) -> str:
        """Stores the rows of `source`, and breaks a constraint if one of them conflicts."""
        statement = f"INSERT INTO {self.name} ({', '.join(self.columns)}) {source}"
        if not (self.has_revision or self.row_type.overwrites):
            return statement
        new = {column: f"excluded.{column}" for column in self.columns[len(self.key_columns) :]}
        if self.has_revision:
            new["revision"] = (
                f"CASE WHEN {self.name}.revision = excluded.revision - 1 THEN excluded.revision END"
            )
        assignments = ", ".join(f"{column} = {value}" for column, value in new.items())
        return f"{statement} ON CONFLICT ({', '.join(self.key_columns)}) DO UPDATE SET {assignments}"

    def select(self, placeholder: str) -> str:
        conditions = (f"{column} = {placeholder}{n}" for n, column in enumerate(self.key_columns, 1))
        return f"SELECT {', '.join(self.columns)} FROM {self.name} WHERE {' AND '.join(conditions)}"


TABLES = {row_type: Table(row_type) for row_type in Row.__subclasses__()}


def _read_queries() -> Iterator[tuple[str, list[str]]]:
    columns = {
        table.name: ", ".join(f"{table.name}.{column}" for column in table.columns)
        for table in TABLES.values()
    } | {"wanted": _WANTED}
    for block in files(__package__).joinpath("queries.sql").read_text().split("-- name: ")[1:]:
        name, *lines = block.strip().splitlines()
        yield name, [line.format_map(columns) for line in lines if not line.startswith("--")]


_QUERIES = dict(_read_queries())


@functools.cache
def query(name: str, unset: frozenset[str], placeholder: str) -> tuple[str, tuple[str, ...]]:
    """A named query's text with numbered placeholders, and its parameters' names in that order."""
    text = "\n".join(line for line in _QUERIES[name] if unset.isdisjoint(_PARAMETER.findall(line)))
    # RHEL 9 and Debian 11 have SQLite 3.34, which takes no such hint.
    if placeholder == "?" and sqlite3.sqlite_version_info < (3, 35):
        text = re.sub("(NOT )?MATERIALIZED", "", text)
    names = tuple(dict.fromkeys(_PARAMETER.findall(text)))
    return _PARAMETER.sub(lambda match: f"{placeholder}{names.index(match[1]) + 1}", text), names
