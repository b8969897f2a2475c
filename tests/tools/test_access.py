"""Who may see and use which tool, resource and prompt, and with which upstream credential."""

import pytest

import waypost
from tests.flows.support import hang
from tests.tasks.support import collect, unique, until
from tests.tools.support import ASK
from waypost import errors


async def test_a_caller_lists_and_calls_only_what_it_is_granted(desk):
    agent = await desk.agent()
    client, add = await desk.client_of(agent), desk.tool("add")
    assert await collect(client.list_tools()) == []
    for name in (add, desk.tool("absent")):
        with pytest.raises(errors.PermissionDenied):
            await client.call_tool(name, {"a": 1, "b": 2})
    assert await desk.admin.update_grants(agent, add=[f"tool:{add}"]) == (f"tool:{add}",)
    assert [tool.name for tool in await collect(client.list_tools())] == [add]
    assert (await client.call_tool(add, {"a": 2**70, "b": 1})).output == {"result": 2**70 + 1}
    with pytest.raises(errors.PermissionDenied):
        await client.call_tool(desk.refund, desk.arguments)
    await desk.admin.update_grants(agent, remove=[f"tool:{add}"])
    with pytest.raises(errors.PermissionDenied):
        await client.call_tool(add, {"a": 1, "b": 2})
    assert desk.payments == 0


async def test_a_tool_cannot_be_reached_or_worked_as_an_agent(desk):
    await desk.policy(approval=ASK)
    with pytest.raises(errors.NotFound):
        await desk.admin.submit_task(f"tool:{desk.refund}", desk.arguments)
    with pytest.raises(errors.InvalidRequest):
        await desk.admin.register_agent(f"tool:{desk.refund}")
    agent = await desk.agent(grants=[desk.grant])
    with pytest.raises(errors.InvalidRequest, match="would leave"):
        await desk.admin.update_grants(agent, remove=[f"tool:{desk.refund}"])


async def test_resources_and_prompts_have_grants_of_their_own(desk):
    by_tool = await desk.caller()
    assert await collect(by_tool.list_resources()) == await collect(by_tool.list_prompts()) == []
    for refused in (by_tool.read_resource("shop://hours"), by_tool.get_prompt(desk.tool("greet"))):
        with pytest.raises(errors.PermissionDenied):
            await refused
    reader = await desk.caller(f"resource:{desk.server}__shop://orders/eu*", f"prompt:{desk.tool('greet')}")
    assert [found.uri for found in await collect(reader.list_resources())] == ["shop://orders/{order_id}"]
    assert (await reader.read_resource("shop://orders/eu7"))["contents"][0]["text"] == "order eu7"
    prompt = await reader.get_prompt(desk.tool("greet"), {"name": "Ada"})
    assert prompt["messages"][0]["content"]["text"] == "Greet Ada."
    for uri in ("shop://orders/us7", "shop://hours"):
        with pytest.raises(errors.PermissionDenied):
            await reader.read_resource(uri)
    for uri in ("shop://orders/eu/../us7", "shop://orders/eu/%2e%2e/us7"):
        with pytest.raises(errors.InvalidRequest):
            await reader.read_resource(uri)


async def test_arguments_are_checked_before_anything_is_sent(desk):
    with pytest.raises(errors.SchemaViolation, match="amount"):
        await desk.admin.call_tool(desk.refund, desk.arguments | {"amount": "300"})
    with pytest.raises(errors.SecretDetected):
        await desk.admin.call_tool(desk.refund, desk.arguments | {"password": "hunter2"})
    assert desk.payments == 0


async def test_a_result_with_a_credential_is_withheld_unless_the_policy_allows_it(desk):
    with pytest.raises(errors.SecretDetected) as refusal:
        await desk.admin.call_tool(desk.tool("leak"))
    assert "hunter2" not in repr(await desk.admin.get_tool_call(refusal.value.details["call_id"]))
    await desk.admin.set_tool_policy(desk.tool("leak"), allow_secrets=True)
    assert (await desk.admin.call_tool(desk.tool("leak"))).output == {"password": "hunter2"}


async def test_a_tool_s_error_keeps_its_result_and_its_question_can_be_answered(desk):
    with pytest.raises(errors.ToolFailed, match="no stock") as refusal:
        await desk.admin.call_tool(desk.tool("complain"), {"text": "no stock"})
    assert (await desk.admin.get_tool_call(refusal.value.details["call_id"])).result["isError"]
    call = await desk.admin.call_tool(desk.tool("paint"), {"thing": "door"})
    assert (call.state, list(call.question)) == ("input-required", ["colour"])
    await desk.admin.resume_task(call.call_id, {"colour": {"action": "accept", "content": {"colour": "red"}}})
    assert (await desk.outcome(call)).output == "red door"


