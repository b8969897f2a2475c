"""Registration, its warnings, and policies."""

from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.server.mcpserver import MCPServer
from pydantic import WithJsonSchema

import waypost
from tests.mcp.support import Upstream, unique
from tests.outbound.support import one_store
from tests.tasks.support import collect
from tests.tools.support import ASK
from waypost import errors
from waypost_broker.tools.reading import fits


def untidy(_):
    server = MCPServer("untidy", log_level="CRITICAL")
    guarded = Annotated[str, WithJsonSchema({"type": "string", "pattern": "^(?!x)"})]

    def anything(order_id: guarded = "") -> str:
        return order_id

    def switch(action: Literal["get", "delete"]) -> str:
        return action

    server.add_tool(anything, "process_order", description="这是订单接口")
    server.add_tool(switch, "order", description="Reads or removes one order, as its argument says.")
    for number in range(20):
        clear = f"根据订单ID获取第{'一' * number}类订单的完整信息，用于售后校验。不要用于修改订单。"
        server.add_tool(lambda: "", f"get_order_{number}", description=clear)
    return server


@one_store
async def test_registration_warns_of_what_would_mislead_a_model(desk):
    assert (await desk.admin.get_tool_server(desk.server)).warnings == ()
    with Upstream(untidy) as upstream:
        server = await desk.admin.register_tool_server(unique("untidy"), upstream.url)
        assert (
            await desk.admin.call_tool(f"{server.name}__process_order", {"order_id": "7"})
        ).state == "completed"
    expected = ("lookaround", "22 tools", "order reads or writes", "vague description", "vague name")
    assert [words in warning for words, warning in zip(expected, server.warnings, strict=True)] == [True] * 5


@one_store
async def test_a_bad_registration_or_policy_says_what_is_wrong(desk):
    for name in ("a__b", "agent", "a_", "x" * 33):
        with pytest.raises(errors.InvalidRequest, match="name"):
            await desk.admin.register_tool_server(name, desk.upstream.url)
    with pytest.raises(errors.NotFound, match="secret"):
        await desk.register(secret="absent")
    with pytest.raises(errors.ToolUnavailable):
        await desk.admin.register_tool_server(unique("erp"), f"{desk.broker.url}/healthz")
    for terms, cause in (
        ({"business_key": "order_id"}, "column 1"),
        ({"business_key": "$.order_id"}, "must read"),
        ({"business_key": "$.arguments.order"}, "order_id"),
        ({"approval": waypost.ApprovalPolicy(when="$.arguments.amount")}, "boolean"),
    ):
        with pytest.raises(errors.InvalidRequest, match=cause):
            await desk.policy(**terms)


async def test_a_secret_does_not_follow_a_move_and_a_policy_outlasts_a_removal(desk):
    await desk.admin.put_secret(desk.server, "for-this-server-only")
    await desk.register(secret=desk.server)
    with pytest.raises(errors.InvalidRequest, match="moves"):
        await desk.admin.register_tool_server(desk.server, desk.broker.url)
    await desk.policy(approval=ASK)
    await desk.admin.delete_tool_server(desk.server)
    assert await collect(desk.admin.list_tools(server=desk.server)) == []
    with pytest.raises(errors.NotFound):
        await desk.admin.call_tool(desk.refund, desk.arguments)
    assert (await desk.register()).secret == ""
    assert (await desk.admin.call_tool(desk.refund, desk.arguments)).state == "input-required"


words = st.text("ab/:", max_size=4)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(words, st.lists(st.tuples(words, words), max_size=3))
def test_a_template_fits_what_it_expands_to_and_nothing_with_another_start(start, parts):
    template = start + "".join(f"{{name}}{literal}" for _, literal in parts)
    uri = start + "".join(value + literal for value, literal in parts)
    assert fits(uri, template)
    assert not fits(f"y{uri}", f"x{template}")
