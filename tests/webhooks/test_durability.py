"""Posts across a crash, and from two nodes."""

import asyncio

from tests.conftest import running_broker
from tests.tasks.endpoint import HANG, reply
from tests.tasks.support import Stage, done, say, until
from tests.webhooks.support import ended, numbers, settings, webhook_when

CONFIG = settings(timeout_seconds=60) | {"server": {"node_lease_seconds": 2}}


async def test_posts_go_on_after_kill_9_from_the_one_in_doubt(new_broker, receiver):
    receiver.replies = [reply(), HANG, reply()]
    broker = new_broker(config=CONFIG)
    async with Stage(broker) as stage:
        worker, delivery = await stage.working(webhook=receiver.url)
        await worker.report(delivery, complete=done())
        await until(lambda: receiver.hanging)
    broker.kill()
    await asyncio.to_thread(broker.start)
    async with Stage(broker) as stage:
        await webhook_when(stage, delivery.task_id, state="finished")
    assert numbers(receiver) == [1, 2, 2, 3]
    assert len({post.headers["idempotency-key"] for post in receiver.requests}) == 3


async def test_two_nodes_post_each_event_once_and_one_takes_over_from_the_other(postgres, receiver):
    async def work(a, b):
        worker, delivery = await a.working(webhook=receiver.url)
        for _ in range(5):
            await worker.report(delivery, progress=say("more"))
        await b.admin.cancel_task(delivery.task_id)
        await webhook_when(b, delivery.task_id, state="finished")
        return numbers(receiver, delivery.task_id)

    options = {"config": CONFIG, "database_url": postgres.new_database()}
    with running_broker(**options) as first, running_broker(data_dir=first.data_dir, **options) as second:
        async with Stage(first) as a, Stage(second) as b:
            posted = await asyncio.gather(*(work(*nodes) for nodes in [(a, b), (b, a)] * 5))
            assert posted == [list(range(1, 9))] * 10
            assert all(node.metric("waypost_webhook_posts_total") for node in (a, b))

        # With the second node down, the first is sure to hold the post that hangs.
        await asyncio.to_thread(second.stop)
        receiver.replies = [HANG, reply()]
        async with Stage(first) as a:
            task_id = await ended(a, webhook=receiver.url)
        await until(lambda: receiver.hanging)
        await asyncio.to_thread(second.start)
        async with Stage(second) as b:
            await webhook_when(b, await ended(b, webhook=receiver.url), state="finished")
            assert numbers(receiver, task_id) == [1]
            first.kill()
            await webhook_when(b, task_id, state="finished")
        assert numbers(receiver, task_id) == [1, 1, 2]
