import asyncio
from types import SimpleNamespace

import asyncpg
import pytest

from tests.store.changes import agent_change
from tests.trust.wire import sql
from waypost.errors import Internal, Unavailable
from waypost_broker.audit.verification import Verification
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import AgentRow, Event
from waypost_broker.store.tables import TABLES


async def together(store, *changes):
    """Submitted in one turn of the loop, so they share a batch."""
    results = await asyncio.gather(*map(store.commit, changes), return_exceptions=True)
    return [result and type(result) for result in results]


async def verified_events(store):
    report = await Verification(store).run()
    assert report.intact, report.problems
    return report.events


async def test_a_conflicting_change_fails_alone_and_whole(store):
    await store.commit(agent_change("taken"))
    await store.settle()
    loser = agent_change("bystander")
    loser.extend(agent_change("taken"))
    assert await together(store, agent_change("a"), loser, agent_change("b"), agent_change("b")) == [
        None,
        Conflict,
        None,
        Conflict,
    ]
    assert await store.get(AgentRow, "t", "bystander") is None
    assert await verified_events(store) == 3


async def test_a_change_conflicts_when_a_row_that_it_rests_on_has_moved(store):
    first, second = agent_change("base"), agent_change("base", 2)
    await together(store, first, second)
    outdated, current = agent_change("a"), agent_change("b")
    outdated.confirms, current.confirms = first.rows, second.rows
    assert await together(store, outdated, current) == [Conflict, None]


MALFORMED = {
    "no author": lambda: Change([], [Event("t", "s", 1, "kind", "", 1)]),
    "a number out of range": lambda: agent_change("bad", private_endpoint=2**70),
    "a value of another type": lambda: agent_change("bad", description=object()),
    "half a character in a row": lambda: agent_change("bad", description="\ud800"),
    "half a character in a key": lambda: agent_change("\ud800"),
    "half a character in an event": lambda: Change([], [Event("t", "s", 1, "kind", "\ud800", 1)]),
    "one row twice": lambda: Change(agent_change("bad").rows * 2),
}


@pytest.mark.parametrize("fault", MALFORMED)
async def test_a_malformed_change_fails_alone(store, fault):
    changes = agent_change("a"), MALFORMED[fault](), agent_change("b"), agent_change("c")
    assert await together(store, *changes) == [None, Internal, None, None]
    assert await verified_events(store) == 3


async def test_a_locked_row_fails_only_its_own_change(open_store, postgres):
    store = await open_store(url := postgres.new_database())
    await store.commit(agent_change("locked"))
    other = await asyncpg.connect(url)
    async with other.transaction():
        await other.execute("SELECT * FROM agents FOR UPDATE")
        changes = agent_change("a"), agent_change("locked", 2), agent_change("b")
        assert await together(store, *changes) == [None, Unavailable, None]
    await other.close()
    await store.commit(agent_change("locked", 2))
    assert await verified_events(store) == 4


async def test_row_classes_match_the_migrated_tables(store):
    listing = (
        "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'public'"
        if store._backend.shared
        else "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    )
    declared = {(table.name, column) for table in TABLES.values() for column in table.columns}
    assert set(map(tuple, await store._backend.fetch(listing, ()))) == declared | {("migrations", "version")}


@pytest.mark.parametrize(
    ("tampering", "problem"),
    [
        ("UPDATE events SET actor = 'other' WHERE position = 2", "position 2: the record does not match"),
        ("UPDATE events SET payload = hash WHERE position = 2", "position 2: the payload does not match"),
        ("DELETE FROM events WHERE position = 2", "position 2: the record is missing"),
        ("DELETE FROM events WHERE position = 3", "position 3: the log does not end"),
        ("UPDATE writers SET writer = 2, position = 0, head = substr(head, 1, 0)", "writer 1"),
        ("DELETE FROM writers", "writer 1"),
    ],
)
async def test_verification_finds_tampering(open_store, new_database, tmp_path, tampering, problem):
    store = await open_store(url := new_database())
    await together(store, *map(agent_change, "abc"))
    assert await verified_events(store) == 3
    sql(SimpleNamespace(database_url=url, data_dir=tmp_path), tampering)
    report = await Verification(store).run()
    assert not report.intact
    assert problem in report.problems[0]
