"""Routing on two brokers that share a PostgreSQL database."""

from tests.conftest import running_broker
from tests.tasks.support import Stage
from waypost import Skill


async def test_an_agent_that_registers_on_one_node_gets_work_from_the_other_at_once(postgres):
    url = postgres.new_database()
    with (
        running_broker(database_url=url) as first,
        running_broker(database_url=url, data_dir=first.data_dir) as second,
    ):
        async with Stage(first) as here, Stage(second) as there:
            # The nodes hear of each other every 100 ms, so most rounds are over before they do.
            for number in range(10):
                agent = await here.agent(skills=[Skill(f"job{number}")])
                assert (await there.admin.submit_task(input={}, skill=f"job{number}")).agent_type == agent
                await here.admin.register_agent(agent, skills=[Skill(f"craft{number}", f"Makes m{number}")])
                task = await there.admin.submit_task(query=f"make m{number}")
                assert (task.agent_type, task.skill) == (agent, f"craft{number}")

            await there.agent(skills=[Skill("shared")])
            active = await here.agent(skills=[Skill("shared")])
            worker = await here.worker(active, credit=2)
            await there.status_becomes(active, "active")
            for _ in range(2):
                task = await there.admin.submit_task(input={}, skill="shared")
                assert (await worker.delivery()).task_id == task.task_id
