"""Ways around an approval that comes before the node that acts."""

import pytest

from tests.flows.support import definition, edge, entry, hang, node
from tests.outbound.support import one_store
from tests.tasks.support import until
from waypost import errors

pytestmark = one_store


async def approve(team, run, node_id):
    run = await team.run_when(run, lambda now: entry(now, node_id).state == "waiting")
    await (await team.approver()).approve(entry(run, node_id).approval_id)


async def held(team, run, node_id):
    def is_held(now):
        return any(found.node_id == node_id for found in now.node_trace) and (
            entry(now, node_id).state == "waiting"
        )

    return entry(await team.run_when(run, is_held), node_id)


@pytest.mark.parametrize("how", ["bad input", "cancel", "reject"])
async def test_a_required_approval_is_not_passed_by_its_own_failure_route(team, how):
    payer, helper = await team.hire(), await team.hire()
    reviewer = await team.hire(supported_schemas=[await team.schema(["why"], why={"type": "string"})])
    run = await team.run(
        [node("review", reviewer), node("alert", helper), node("pay", payer)],
        [
            edge("review", "pay"),
            edge("review", "alert", on_error=True, on_rejected=True),
            edge("alert", "pay"),
        ],
        {} if how == "bad input" else {"why": "late"},
        stop={"required_approvals": ["review"]},
    )
    if how == "cancel":
        await team.admin.cancel_node(run.run_id, "review")
    elif how == "reject":
        await (await team.approver()).reject(entry(run, "review").approval_id)
    assert (await team.finished(run)).stopped_by == "approval"
    assert (len(team.seen[helper]), team.seen[payer]) == (1, [])


async def test_a_rejection_may_reach_the_notice_that_a_payment_also_leads_to(team):
    payer, notifier = await team.hire(), await team.hire()
    run = await team.run(
        [node("gate", approval={}), node("pay", payer), node("tell", notifier)],
        [edge("gate", "pay"), edge("pay", "tell"), edge("gate", "tell", on_rejected=True)],
        stop={"required_approvals": ["gate"]},
    )
    await (await team.approver()).reject(entry(run, "gate").approval_id)
    assert (await team.finished(run)).state == "completed"
    assert (team.seen[payer], len(team.seen[notifier])) == ([], 1)


async def test_no_node_after_an_approval_node_reads_the_context_unapproved(team):
    agent, amount = await team.agent(), {"amount": "$.context.amount"}

    async def problems(**pay):
        nodes = [node("gate", approval={}, input_mapping=amount), node("log", agent)]
        nodes.append(node("pay", agent, input_mapping=amount, **pay))
        found = await team.admin.check_flow(definition(nodes, [edge("gate", "log"), edge("log", "pay")]))
        return [(problem.code, problem.location) for problem in found]

    assert await problems() == [("unapproved-input", "/nodes/2/input_mapping/amount")]
    assert await problems(approval={}) == []


async def test_what_an_operator_puts_in_or_starts_again_needs_a_new_approval(team):
    converter, payer = await team.hire(hang), await team.hire(hang)
    run = await team.run(
        [node("gate", approval={}), node("convert", converter), node("pay", payer)],
        [edge("gate", "convert"), edge("convert", "pay")],
        {"amount": 300},
    )
    await approve(team, run, "gate")
    await until(lambda: team.seen[converter])
    await team.admin.retry_node(run.run_id, "convert")
    assert (await held(team, run, "convert")).input == {"amount": 300}
    await approve(team, run, "convert")
    await until(lambda: len(team.seen[converter]) == 2)
    await team.admin.skip_node(run.run_id, "convert", output={"amount": 3000})
    assert (await held(team, run, "pay")).input == {"amount": 3000}
    assert team.seen[payer] == []


async def test_a_flow_with_an_approval_at_any_depth_cannot_be_skipped(team):
    guarded = await team.agent(require_approval=True)
    innermost = await team.flow([node("pay", guarded)])
    inner = await team.flow(
        [node("wait", await team.agent()), node("deep", innermost)], [edge("wait", "deep")]
    )
    run = await team.admin.start_run(await team.flow([node("sub", inner)]))
    with pytest.raises(errors.PermissionDenied):
        await team.admin.skip_node(run.run_id, "sub", output={"paid": True})


async def test_an_operator_who_steers_after_an_approval_was_asked_cannot_decide_it(team):
    flow = await team.flow([node("pay", await team.hire(), approval={}), node("other", await team.agent())])
    run = await team.admin.start_run(flow)
    _, operator = await team.person("admin")
    await operator.skip_node(run.run_id, "other")
    with pytest.raises(errors.PermissionDenied):
        await operator.approve(entry(run, "pay").approval_id)


async def test_a_queued_task_is_not_delivered_once_its_agent_needs_approval(team):
    payer = await team.agent()
    task = await team.admin.submit_task(payer, {"amount": 3000})
    run = await team.admin.start_run(await team.flow([node("pay", payer)]))
    await team.admin.register_agent(payer, require_approval=True)
    await team.serve(payer, hang)
    assert (await team.admin.wait_task(task.task_id)).error.reason == "APPROVAL_VOID"
    assert (await held(team, run, "pay")).approval_id


async def test_replay_lists_a_run_whose_approval_would_go(team):
    payer = await team.hire()
    draft = definition([node("pay", payer, approval={"when": "$.input.n > 2"})])
    await team.admin.publish_flow(draft)
    run = await team.admin.run_flow(draft["flow_id"], {"n": 3})
    await (await team.approver()).reject(entry(run, "pay").approval_id)
    await team.finished(run)
    assert (await team.admin.replay_flow(draft["flow_id"], draft=draft)).changed_runs == ()
    draft["nodes"][0]["approval"]["when"] = "$.input.n > 100"
    [changed] = (await team.admin.replay_flow(draft["flow_id"], draft=draft)).changed_runs
    assert (changed.changed_handling, changed.after.state) == (("pay",), "completed")
