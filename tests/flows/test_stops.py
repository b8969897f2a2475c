"""Stop conditions, and what tasks inherit from the work that they were started for."""

import asyncio
from datetime import timedelta

import pytest

from tests.flows.support import edge, entry, hang, node, states
from tests.tasks.endpoint import Endpoint, reply
from tests.tasks.support import until
from waypost import errors


async def assert_stopped(team, run, condition, words):
    assert (run.state, run.stopped_by) == ("failed", condition)
    [notice] = await team.inbox(run)
    assert notice.kind == "notice"
    assert words in notice.description
    assert (await team.admin.approve(notice.approval_id)).state == "acknowledged"
    assert await team.inbox(run) == []


async def test_by_default_a_node_runs_20_times_in_30_minutes(team):
    agent = await team.hire()
    run = await team.run([node("a", agent)], [edge("a", "a", max_rounds=100)])
    await assert_stopped(team, run, "rounds", "20 times")
    assert (len(team.seen[agent]), run.token_budget) == (20, 1_000_000)
    assert abs(team.seen[agent][0].deadline - run.created_at - timedelta(minutes=30)) < timedelta(seconds=1)


async def test_time_stops_a_run_even_if_its_node_has_a_timeout_edge(team):
    after = await team.hire()
    run = await team.run(
        [node("a", await team.hire(hang)), node("b", after)],
        [edge("a", "b", on_timeout=True)],
        stop={"timeout_seconds": 0.2},
    )
    await assert_stopped(team, run, "time", "deadline")
    assert team.seen[after] == []


async def test_tokens_of_nodes_and_their_helpers_count_against_one_budget(team):
    async def spend(task):
        await task.report_tokens(60)
        await hang(task)

    async def delegate(task):
        await task.report_tokens(50)
        await task.client.submit_task(helper, {})
        await hang(task)

    helper = await team.hire(spend)
    boss = await team.hire(delegate)
    run = await team.run([node("a", boss)], stop={"token_budget": 100})
    await assert_stopped(team, run, "tokens", "110 tokens")
    [child], [parent] = team.seen[helper], team.seen[boss]
    assert (run.reported_tokens, child.token_budget, child.deadline) == (110, 50, parent.deadline)
    await until(lambda: child.canceled and parent.canceled)


async def test_an_http_agents_tokens_stop_the_run_before_the_next_node(team):
    async with Endpoint() as endpoint:
        endpoint.replies = [reply(200, b"{}", "X-Task-Tokens: 101")]
        agent = await team.agent(endpoint=endpoint.url)
        run = await team.run(
            [node("a", agent), node("b", agent)], [edge("a", "b")], stop={"token_budget": 100}
        )
    assert (run.stopped_by, states(run)) == ("tokens", {"a": "completed"})
    assert [request.headers["x-task-token-budget"] for request in endpoint.requests] == ["100"]


@pytest.mark.parametrize("amount", [5, 500])
async def test_no_run_goes_around_a_required_approval(team, amount):
    payer = await team.hire()
    run = await team.run(
        [node("start"), node("check", await team.hire()), node("pay", payer)],
        [edge("start", "check", when="$.input.amount > 100"), edge("check", "pay"), edge("start", "pay")],
        {"amount": amount},
        stop={"required_approvals": ["check"]},
    )
    assert team.seen[payer] == []
    if amount == 5:
        await assert_stopped(team, run, "approval", "required approval of check")
    else:
        await (await team.approver()).approve(entry(run, "check").approval_id)
        assert (await team.finished(run)).state == "completed"


async def test_a_plain_task_passes_on_its_deadline_budget_and_cancellation(team):
    helper, started = await team.agent(), {}

    async def delegate(task):
        started["child"] = await task.client.submit_task(helper, {}, deadline_seconds=9999, token_budget=500)
        started["own"] = await task.client.submit_task(helper, {}, parent_task_id="")
        await hang(task)

    parent = await team.admin.submit_task(
        await team.hire(delegate), {}, deadline_seconds=60, token_budget=100
    )
    await until(lambda: len(started) == 2)
    child = started["child"]
    assert (child.parent_task_id, child.deadline, child.token_budget) == (
        parent.task_id,
        parent.deadline,
        100,
    )
    await team.admin.cancel_task(parent.task_id)
    await team.task_becomes(child.task_id, "canceled")
    assert (await team.admin.get_task(started["own"].task_id)).state == "submitted"


async def test_a_blocking_handlers_tasks_are_its_children_too(team):
    helper, boss = await team.agent(), await team.agent()
    await team.serve(boss, lambda task: task.client.submit_task(helper, {}).parent_task_id)
    parent = await team.admin.submit_task(boss, {})
    assert (await team.ended(parent)).output == parent.task_id


async def test_only_the_agent_at_work_can_start_a_child(team):
    agent, caller = await team.agent(), await team.client_of(await team.agent())
    parent = await caller.submit_task(agent, {})
    with pytest.raises(errors.PermissionDenied):
        await caller.submit_task(agent, {}, parent_task_id=parent.task_id)
    with pytest.raises(errors.InvalidTransition):
        await (await team.client_of(agent)).submit_task(agent, {}, parent_task_id=parent.task_id)


async def test_what_a_handler_leaves_running_starts_tasks_of_its_own(team):
    helper, go, left = await team.agent(), asyncio.Event(), []

    async def later(client):
        await go.wait()
        return await client.submit_task(helper, {})

    async def leave(task):
        left.append(asyncio.create_task(later(task.client)))

    await team.ended(await team.admin.submit_task(await team.hire(leave), {}))
    go.set()
    assert (await left[0]).parent_task_id == ""
