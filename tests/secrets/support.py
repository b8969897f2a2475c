"""A broker that keeps each kind of credential, and the means to see that it can still use them."""

import secrets

from tests.tasks.support import until
from tests.trust.wire import unique
from waypost import Webhook

CONFIG = {
    "logging": {"level": "debug"},
    "tasks": {"max_attempts": 1},
    "webhooks": {"allowed_private_hosts": ["127.0.0.1"], "allow_public": False, "retry_delay_seconds": 0.02},
}


def new_value():
    return secrets.token_hex(12)


async def post_for(endpoint, task_id, *, to_webhook, holding=b""):
    def posts():
        mine = (post for post in endpoint.requests if post.headers["x-task-id"] == task_id)
        return [
            post for post in mine if ("x-webhook-id" in post.headers) == to_webhook and holding in post.body
        ]

    await until(posts)
    return posts()[0].headers


class Stock:
    """A secret, an endpoint token, and a webhook's token and credentials."""

    def __init__(self, endpoint):
        self.endpoint, self.name, self.server = endpoint, unique("db"), unique("server")
        self.values = self.value, self.bearer, self.token, self.basic = [new_value() for _ in range(4)]

    async def put(self, broker):
        reader, idle = unique("reader"), unique("idle")
        self.key = broker.enrol(reader, grants=[f"secret:{self.name}"])
        hook = Webhook(self.endpoint.url, token=self.token, auth_scheme="Basic", auth_credentials=self.basic)
        async with broker.client() as admin:
            await admin.put_secret(self.name, self.value)
            await admin.register_agent(self.server, endpoint=self.endpoint.url, endpoint_token=self.bearer)
            await admin.register_agent(idle)
            self.task_id = (await admin.submit_task(idle, {}, webhook=hook)).task_id
        return self

    async def use(self, broker):
        async with broker.client() as admin, broker.client(key=self.key) as reader:
            assert (await reader.fetch_secret(self.name)).value == self.value
            task_id = (await admin.submit_task(self.server, {})).task_id
            headers = await post_for(self.endpoint, task_id, to_webhook=False)
            assert headers["authorization"] == f"Bearer {self.bearer}"
            await admin.cancel_task(self.task_id)
            headers = await post_for(self.endpoint, self.task_id, to_webhook=True, holding=b"canceled")
            assert headers["x-a2a-notification-token"] == self.token
            assert headers["authorization"] == f"Basic {self.basic}"
