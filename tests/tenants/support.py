"""A stage whose administrator is that of a new tenant."""

from tests.a2a.support import Lobby
from tests.flows.support import Team
from tests.tasks.support import unique


class Tenancy(Team, Lobby):
    async def __aenter__(self):
        self.operator, self.name = self.admin, unique("tenant")
        await self.operator.create_tenant(self.name)
        self.admin_token = (await self.operator.create_tenant_token(self.name)).token
        self.admin = self.client(token=self.admin_token)
        return self

    async def update(self, **changes):
        return await self.operator.update_tenant(self.name, **changes)

    async def serve(self, agent, handler, **options):
        return await super().serve(agent, handler, token=self.admin_token, **options)
