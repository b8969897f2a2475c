"""What authors and auditors can do with the RPCs that their roles open."""

import pytest

from tests.flows.support import definition, node
from tests.tasks.support import collect, unique
from waypost import Skill
from waypost.errors import InvalidRequest, NotFound, PermissionDenied


async def granted(tenancy, name, grants):
    await tenancy.admin.save_user(name, grants=grants)
    return tenancy.client(token=(await tenancy.admin.create_token("user-token", name)).token)


async def test_an_author_publishes_and_runs_and_sees_only_their_own_runs(tenancy):
    name, author = await tenancy.person("author")
    flow = definition([node("a", await tenancy.hire())])
    flow_id = (await author.publish_flow(flow)).flow_id
    assert (await author.get_flow(flow_id)).definition == flow
    own = await author.wait_run((await author.start_run(flow_id, {"mine": 1})).run_id)
    other = await tenancy.settled(await tenancy.admin.start_run(flow_id, {"theirs": 1}))
    assert own.state == other.state == "completed"
    assert [run.run_id for run in await collect(author.list_runs())] == [own.run_id]
    with pytest.raises(NotFound):
        await author.get_run(other.run_id)
    assert (await author.replay_flow(flow_id)).replayed == 1
    author = await granted(tenancy, name, [f"flow:{flow_id}"])
    assert (await author.replay_flow(flow_id)).replayed == 2


async def test_an_author_cannot_take_a_name_that_is_trusted(tenancy):
    name, author = await tenancy.person("author")
    caller, skill, newcomer = unique("caller"), unique("skill"), unique("newcomer")
    payer = await tenancy.agent(allowed_callers=[caller], skills=[Skill(skill)])
    await tenancy.admin.create_token("enrolment-token", newcomer)
    paying = definition([node("pay", payer)], flow_id=caller)
    for flow in (
        paying,
        definition([node("a")], flow_id=skill),
        definition([node("a")], flow_id=newcomer),
        definition([node("a")], require_signatures=True),
    ):
        with pytest.raises(PermissionDenied, match=f"the grant flow:{flow['flow_id']}"):
            await author.publish_flow(flow)
    tried = await author.simulate_flow(caller, {}, draft=paying, live=True)
    assert "not among the allowed callers" in tried.error.message

    for description in ("first", "second"):
        await tenancy.admin.publish_flow(paying | {"description": description})
    for call in (
        author.publish_flow(paying),
        author.release_flow(caller, version=1),
        author.roll_back_flow(caller),
    ):
        with pytest.raises(PermissionDenied):
            await call
    author = await granted(tenancy, name, [f"flow:{caller}"])
    assert (await author.roll_back_flow(caller)).live_version == 1


async def test_an_auditor_sees_everyones_work_and_another_role_gains_nothing_by_it(tenancy):
    run = await tenancy.run([node("a", await tenancy.hire(), approval={})])
    _, auditor = await tenancy.person("auditor", "agent")
    [approval] = await collect(auditor.list_approvals())
    assert (await auditor.get_run(run.run_id)).state == "input-required"
    assert {task.task_id for task in await collect(auditor.list_tasks())} == {run.run_id, approval.task_id}
    assert (await auditor.get_flow(run.flow_id)).definition
    for call in (auditor.cancel_run(run.run_id), collect(auditor.list_webhooks(run.run_id))):
        with pytest.raises(NotFound):
            await call


async def test_a_users_grants_are_checked_kept_and_cleared(tenancy):
    admin = tenancy.admin
    with pytest.raises(InvalidRequest, match="KIND:NAME"):
        await admin.save_user("dana", roles=["agent"], grants=["everything"])
    await admin.save_user("dana", roles=["agent"], grants=["scope:orders:read"])
    assert (await admin.save_user("dana", roles=["author"])).grants == ("scope:orders:read",)
    assert (await (await granted(tenancy, "dana", None)).get_caller()).scopes == ("orders:read",)
    assert (await admin.save_user("dana", grants=[])).grants == ()
