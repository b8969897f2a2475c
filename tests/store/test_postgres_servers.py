"""URLs as people paste them, and servers that are not set up as the tests' own."""

import asyncio
import socket
from types import SimpleNamespace

import asyncpg
import pytest

from scripts.postgres import Postgres as Server
from tests.store.changes import agent_change
from tests.tasks.support import until
from tests.trust.wire import sql
from waypost.errors import Unavailable
from waypost_broker.backup.postgres import PostgresDatabase
from waypost_broker.store.postgres import MIGRATION_LOCK, Postgres


def administer(url, statement):
    sql(SimpleNamespace(database_url=url), statement.format(name=url.rpartition("/")[2]))


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.new_database()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("?", "?channel_binding=require", '"channel_binding". The driver does not support it, so remove'),
        ("?", "?sslmode=verify-full&sslrootcert=/absent.pem", "a file is missing among /absent.pem"),
        ("?", "?sslrootcert=system", "rejected SSL upgrade"),
        ("?", "?connect_timeout=soon", "URL must read"),
        ("@", ":hunter2@hunter2@", "Percent-encode"),
        ("/waypost_", "0000/waypost_", "URL must read"),
    ],
)
async def test_a_url_that_cannot_work_names_its_cause(url, old, new, cause):
    with pytest.raises(Unavailable, match=cause) as refusal:
        await Postgres.open(f"{url}?".replace(old, new))
    assert "hunter2" not in refusal.value.message


async def test_a_silent_host_is_passed_over_for_the_next(url, open_store):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hosts = f":p%40ss@127.0.0.1:{silent.getsockname()[1]},"
        store = await open_store(f"{url.replace('@', hosts)}?connect_timeout=1&options=-c%20work_mem%3D8MB")
        await store.commit(agent_change("a"))
        silent.setblocking(False)
        silent.accept()[0].close()
        # Later connections began with the host that had answered.
        with pytest.raises(BlockingIOError):
            silent.accept()


async def test_a_standby_is_refused_alone_and_passed_over_in_a_list(postgres, url):
    with Server() as standby:
        alone = url.replace(f":{postgres.port}/", f":{standby.port}/")
        administer(standby.new_database(), f"CREATE DATABASE {url.rpartition('/')[2]}_both")
        administer(url, "CREATE DATABASE {name}_both")
        standby.crash()
        standby.log_path.with_name("data").joinpath("standby.signal").touch()
        standby.start()
        with pytest.raises(Unavailable, match="it is a standby"):
            await Postgres.open(f"{alone}_both")
        with pytest.raises(Unavailable, match="it is a standby"):
            await PostgresDatabase(f"{alone}_both").require_empty()
        database = await Postgres.open(f"{url}_both".replace("@", f"@127.0.0.1:{standby.port},"))
        assert not (await database.fetch("SELECT pg_is_in_recovery()", ()))[0][0]
        await database.close()


async def test_a_statement_timeout_does_not_end_the_wait_for_a_migration(url):
    other = await asyncpg.connect(url)
    await other.execute("SELECT pg_advisory_lock($1)", MIGRATION_LOCK)
    opening = asyncio.create_task(Postgres.open(f"{url}?statement_timeout=400"))
    waited = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory' AND now() - query_start > '0.5s'"
    await until(lambda: opening.done() or other.fetchval(waited))
    await other.close()
    await (await opening).close()


async def test_a_databases_own_isolation_does_not_break_nodes_that_start_together(postgres):
    url = postgres.new_database()
    administer(url, "ALTER DATABASE {name} SET default_transaction_isolation = 'serializable'")
    nodes = await asyncio.gather(*(Postgres.open(url) for _ in range(3)))
    for node in nodes:
        assert (await node.fetch("SHOW transaction_isolation", ()))[0][0] == "read committed"
        await node.close()
    with pytest.raises(Unavailable, match="SET default_transaction_isolation = 'read committed'"):
        await Postgres.open(f"{url}?jit=off", pooled=True)


async def test_a_database_that_cannot_serve_is_refused_with_what_to_do(postgres):
    url = postgres.new_database()
    administer(url, "CREATE DATABASE {name}_latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(Unavailable, match="encoding LATIN1 cannot hold all text"):
        await Postgres.open(f"{url}_latin")
    with pytest.raises(Unavailable, match="synchronous_commit off"):
        await Postgres.open(f"{url}?synchronous_commit=off")
    administer(url, "CREATE TABLE migrations (id INT, migration TEXT)")
    with pytest.raises(Unavailable, match="another program's tables"):
        await Postgres.open(url)


async def test_a_plain_role_needs_only_to_create_tables(postgres, open_store):
    url = postgres.new_database()
    administer(url, "CREATE ROLE {name} LOGIN")
    administer(url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    as_role = url.replace("waypost@", f"{url.rpartition('/')[2]}@")
    with pytest.raises(Unavailable, match="owner of the database"):
        await Postgres.open(as_role)
    administer(url, "ALTER SCHEMA public OWNER TO {name}")
    await (await open_store(as_role)).commit(agent_change("a"))
