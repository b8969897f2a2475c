"""SIGTERM while a session's change waits for PostgreSQL."""

import asyncio
import contextlib

import asyncpg
import pytest

from tests.cluster.servers import Cable
from tests.cluster.support import running_nodes
from tests.tasks.support import until
from waypost import errors
from waypost.v1 import tasks_pb2


@contextlib.asynccontextmanager
async def stopping_with_a_held_change(postgres, shutdown_seconds):
    url = postgres.new_database()
    async with (
        Cable(postgres.port) as cable,
        running_nodes([cable.route(url)], server={"shutdown_seconds": shutdown_seconds}) as [team],
    ):
        session, agent = await team.session(), await team.agent()
        await session.round_trip()
        cable.hold()
        call = await session.start("SubmitTask", tasks_pb2.SubmitTaskRequest(agent_type=agent, input=b"{}"))
        # It is refused without the database, so its reply shows that the change before it was read.
        with pytest.raises(errors.NotFound):
            await session.reply(await session.start("Nothing", tasks_pb2.Task()), None)
        stopped = asyncio.create_task(asyncio.to_thread(team.broker.stop))
        await until(lambda: '"stopping"' in team.broker.log_path.read_text())
        yield team.broker, cable, session, call, stopped
        await stopped
        cable.mend()


async def test_a_change_that_is_under_way_gets_its_reply_before_the_session_ends(postgres):
    async with stopping_with_a_held_change(postgres, 20) as (broker, cable, session, call, stopped):
        cable.mend()
        task = await session.reply(call, tasks_pb2.Task)
        assert "is stopping" in (await session.ending()).message
        await stopped
        assert "database_abandoned" not in broker.log_path.read_text()
        database = await asyncpg.connect(broker.database_url)
        assert await database.fetchval("SELECT task_id FROM tasks") == task.task_id
        await database.close()


async def test_a_node_stops_without_waiting_out_a_silent_database(postgres):
    async with stopping_with_a_held_change(postgres, 0.2) as (broker, _, session, _, stopped):
        assert isinstance(await session.ending(), errors.Unavailable)
        await stopped
        log = broker.log_path.read_text()
        assert "database_abandoned" in log
        assert "TimeoutError" not in log
