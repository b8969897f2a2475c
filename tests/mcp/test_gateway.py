"""The official client through a real broker to real servers, on each pair of revisions."""

import asyncio

import pytest
from mcp import MCPError, types
from mcp.server.mcpserver import MCPServer

from tests.mcp.support import BOTH, CURRENT, OLDER, Desk, Upstream, eliciting, failure
from tests.tasks.support import until

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*deprecated as of 2026"),
    # These are about the protocol. The other tests of the edge, and those of tools, run on both stores.
    pytest.mark.parametrize("store_kind", ["sqlite"], indirect=True, scope="session"),
]


@pytest.fixture(params=[CURRENT, OLDER], ids="{}-server".format)
def shop(request, shops):
    return shops[request.param]


async def refusal(request):
    with pytest.raises(MCPError) as raised:
        await request
    return raised.value.error


async def test_tools_resources_and_prompts_work_through_the_gateway(desk, shop, revision):
    name = await desk.server(shop)
    token = await desk.all_of(name)
    async with desk.mcp(token, revision) as client:
        assert client.protocol_version == {CURRENT: "2026-07-28", OLDER: "2025-11-25"}[revision]
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools[f"{name}__add"].input_schema["required"] == ["a", "b"]
        assert tools[f"{name}__ship"].input_schema["properties"]["note"]["default"] is None
        added = await client.call_tool(f"{name}__add", {"a": 2**60, "b": 1})
        assert added.structured_content == {"result": 2**60 + 1}
        assert (await client.call_tool(f"{name}__ship", {"region": "欧洲"})).content[0].text == "欧洲"
        complaint = await client.call_tool(f"{name}__complain", {"text": "Out of stock"})
        assert complaint.is_error and "Out of stock" in complaint.content[0].text

        assert [item.uri for item in (await client.list_resources()).resources] == ["shop://hours"]
        [template] = (await client.list_resource_templates()).resource_templates
        assert template.uri_template == "shop://orders/{order_id}"
        assert (await client.read_resource("shop://orders/7")).contents[0].text == "order 7"

        assert f"{name}__greet" in [prompt.name for prompt in (await client.list_prompts()).prompts]
        assert (await client.get_prompt(f"{name}__greet", {"name": "Ada"})).messages[
            0
        ].content.text == "Greet Ada."
        completed = await client.complete(
            types.PromptReference(name=f"{name}__greet"), {"name": "name", "value": "A"}
        )
        assert completed.completion.values == ["Ada"]
    assert token not in str(shop.requests)


async def test_questions_progress_and_logs_reach_the_client(desk, shop, revision):
    name, asked, heard = await desk.server(shop), [], []

    async def on_log(params):
        heard.append(params.data)

    async def on_progress(progress, total, _message):
        heard.append((progress, total))

    options = {"elicitation_callback": eliciting({"colour": "red"}, asked), "logging_callback": on_log}
    async with desk.mcp(
        await desk.all_of(name), revision, f"/mcp/{name}", log_level="info", **options
    ) as client:
        assert (await client.call_tool("paint", {"thing": "door"})).content[0].text == "red door"
        assert (await client.get_prompt("decorate")).messages[0].content.text == "red"
        if revision == OLDER:
            await client.set_logging_level("info")
        await client.call_tool("count", {"label": "step"}, progress_callback=on_progress)
        await until(lambda: len(heard) == 6)
    assert asked == ["Which colour for the door?", "Which colour for the room?"] and shop.effects == ["door"]
    assert [item for item in heard if isinstance(item, str)] == ["step 1", "step 2", "step 3"]
    assert [item for item in heard if isinstance(item, tuple)] == [(1, 3), (2, 3), (3, 3)]


async def test_a_server_that_speaks_both_revisions_asks_each_client_in_its_own(desk):
    with Upstream(revision=BOTH) as server:
        name = await desk.server(server)
        token = await desk.all_of(name)
        for revision in (OLDER, CURRENT):
            async with desk.mcp(token, revision, elicitation_callback=eliciting({"colour": "red"})) as client:
                assert (await client.call_tool(f"{name}__paint", {"thing": "door"})).content[
                    0
                ].text == "red door"
    versions = [headers["mcp-protocol-version"] for headers in server.received("tools/call")]
    assert versions == ["2025-11-25", "2026-07-28", "2026-07-28"]


