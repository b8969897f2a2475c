"""A task on an A2A server, when its caller speaks to a node that does not hold it."""

import asyncio

from tests.outbound.support import attach, shows
from tests.tasks.support import until


async def test_either_node_answers_and_cancels(nodes):
    async def script(turn):
        await turn.begin("again" if turn.is_answer else "")
        await (asyncio.Future() if turn.is_answer else turn.requires_input())

    first, second = nodes
    remote, agent = await attach(first, script=script)
    for one, other in (nodes, (second, first)):
        task = await one.ended(await one.admin.submit_task(agent, {}))
        await other.admin.resume_task(task.task_id, "yes")
        await shows(one, task, lambda now: now.status_message and now.status_message.text == "again")
        await one.admin.cancel_task(task.task_id)
        await until(lambda: remote.turns[-1].task_id in remote.canceled)
    assert (len(remote.turns), len(remote.canceled)) == (4, 2)