async def test_a_repeat_gets_no_result_that_another_upstream_credential_fetched(desk):
    await desk.admin.put_secret(strong := unique("secret"), "the-strong-account")
    await desk.register(credentials=[waypost.CredentialRule(strong, scopes=["refunds"])])
    await desk.policy()
    first, second = [await desk.caller(desk.grant, "scope:refunds") for _ in range(2)]
    await desk.outcome(await first.call_tool(desk.refund, desk.arguments))
    await desk.outcome(await second.call_tool(desk.refund, desk.arguments))
    with pytest.raises(errors.PermissionDenied, match="another upstream credential"):
        await (await desk.caller()).call_tool(desk.refund, desk.arguments)
    assert desk.payments == 1


async def test_scopes_come_with_the_work_and_choose_the_upstream_credential(desk):
    reading, writing = unique("secret"), unique("secret")
    await desk.admin.put_secret(reading, "the-reading-account")
    await desk.admin.put_secret(writing, "the-writing-account")
    rule = waypost.CredentialRule(writing, targets=[f"tool:{desk.refund}"], scopes=["refunds"])
    await desk.register(secret=reading, credentials=[rule])
    await desk.policy(scopes=["refunds"])

    async def work(task):
        await task.call_tool(desk.tool("add"), {"a": 1, "b": 1})
        assert desk.last_headers()["authorization"] == "Bearer the-reading-account"
        try:
            return await task.call_tool(desk.refund, desk.arguments)
        except errors.PermissionDenied:
            return [tool.name for tool in await collect(task.client.list_tools()) if tool.name == desk.refund]

    agent = await desk.hire(work, grants=[desk.grant])
    with pytest.raises(errors.PermissionDenied, match="refunds"):
        await (await desk.client_of(agent)).call_tool(desk.refund, desk.arguments)
    assert (await desk.ended(await desk.admin.submit_task(agent, {}, scopes=["orders"]))).output == []
    assert desk.payments == 0
    assert (await desk.ended(await desk.admin.submit_task(agent, {}, scopes=["refunds"]))).output[
        "paid"
    ] == 300
    sent = desk.last_headers()
    assert (sent["authorization"], sent["idempotency-key"]) == ("Bearer the-writing-account", desk.order)
    assert (sent["x-waypost-caller"], sent["x-waypost-user"]) == (agent, "user:admin")


async def test_a_frozen_tool_is_refused_even_for_a_call_that_is_then_approved(desk):
    await desk.policy(approval=ASK)
    client = await desk.caller()
    held = await client.call_tool(desk.refund, desk.arguments)
    with pytest.raises(errors.NotFound):
        await desk.admin.freeze(f"tool:{desk.server}__refnud")
    await desk.admin.freeze(desk.grant, "fraud")
    with pytest.raises(errors.Frozen):
        await client.call_tool(desk.tool("add"), {"a": 1, "b": 1})
    await (await desk.approver()).approve(held.approval_id)
    assert ((await desk.outcome(held)).error.reason, desk.payments) == ("FROZEN", 0)
    assert desk.grant in [freeze.target for freeze in await collect(desk.admin.list_freezes())]
    await desk.admin.thaw(desk.grant)
    assert (await client.call_tool(desk.tool("add"), {"a": 1, "b": 1})).output == {"result": 2}


async def test_a_frozen_agent_loses_its_work_and_its_voice_until_it_is_thawed(desk):
    async def work(task):
        return await hang(task) if task.attempt == 1 else "done"

    agent = await desk.hire(work)
    client, task = await desk.client_of(agent), await desk.admin.submit_task(agent, {})
    await until(lambda: desk.seen[agent])
    await desk.admin.freeze(agent)
    await desk.task_becomes(task.task_id, "submitted")
    await until(lambda: desk.seen[agent][0].canceled)
    with pytest.raises(errors.Frozen):
        await client.get_task(task.task_id)
    later = await desk.admin.submit_task(agent, {})
    assert (later.state, len(desk.seen[agent])) == ("submitted", 1)
    await desk.admin.thaw(agent)
    assert (await desk.ended(task)).output == "done"
