"""A statement on a set of names must cost the same however large the tables are."""

import contextlib
import re
import sqlite3

from waypost_broker.store import sqlite, tables

READS_TOO_MUCH = re.compile(r"SCAN (?!json_each)|SEARCH .*\(tenant=\?\)$|AUTOMATIC")


def test_sqlite_looks_each_wanted_name_up_in_an_index():
    steps = []
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        sqlite.migrate(database)
        for name in tables._QUERIES:
            text, parameters = tables.query(name, frozenset(), "?")
            if "wanted" in parameters:
                plan = database.execute(f"EXPLAIN QUERY PLAN {text}", [None] * len(parameters))
                steps += ((name, step) for *_, step in plan)
    assert steps
    assert not [(name, step) for name, step in steps if READS_TOO_MUCH.search(step)]


def test_the_children_of_a_task_are_found_in_an_index():
    unused = frozenset({"before", "agent_type", "context_id", "conversation_id", "owner", "updated_since"})
    text, parameters = tables.query("list_tasks", unused, "?")
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        sqlite.migrate(database)
        [(*_, step)] = database.execute(f"EXPLAIN QUERY PLAN {text}", [None] * len(parameters))
    assert "tasks_by_parent" in step
