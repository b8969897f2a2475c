"""Calls, open tasks and tokens."""

import asyncio
from datetime import UTC, datetime

import pytest

from tests.a2a.support import sending
from tests.conftest import running_broker
from tests.flows.support import node
from tests.tasks.support import Stage, until
from tests.tenants.support import Tenancy
from tests.trust.wire import sql
from waypost import Quotas
from waypost.errors import QuotaExceeded
from waypost_broker.tenants.spending import period_at


async def spend(task):
    await task.report_tokens(task.input["tokens"])
    return task.input


async def refusal(call):
    with pytest.raises(QuotaExceeded) as raised:
        await call
    return raised.value


async def test_calls_are_limited_but_work_can_end(tenancy):
    agent = await tenancy.hire()
    await tenancy.update(quotas=Quotas(calls_per_second=0.001))
    http = tenancy.http(agent, token=tenancy.admin_token)
    reply = await http.post("/message:send", json=sending({"a": 1}))
    assert reply.json()["task"]["status"]["state"] == "TASK_STATE_COMPLETED"

    assert (await http.post("/message:send", json=sending())).status_code == 429
    reply = await tenancy.http(token=tenancy.admin_token).get("/v1/agents")
    error = reply.json()["error"]
    assert (reply.status_code, error["reason"]) == (429, "QUOTA_EXCEEDED")
    assert error["details"]["limit"] == "calls_per_second" and int(reply.headers["retry-after"]) > 800
    assert (await tenancy.admin.get_usage()).quotas == Quotas(calls_per_second=0.001)
    await tenancy.operator.get_caller()
    await tenancy.update(quotas=Quotas(calls_per_second=0))
    await tenancy.admin.get_caller()


async def test_open_tasks_are_exact_on_one_node(tenancy):
    admin, agent = tenancy.admin, await tenancy.agent()
    flow = await tenancy.flow([node("a", agent), node("b", agent)])
    await admin.start_run(flow)
    await tenancy.update(quotas=Quotas(open_tasks=6))
    calls = (admin.submit_task(agent, n, idempotency_key=f"key{n}") for n in range(30))
    results = await asyncio.gather(*calls, return_exceptions=True)
    admitted = {n: result for n, result in enumerate(results) if not isinstance(result, QuotaExceeded)}
    assert len(admitted) == 5 and (await admin.get_usage()).open_tasks == 6
    assert (await refusal(admin.start_run(flow))).details["limit"] == "open_tasks"

    n, task = admitted.popitem()
    assert (await admin.submit_task(agent, n, idempotency_key=f"key{n}")).task_id == task.task_id
    await admin.cancel_task(task.task_id)
    await admin.submit_task(agent, {})
    await refusal(admin.submit_task(agent, {}))


async def test_reported_tokens_count_once_and_stop_new_tasks(tenancy):
    admin, agent = tenancy.admin, await tenancy.hire(spend)
    await tenancy.run([node("a", agent, input_mapping={"tokens": 60})])
    await tenancy.update(quotas=Quotas(tokens_per_day=100))
    assert (await tenancy.ended(await admin.submit_task(agent, {"tokens": 50}))).state == "completed"
    usage = await tenancy.operator.get_usage(tenancy.name)
    assert (usage.reported_tokens_today, usage.reported_tokens_this_month) == (110, 110)

    daily = await refusal(admin.submit_task(agent, {}))
    assert daily.details["limit"] == "tokens_per_day" and 0 < daily.retry_after_seconds <= 86401
    await tenancy.update(quotas=Quotas(tokens_per_day=0, tokens_per_month=110))
    assert (await refusal(admin.submit_task(agent, {}))).details["limit"] == "tokens_per_month"
    await tenancy.update(quotas=Quotas(tokens_per_month=111))
    await admin.submit_task(agent, {"tokens": 0})


async def test_tokens_add_up_across_nodes_days_and_a_crash(postgres):
    url = postgres.new_database()
    with running_broker(database_url=url) as first, running_broker(database_url=url) as second:
        async with Tenancy(first) as tenancy, Stage(second) as remote:
            agent, admin = await tenancy.hire(spend), remote.client(token=tenancy.admin_token)
            sql(first, f"INSERT INTO token_tallies VALUES ('{tenancy.name}', '2001-01-31', 'old', 1000)")
            await tenancy.update(quotas=Quotas(tokens_per_month=70))
            await tenancy.ended(await tenancy.admin.submit_task(agent, {"tokens": 70}))

            async def is_known():
                return (await admin.get_usage()).reported_tokens_this_month == 70

            await until(is_known)
            first.kill()
            await refusal(admin.submit_task(agent, {}))


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ((2028, 2, 28, 23, 59, 59), ("2028-02-28", "2028-02-01", 1, 86401)),
        ((2026, 12, 31, 0, 0, 0), ("2026-12-31", "2026-12-01", 86400, 86400)),
        ((2027, 2, 1, 12, 0, 0), ("2027-02-01", "2027-02-01", 43200, 27.5 * 86400)),
    ],
)
def test_days_and_months_end_in_utc(now, expected):
    assert period_at(int(datetime(*now, tzinfo=UTC).timestamp()) * 10**6) == expected
