import httpx
import pytest

from tests.artifacts.support import Depot, noise, sha256
from tests.audit.support import refund
from tests.conftest import running_broker
from tests.flows.support import Team, crash, edge, node
from tests.outbound.support import one_store
from tests.tasks.support import collect, until
from tests.tools.support import Desk
from tests.trust.wire import sql, stored_bytes
from tests.webhooks.support import Receiver, settings
from waypost import errors
from waypost.audit import verify_bundle

KEEP_SECONDS = 0.05


@pytest.fixture(scope="module")
def forgetful(new_database):
    config = settings(timeout_seconds=60) | {"audit": {"erase_after_seconds": KEEP_SECONDS}}
    with running_broker(config=config, database_url=new_database()) as started:
        yield started


@pytest.fixture
async def team(forgetful):
    async with Team(forgetful) as entered:
        yield entered


async def erased(team, *task_ids):
    listed = ", ".join(f"'{task_id}'" for task_id in task_ids)
    await until(
        lambda: not sql(team.broker, f"SELECT 1 FROM tasks WHERE erased < 2 AND task_id IN ({listed})")
    )


async def after_a_sweep(team):
    """One that would have taken every task that has ended so far."""
    marker = await team.admin.submit_task(await team.agent(), {})
    await team.admin.cancel_task(marker.task_id)
    await erased(team, marker.task_id)


async def test_a_case_is_erased_says_so_and_still_verifies(team):
    admin, case = team.admin, await refund(team.broker)
    await erased(team, case.run, case.check, case.lookup, case.pay)
    # A receipt repeats a reply until its idempotency key expires.
    sql(team.broker, "DELETE FROM receipts")
    await until(lambda: case.order.encode() not in stored_bytes(team.broker))

    task = await admin.get_task(case.lookup)
    assert (task.erased, task.state, task.input, task.output, task.artifacts) == (
        True,
        "completed",
        None,
        None,
        (),
    )
    events = await collect(admin.watch_task(case.lookup))
    assert ({event.erased for event in events}, events[-1].state) == ({True}, "completed")
    headers = {"Authorization": f"Bearer {team.broker.admin_token}", "A2A-Version": "1.0"}
    url = f"{team.broker.url}/a2a/{case.orders}/tasks/{case.lookup}"
    assert "Retention has erased" in httpx.get(url, headers=headers, trust_env=False).text
    run = await admin.get_run(case.run)
    assert (run.erased, run.state, run.result, run.node_trace) == (True, "completed", None, ())
    replay = await admin.replay_flow(case.flow, version=1)
    assert (replay.erased, replay.replayed) == (1, 0)
    approval = await admin.get_approval(case.approval)
    assert (approval.erased, approval.input, approval.decided_by) == (True, None, case.supervisor)

    [record] = await collect(admin.search_audit(task_id=case.pay))
    assert (record.erased, record.input_hash, record.problems) == (True, approval.input_hash, ())
    assert (await admin.verify_log()).problems == ()
    proven = verify_bundle(await admin.export_case(case.run, payloads=True), await admin.get_broker_keys())
    assert not any(record.payload for record in proven.records)
    assert sum(record.kind == "erased" for record in proven.records) == 5


async def test_what_an_open_run_has_below_it_is_kept(team):
    run = await team.run(
        [node("a", await team.hire()), node("b", await team.hire(), approval={})], [edge("a", "b")], {"n": 1}
    )
    await after_a_sweep(team)
    first = await team.admin.get_task(run.node_trace[0].task_id)
    assert (first.state, first.erased, first.output) == ("completed", False, {"n": 1})
    await team.admin.cancel_run(run.run_id)
    await erased(team, first.task_id)


async def test_a_task_is_kept_until_its_webhook_has_posted(team):
    async with Receiver() as receiver:
        receiver.replies = [None]
        task = await team.admin.submit_task(await team.hire(), {"n": 1}, webhook=receiver.url)
        await team.ended(task)
        await after_a_sweep(team)
        assert (await team.admin.get_task(task.task_id)).output == {"n": 1}
        [webhook] = await collect(team.admin.list_webhooks(task.task_id))
        await team.admin.delete_webhook(task.task_id, webhook.webhook_id)
        await erased(team, task.task_id)


