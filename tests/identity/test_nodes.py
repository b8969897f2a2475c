import jwt

from tests.flows.support import Team
from tests.identity.support import Visitor, access_token, everywhere, held, login, new_client, reads, refused
from tests.tasks.support import done
from tests.trust.wire import outcome


async def test_another_node_takes_a_task_token_and_cuts_it(two_nodes):
    async with Team(two_nodes[0].broker) as team:
        worker, delivery = await held(team)
        child = await team.client(token=delivery.task_token).submit_task(await team.agent(), {})
        with Visitor(two_nodes[1].broker, delivery.task_token) as visitor:
            assert visitor.reads(child) == everywhere("OK")
            endings = visitor.watches(child)
            await worker.report(delivery, complete=done())
            assert outcome(visitor.call, "GetCaller") == "CREDENTIAL_REVOKED"
            assert endings() == everywhere("CREDENTIAL_REVOKED")


async def test_revoking_the_client_ends_its_tokens_on_every_edge_and_node(two_nodes):
    async with Team(two_nodes[0].broker) as team:
        client = await new_client(team)
        task = await team.admin.submit_task(client.credential.principal, {})
        with Visitor(two_nodes[1].broker, access_token(two_nodes[0], client)) as visitor:
            assert visitor.reads(task) == everywhere("OK")
            endings = visitor.watches(task)
            assert (await team.admin.revoke_credential(client.client_id)).kind == "oauth-client"
            assert endings() == visitor.reads(task) == everywhere("CREDENTIAL_REVOKED")
        assert await refused(team.client(**login(client)).get_caller()) == "CREDENTIAL_REVOKED"


async def test_revoking_a_nodes_key_ends_the_tokens_that_it_signed(two_nodes):
    async with Team(two_nodes[0].broker) as team:
        client = await new_client(team)
        task = await team.admin.submit_task(client.credential.principal, {})
        spared, token = (access_token(wire, client) for wire in two_nodes)
        with Visitor(team.broker, token) as visitor:
            endings = visitor.watches(task)
            await team.admin.revoke_credential(jwt.get_unverified_header(token)["kid"])
            assert endings() == visitor.reads(task) == everywhere("CREDENTIAL_REVOKED")
        assert reads(team.broker, spared, task) == everywhere("OK")