async def test_what_is_not_granted_is_not_listed_and_looks_unknown(desk, shops, revision):
    name = await desk.server(shops[CURRENT])
    async with desk.mcp(await desk.granted(f"tool:{name}__add"), revision) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == [f"{name}__add"]
        assert not (await client.list_resources()).resources and not (await client.list_prompts()).prompts
        for ask, hidden, missing in [
            (lambda tool: client.call_tool(tool, {"order_id": "A1"}), f"{name}__pay", f"{name}__steal"),
            (client.get_prompt, f"{name}__decorate", "nowhere__decorate"),
            (client.read_resource, "shop://hours", "shop://safe"),
        ]:
            one, other = await refusal(ask(hidden)), await refusal(ask(missing))
            assert one.message.startswith("Unknown ") and one.code in (-32602, -32002)
            assert one.model_dump_json().replace(hidden, missing) == other.model_dump_json()
        wrong = failure(await client.call_tool(f"{name}__add", {"a": "one", "b": 2}))
    assert wrong["reason"] == "SCHEMA_VIOLATION" and wrong["details"]["violations"][0]["field"] == "a"
    assert not shops[CURRENT].received("tools/call")


async def test_one_server_going_down_affects_only_its_own_tools(desk, shops):
    with Upstream() as fragile:
        down, up = await desk.server(fragile), await desk.server(shops[OLDER])
    async with desk.mcp(await desk.all_of(down, up)) as client:
        assert {f"{down}__add", f"{up}__add"} <= {tool.name for tool in (await client.list_tools()).tools}
        errors = [failure(await client.call_tool(f"{down}__add", {"a": 1, "b": 2})) for _ in range(6)]
        assert (await client.call_tool(f"{up}__add", {"a": 1, "b": 2})).structured_content == {"result": 3}
    assert {error["reason"] for error in errors} == {"TOOL_UNAVAILABLE"}
    assert "cannot be reached" in errors[0]["message"] and errors[-1]["details"]["circuit_open"]
    assert desk.metric("waypost_tool_circuit_open", server=down) == 1


async def test_a_held_call_names_its_approval_and_its_repeat_gets_the_result(desk, shops, revision):
    name = await desk.server(shops[CURRENT])
    await desk.rest("PUT", f"/v1/tools/{name}__pay/policy", policy={"approval": {}})
    async with desk.mcp(await desk.all_of(name), revision) as client:
        held, again = [failure(await client.call_tool(f"{name}__pay", {"order_id": "A1"})) for _ in range(2)]
        approval_id = held["details"]["approval_id"]
        assert held["reason"] == "APPROVAL_PENDING" and approval_id in held["message"]
        assert again["details"]["approval_id"] == approval_id and not shops[CURRENT].effects
        await desk.admin.approve(approval_id)
        await until(lambda: shops[CURRENT].effects)
        paid = await client.call_tool(f"{name}__pay", {"order_id": "A1"})
    assert paid.structured_content == {"paid": "A1"} and shops[CURRENT].effects == ["A1"]


async def test_a_business_key_pays_once_also_when_the_outcome_is_unknown(desk, shop):
    name = await desk.server(shop, timeout_seconds=1)
    async with desk.mcp(await desk.all_of(name)) as client:

        def pay(order_id, **rest):
            return client.call_tool(
                f"{name}__pay", {"order_id": order_id, **rest}, meta={"waypost/businessKey": order_id}
            )

        first, repeat = await pay("A1"), await pay("A1")
        assert first.structured_content == repeat.structured_content == {"paid": "A1"}
        late = [failure(await pay("A2", then_wait=60)) for _ in range(2)]
    assert [error["reason"] for error in late] == ["OUTCOME_UNKNOWN"] * 2 and late[0]["details"][
        "approval_id"
    ]
    assert shop.effects == ["A1", "A2"]


