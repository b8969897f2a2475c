from tests.identity.support import Visitor, access_token, claims_of, everywhere, held, new_client, reads
from tests.tenants.support import Tenancy


async def test_tokens_stay_in_their_tenant_and_stop_when_it_is_suspended(team, wire):
    async with Tenancy(team.broker) as tenancy:
        client = await new_client(tenancy)
        agent = client.credential.principal
        await team.admin.register_agent(agent)
        foreign = await team.admin.submit_task(agent, {})
        _, delivery = await held(tenancy, agent=agent)
        assert claims_of(team.broker, delivery.task_token, agent)["tenant"] == tenancy.name
        token = access_token(wire, client)
        assert wire.rest("GET", f"/v1/tasks/{foreign.task_id}", credential=token).status_code == 404
        assert reads(team.broker, delivery.task_token, delivery) == everywhere("OK")
        with Visitor(team.broker, token) as visitor:
            endings = visitor.watches(delivery)
            await tenancy.update(suspended=True)
            assert endings() == visitor.reads(delivery) == everywhere("TENANT_SUSPENDED")
