"""Agents and flows as MCP tools."""

import asyncio

import jsonschema_rs
import pytest
from mcp import MCPError

from tests.flows.support import node
from tests.mcp.support import eliciting, failure
from tests.tasks.support import unique, until
from waypost import InputRequired


async def asker(task):
    if not task.answer:
        raise InputRequired("Which size?")
    return {"size": task.answer.text}


async def test_only_offered_granted_and_callable_agents_are_tools(desk, revision):
    order, total = (
        await desk.schema(["sku"], sku={"type": "string"}),
        await desk.schema(sum={"type": "integer"}),
    )
    pricer = await desk.hire(
        {"sum": 5},
        offer_as_tool=True,
        description="Prices an order.",
        supported_schemas=[order],
        output_schema=total,
    )
    not_offered, not_granted = await desk.agent(), await desk.agent(offer_as_tool=True)
    closed = await desk.agent(offer_as_tool=True, allowed_callers=["user:nobody"])
    token = await desk.granted(*(f"tool:agent__{name}" for name in (pricer, not_offered, closed)))
    async with desk.mcp(token, revision) as client:
        waiter, tool = (await client.list_tools()).tools
        assert (waiter.name, tool.name, tool.description) == (
            "agent_task",
            f"agent__{pricer}",
            "Prices an order.",
        )
        assert tool.input_schema["required"] == ["sku"] and "sum" in tool.output_schema["properties"]
        assert (await client.call_tool(tool.name, {"sku": "A"})).structured_content == {"sum": 5}
        assert failure(await client.call_tool(tool.name, {}))["reason"] == "SCHEMA_VIOLATION"
        for name in (not_offered, not_granted, closed, ""):
            with pytest.raises(MCPError, match="Unknown tool"):
                await client.call_tool(f"agent__{name}", {})
    assert desk.inputs(pricer) == [{"sku": "A"}]


async def test_an_input_that_is_no_object_is_one_argument_and_a_business_key_runs_once(desk):
    numbers = {"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}
    schema = (await desk.admin.register_schema(numbers, type=unique("numbers"))).schema_id
    adder = await desk.hire("three", offer_as_tool=True, supported_schemas=[schema])
    talker = await desk.hire("hello", offer_as_tool=True, input_modes=["text/plain"])
    async with desk.mcp(await desk.granted(f"tool:agent__{adder}", f"tool:agent__{talker}")) as client:
        schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        shown = jsonschema_rs.validator_for(schemas[f"agent__{adder}"])
        assert shown.is_valid({"input": [1, 2]}) and not shown.is_valid({"input": ["1"]})
        for _ in range(2):
            result = await client.call_tool(
                f"agent__{adder}", {"input": [1, 2]}, meta={"waypost/businessKey": "k"}
            )
            assert result.content[0].text == "three"
        await client.call_tool(f"agent__{talker}", {"message": "Hi"})
    assert desk.inputs(adder) == [[1, 2]] and desk.seen[talker][0].messages[0].text == "Hi"


async def test_a_flows_question_is_an_elicitation_and_declining_cancels_the_run(desk, revision):
    flow, asked = await desk.flow([node("ask", await desk.hire(asker))], offer_as_tool=True), []
    token = await desk.granted(f"tool:agent__{flow}")
    async with desk.mcp(token, revision, elicitation_callback=eliciting({"answer": "XL"}, asked)) as client:
        assert (await client.call_tool(f"agent__{flow}", {})).structured_content == {"size": "XL"}
    assert asked == ["Which size?"]
    async with desk.mcp(token, revision, elicitation_callback=eliciting(None)) as client:
        declined = failure(await client.call_tool(f"agent__{flow}", {}))
    assert (await desk.admin.get_task(declined["details"]["task_id"])).state == "canceled"


async def test_agent_task_continues_after_an_approval_a_question_and_a_long_wait(desk):
    released = asyncio.Event()

    async def slow_asker(task):
        if task.answer:
            await released.wait()
        return await asker(task)

    agent = await desk.hire(slow_asker, offer_as_tool=True, require_approval=True)
    async with desk.mcp(await desk.granted(f"tool:agent__{agent}")) as client:
        held = failure(await client.call_tool(f"agent__{agent}", {}))
        task = {"task_id": held["details"]["task_id"]}
        assert (
            failure(await client.call_tool("agent_task", task | {"answer": "yes"}))["reason"]
            == "APPROVAL_PENDING"
        )
        await desk.admin.approve(held["details"]["approval_id"])
        assert failure(await client.call_tool("agent_task", task))["details"]["question"] == "Which size?"
        assert (
            failure(await client.call_tool("agent_task", task | {"answer": "S"}))["reason"] == "STILL_WORKING"
        )
        released.set()
        assert (await client.call_tool("agent_task", task)).structured_content == {"size": "S"}
    async with desk.mcp(await desk.granted(f"tool:agent__{agent}")) as stranger:
        assert failure(await stranger.call_tool("agent_task", task))["reason"] == "NOT_FOUND"


async def test_an_agents_progress_is_relayed_and_a_withdrawn_call_cancels_its_task(desk, revision):
    async def reporter(task):
        await task.progress("Half way")
        await asyncio.Event().wait()

    agent, heard = await desk.hire(reporter, offer_as_tool=True), []

    async def on_progress(_progress, _total, message):
        heard.append(message)

    async with desk.mcp(await desk.granted(f"tool:agent__{agent}"), revision) as client:
        call = asyncio.create_task(client.call_tool(f"agent__{agent}", {}, progress_callback=on_progress))
        await until(lambda: heard == ["Half way"])
        call.cancel()
        assert (await desk.ended(desk.seen[agent][0])).state == "canceled"
