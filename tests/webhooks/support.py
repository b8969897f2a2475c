"""Short ways to set up a webhook's task, and to say what became of its posts."""

from tests.tasks.endpoint import Endpoint
from tests.tasks.support import collect, until


class Receiver(Endpoint):
    def hang_up(self, answer=b""):
        """Ends the posts that hang."""
        for writer in self._serving:
            if not writer.is_closing():
                writer.write(answer)
                writer.close()


def settings(**changes):
    loopback_only = {"allowed_private_hosts": ["127.0.0.1"], "allow_public": False}
    return {"webhooks": loopback_only | {"retry_delay_seconds": 0.02} | changes}


async def queued(stage, client=None, **submission):
    """The id of a task that no worker takes."""
    return (await (client or stage.admin).submit_task(await stage.agent(), {}, **submission)).task_id


async def ended(stage, **submission):
    """The id of a task with two events, of which the second cancels it."""
    task_id = await queued(stage, **submission)
    await stage.admin.cancel_task(task_id)
    return task_id


async def webhook_when(stage, task_id, **expected):
    """The task's only webhook, once it has these values."""
    webhook = None

    async def matches():
        nonlocal webhook
        [webhook] = await collect(stage.admin.list_webhooks(task_id))
        return all(getattr(webhook, name) == value for name, value in expected.items())

    await until(matches)
    return webhook


def numbers(receiver, task_id=None):
    posts = (post for post in receiver.requests if task_id in (None, post.headers["x-task-id"]))
    return [int(post.headers["x-task-event"]) for post in posts]