async def test_a_withdrawn_call_is_cancelled_unless_it_is_in_the_ledger(desk, shops, revision):
    name, shop = await desk.server(shops[CURRENT]), shops[CURRENT]

    async def states():
        return {
            task.agent_type: task.state async for task in desk.admin.list_tasks() if name in task.agent_type
        }

    async with desk.mcp(await desk.all_of(name), revision, f"/mcp/{name}") as client:
        calls = [
            asyncio.create_task(
                client.call_tool(
                    "pay", {"order_id": "A1", "then_wait": 1.5}, meta={"waypost/businessKey": "A1"}
                )
            ),
            asyncio.create_task(client.call_tool("browse", {})),
        ]
        await until(lambda: len(shop.effects) == 2)
        for call in calls:
            call.cancel()

        async def have_ended():
            return await states() == {f"tool:{name}__pay": "completed", f"tool:{name}__browse": "canceled"}

        await until(have_ended)


async def test_a_question_is_answered_on_its_own_call_by_its_own_caller_across_a_restart(new_broker, shops):
    async with Desk(new_broker()) as desk:
        name = await desk.server(shops[CURRENT])
        token, other = await desk.all_of(name), await desk.all_of(name)
        options = {"elicitation_callback": eliciting({"colour": "blue"})}
        # A client on an older revision keeps a stream open, which must not hold up the broker's stop.
        async with desk.mcp(token, **options) as client, desk.mcp(token, OLDER, **options):
            asked = await client.session.call_tool(
                f"{name}__paint", {"thing": "gate"}, allow_input_required=True
            )
            await asyncio.to_thread(desk.broker.restart)

        async def answer(token, thing="gate", state=asked.request_state):
            answers = {"colour": {"action": "accept", "content": {"colour": "blue"}}}
            params = {"name": f"{name}__paint", "arguments": {"thing": thing}, "requestState": state}
            return (await desk.post(token, "tools/call", params | {"inputResponses": answers})).json()

        assert (await answer(token, thing="car"))["error"]["code"] == -32602
        assert (await answer(token, state="task_1.2.3"))["error"]["code"] == -32602
        assert (await answer(other))["result"]["_meta"]["waypost/error"]["reason"] == "NOT_FOUND"
        assert [(await answer(token))["result"]["content"][0]["text"] for _ in range(2)] == ["blue gate"] * 2
    assert shops[CURRENT].effects.count("gate") == 1


async def test_a_client_that_cannot_answer_is_told_so_and_its_call_ends(desk, shops, revision):
    name = await desk.server(shops[CURRENT])
    async with desk.mcp(await desk.all_of(name), revision) as client:
        error = await refusal(client.call_tool(f"{name}__paint", {"thing": "door"}))
    assert (error.code, error.data) == (-32021, {"requiredCapabilities": {"elicitation": {}}})
    [task] = [task async for task in desk.admin.list_tasks(agent_type=f"tool:{name}__paint")]
    assert task.state in ("canceled", "failed")


async def test_a_code_that_mcp_reserves_reaches_only_a_client_that_can_act_on_it(desk):
    visit = {
        "elicitations": [{"mode": "url", "url": "https://a.test", "elicitationId": "1", "message": "Go"}]
    }

    def build(_):
        server = MCPServer("locked", log_level="CRITICAL")

        @server.tool()
        async def enter() -> str:
            raise MCPError(-32042, "Sign in first.", visit)

        @server.prompt()
        async def knock(code: str) -> str:
            raise MCPError(int(code), "No.")

        return server

    with Upstream(build, OLDER) as upstream:
        name = await desk.server(upstream)
        token = await desk.all_of(name)
        async with desk.mcp(token) as current, desk.mcp(token, OLDER) as older:
            assert failure(await current.call_tool(f"{name}__enter"))["details"]["data"] == visit
            with pytest.raises(MCPError) as raised:
                await older.call_tool(f"{name}__enter")
            assert (raised.value.code, raised.value.data) == (-32042, visit)
            for given, shown in ((-32022, -32603), (-32002, -32603), (7, 7)):
                with pytest.raises(MCPError) as raised:
                    await current.get_prompt(f"{name}__knock", {"code": str(given)})
                assert raised.value.code == shown


async def test_an_empty_request_state_is_echoed_like_any_other(desk, shops):
    name = await desk.server(shops[CURRENT])
    await desk.post(await desk.all_of(name), "prompts/get", {"name": f"{name}__decorate", "requestState": ""})
    assert shops[CURRENT].requests[-1][1]["params"]["requestState"] == ""
