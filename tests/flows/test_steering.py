"""What a run waits for, and an operator's retry, skip and cancel."""

import pytest

from tests.flows.support import crash, edge, entry, hang, node, states
from tests.tasks.support import collect, until
from waypost import errors


async def test_explain_names_each_kind_of_wait(team):
    busy, absent, full = await team.hire(hang), await team.agent(), await team.agent()
    await team.worker(full, credit=0)
    nodes = [
        node("busy", busy),
        node("absent", absent),
        node("full", full),
        node("flaky", await team.hire(crash), retry="retry(3, 60000)"),
        node("held", busy, approval={}),
    ]
    flow = await team.flow([*nodes, node("last")], [edge(first["node_id"], "last") for first in nodes])
    run = await team.run_when(
        await team.admin.start_run(flow), lambda run: states(run)["flaky"] == "retrying"
    )
    await until(lambda: team.seen[busy])
    explanation = await team.admin.explain_run(run.run_id)
    waits = {wait.node_id: wait for wait in explanation.waits}
    assert {name: wait.reason for name, wait in waits.items()} == {
        "busy": "agent",
        "absent": "no-worker",
        "full": "queue",
        "flaky": "retry",
        "held": "approval",
        "last": "nodes",
    }
    assert "attempt 2 of 3" in waits["flaky"].message
    assert "it broke" in waits["flaky"].message
    assert waits["held"].approval_id == entry(run, "held").approval_id


async def test_retry_gives_a_stuck_node_a_new_task_and_is_recorded(team):
    async def stuck_once(task):
        return await hang(task) if len(team.seen[agent]) == 1 else "done"

    agent = await team.hire(stuck_once)
    run = await team.admin.start_run(await team.flow([node("a", agent)]))
    await until(lambda: team.seen[agent])
    await team.admin.retry_node(run.run_id, "a", "it hung")
    run = await team.settled(run)
    assert [(e.round, e.state, e.operator) for e in run.node_trace] == [
        (1, "canceled", "user:admin"),
        (2, "completed", ""),
    ]
    [event, _] = [e for e in await collect(team.admin.watch_run(run.run_id)) if e.node and e.node.operator]
    assert (event.actor, event.node.note) == ("user:admin", "user:admin retried it. it hung")
    assert (await team.admin.get_task(run.node_trace[0].task_id)).state == "canceled"


async def test_skip_goes_on_with_a_valid_output_and_cancel_takes_the_error_edge(team):
    typed = await team.agent(output_schema=await team.schema(["n"], n={"type": "number"}))
    flow = await team.flow(
        [node("a", typed), node("next"), node("alert")],
        [edge("a", "next"), edge("a", "alert", on_error=True)],
    )
    run = await team.admin.start_run(flow)
    with pytest.raises(errors.SchemaViolation):
        await team.admin.skip_node(run.run_id, "a", output={"n": "x"})
    with pytest.raises(errors.InvalidTransition):
        await team.admin.skip_node(run.run_id, "next")
    with pytest.raises(errors.PermissionDenied):
        await (await team.client_of(typed)).skip_node(run.run_id, "a")
    run = await team.admin.skip_node(run.run_id, "a", output={"n": 1})
    assert (run.result, states(run)["a"]) == ({"n": 1}, "skipped")
    run = await team.admin.cancel_node((await team.admin.start_run(flow)).run_id, "a")
    assert states(run) == {"a": "failed", "next": "skipped", "alert": "completed"}


async def test_retry_on_a_failed_run_goes_on_in_one_new_run_and_repeats_no_finished_node(team):
    async def fails_once(task):
        return await crash(task) if len(team.seen[flaky]) == 1 else {"b": 2}

    async def cut_short_once(task):
        return (
            {"c": 3}
            if len(team.seen[flaky]) > 1 or task.parent_task_id != failed.run_id
            else await hang(task)
        )

    first, flaky, other = (
        await team.hire({"a": 1}),
        await team.hire(fails_once),
        await team.hire(cut_short_once),
    )
    flow = await team.flow(
        [node("a", first), node("b", flaky), node("c", other), node("j")],
        [edge("a", "b"), edge("a", "c"), edge("b", "j"), edge("c", "j")],
    )
    failed = await team.admin.start_run(flow)
    assert (await team.settled(failed)).state == "failed"
    assert "new run" in (await team.admin.explain_run(failed.run_id)).summary
    run = await team.settled(await team.admin.retry_node(failed.run_id, "b"))
    assert (run.result, len(team.seen[first]), run.context_id) == ({"b": 2, "c": 3}, 1, failed.context_id)
    failed = await team.admin.get_run(failed.run_id)
    assert (failed.state, failed.continued_by) == ("failed", run.run_id)
    with pytest.raises(errors.InvalidTransition, match=run.run_id):
        await team.admin.retry_node(failed.run_id, "b")
    assert (await team.admin.replay_flow(flow)).changed_runs == ()


async def test_a_rejected_approval_cannot_be_skipped_and_whoever_retries_cannot_approve(team):
    run = await team.run([node("pay", await team.hire(), approval={})])
    await (await team.approver()).reject(entry(run, "pay").approval_id)
    _, operator = await team.person("admin")
    with pytest.raises(errors.PermissionDenied):
        await operator.skip_node(run.run_id, "pay")
    again = await operator.retry_node(run.run_id, "pay")
    with pytest.raises(errors.PermissionDenied):
        await operator.approve(entry(again, "pay").approval_id)