async def test_calls_that_need_erased_content_say_so(team):
    failed = await team.run([node("a", await team.hire(crash))])
    context, agent = await team.context({"n": 1}), await team.hire()
    done = await team.admin.execute(agent, context, idempotency_key="once")
    await erased(team, failed.run_id, done.task_id)
    error = (await team.admin.get_run(failed.run_id)).error
    assert (error.reason, error.message) == ("NODE_FAILED", "Retention has erased the cause.")
    for call in (
        team.admin.retry_node(failed.run_id, "a"),
        team.admin.execute(agent, context, idempotency_key="once"),
    ):
        with pytest.raises(errors.ContentErased):
            await call
    assert (await team.admin.get_context(context)).data == {"n": 1}


async def test_a_stored_part_is_erased_with_the_last_task_that_has_it(forgetful):
    async with Depot(forgetful) as depot:
        (_, client), agent, own, shared = (
            await depot.member(),
            await depot.agent(),
            noise(50_000),
            noise(50_000),
        )
        upload = await client.upload_artifact(b"kept")
        first = await client.submit_task(agent, message=[own, shared, upload])
        [part] = await collect(client.list_artifacts(sha256=sha256(shared)))
        second = await client.submit_task(agent, message=part)
        await client.cancel_task(first.task_id)
        await until(lambda: not depot.kept(own))
        assert await client.read_artifact(part.artifact_id) == shared
        await client.cancel_task(second.task_id)
        await until(lambda: not depot.kept(shared))
        assert await collect(client.list_artifacts()) == [upload]
        assert (await depot.admin.verify_log()).intact


async def test_an_erasure_that_a_crash_cut_short_is_finished(team):
    task = await team.admin.submit_task(await team.hire(), {"n": 1})
    await erased(team, task.task_id)
    sql(team.broker, f"UPDATE events SET payload = salt WHERE subject = 'task/{task.task_id}'")
    sql(team.broker, f"UPDATE tasks SET erased = 1 WHERE task_id = '{task.task_id}'")
    await erased(team, task.task_id)
    assert (await team.admin.verify_log()).problems == ()


@pytest.fixture
async def forgetful_desk(forgetful, upstream):
    async with Desk(forgetful, upstream) as entered:
        await entered.register(timeout_seconds=1)
        yield entered


async def test_a_call_in_doubt_is_kept_and_once_erased_is_still_not_sent_again(forgetful_desk):
    team, caller = forgetful_desk, await forgetful_desk.caller()
    await team.policy()
    team.stall()
    call = await caller.call_tool(team.refund, team.arguments | {"amount": 987654321})
    await team.effect("unknown")
    await team.admin.cancel_task(call.call_id)
    await after_a_sweep(team)
    assert not (await team.admin.get_task(call.call_id)).erased
    await team.admin.resolve_tool_call(call.call_id, "done", comment="seen in the bank statement")
    await erased(team, call.call_id)
    assert (await team.admin.get_tool_call(call.call_id)).erased
    sql(team.broker, "DELETE FROM receipts")
    assert not any(text in stored_bytes(team.broker) for text in (b"987654321", b"bank statement"))
    await team.outcome(
        await (await team.caller()).call_tool(team.refund, team.arguments | {"amount": 987654321})
    )
    assert team.payments == 1
    assert (await team.admin.verify_log()).problems == ()


@one_store
async def test_a_repeat_of_an_erased_call_says_so(forgetful_desk):
    team = forgetful_desk
    await team.register(timeout_seconds=60)
    await team.policy()
    await erased(team, (await (await team.caller()).call_tool(team.refund, team.arguments)).call_id)
    with pytest.raises(errors.ToolFailed, match="its result is erased"):
        await (await team.caller()).call_tool(team.refund, team.arguments)
    assert team.payments == 1
