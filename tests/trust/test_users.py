"""Local accounts: signing in, roles, and what ends a user's tokens."""

import httpx
import pytest

from tests.flows.conftest import team  # noqa: F401
from tests.outbound.support import one_store
from tests.tasks.support import collect, unique
from waypost import errors

PASSWORD = "correct horse 电池 staple"


async def sign_in(broker, name, password):
    async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
        return await http.post(f"{broker.url}/v1/sign-in", json={"name": name, "password": password})


async def test_a_password_gives_a_token_with_the_accounts_role_until_the_account_changes(team):  # noqa: F811
    name = unique("user")
    await team.admin.save_user(name.upper(), roles=["approver"], password=PASSWORD)
    refusals = [await sign_in(team.broker, *pair) for pair in ((name, "wrong"), (unique("user"), PASSWORD))]
    assert {(reply.status_code, reply.json()["error"]["message"]) for reply in refusals} == {
        (401, "The tenant, the name or the password is wrong, or the account is disabled.")
    }
    client = team.client(token=(await sign_in(team.broker, name.title(), PASSWORD)).json()["token"])
    caller = await client.get_caller()
    assert (caller.principal, caller.roles) == (f"user:{name}", ("approver",))
    for refused in (client.submit_task(await team.agent(), {}), client.save_user(name, roles=["admin"])):
        with pytest.raises(errors.PermissionDenied):
            await refused
    await team.admin.save_user(name, disabled=True)
    with pytest.raises(errors.CredentialRevoked):
        await collect(client.list_approvals())
    assert (await sign_in(team.broker, name, PASSWORD)).status_code == 401
    assert PASSWORD not in team.broker.log_path.read_text()
    [user] = [user for user in await collect(team.admin.list_users()) if user.name == name]
    assert (user.disabled, user.has_password) == (True, True)


@one_store
async def test_guesses_are_limited_and_weak_accounts_refused(team):  # noqa: F811
    name = unique("user")
    for fields in ({"roles": ["approver"], "password": "short"}, {"roles": ["owner"]}, {}):
        with pytest.raises(errors.InvalidRequest):
            await team.admin.save_user(name, **fields)
    # A password that is too long is counted, and costs no hash.
    statuses = [(await sign_in(team.broker, name, "x" * 1001)).status_code for _ in range(15)]
    assert (statuses[:10], statuses[-1]) == ([413] * 10, 429)
