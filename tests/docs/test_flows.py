"""The pages on flows, approvals and tools."""

import json
import re

import httpx

from tests.docs.reader import PASSWORD, follows
from tests.docs.servers import LOOPBACK_POSTS, Erp, endpoint, serve_handler
from tests.tasks.support import collect, until

NEEDS_A_PERSON = 3
HELD_REFUND = {"flow_id": "refund", "nodes": [{"node_id": "pay", "agent_type": "cashier", "approval": {}}]}


def steps(*names):
    return [{"node_id": name, "agent_type": name} for name in names]


def trace(run):
    return {node.node_id: node for node in run.node_trace}


async def pending(admin):
    await until(lambda: collect(admin.list_approvals()))
    return await anext(admin.list_approvals())


async def approver(reader):
    await reader.admin.save_user("dana", roles=["approver"])
    token = (await reader.admin.create_token("user-token", "dana")).token
    return token, await reader.enter_async_context(reader.broker.client(token=token))


@follows("docs/flows.md")
async def test_flows(reader):
    admin = await reader.start()
    await reader.agent("inspector", lambda _: {"faulty": True, "amount": 300})
    for name in ("cashier", "pager", "draft", "publish", "planner", "notifier"):
        await reader.agent(name)
    (reader.folder / "refund.yaml").write_text(reader.text("flow_id: refund"))
    await reader.sh("flows check", 2)
    await reader.sh("flows check", status=NEEDS_A_PERSON)
    assert (await pending(admin)).input == {"order": "A-17", "amount": 300}

    await reader.agent("review", lambda _: {"ok": False})
    await admin.publish_flow(
        {"flow_id": "essay", "nodes": steps("draft", "review", "publish"), **reader.data("max_rounds")}
    )
    assert (await admin.run_flow("essay", {})).state == "completed"
    assert len(await collect(admin.list_tasks(agent_type="draft"))) == 3

    output = {"summary": "warm", "raw_data": [1], "readings": [{"unit": "C", "value": 31}]}
    await reader.agent("sensor", lambda _: output)
    await admin.publish_flow(
        {"flow_id": "watch", "nodes": steps("sensor", "planner", "notifier"), "edges": reader.data("filter")}
    )
    nodes = trace(await admin.run_flow("watch", {}))
    assert nodes["planner"].input == {"summary": "warm", "readings": output["readings"]}
    assert nodes["notifier"].input == {"summary": "warm", "readings": [{"unit": "C"}]}


@follows("docs/expressions.md")
async def test_expressions(reader):
    admin = await reader.start()
    condition, percentage = reader.text("vibration").splitlines()
    mapping = reader.data("address.zip") | {"worn": condition, "rain": percentage}
    await reader.agent("sensor", lambda _: {"vibration": 8})
    await reader.agent("forecast", lambda _: {"city_name": "杭州", "rain_probability": 0.07})
    nodes = [*steps("sensor", "forecast"), {"node_id": "map", "input_mapping": mapping}]
    edges = [{"from": name, "to": "map"} for name in ("sensor", "forecast")]
    await admin.publish_flow({"flow_id": "report", "nodes": nodes, "edges": edges})
    run = await admin.run_flow("report", {"orders": [{"title": "更换轴承"}], "tag": "daily"})
    assert run.result == {
        "city": "杭州",
        "address": {"zip": "100000"},
        "tags": ["weather", "daily"],
        "note": "$.not an expression",
        "worn": True,
        "rain": "7%",
    }


@follows("docs/runs.md")
async def test_runs(reader):
    admin = await reader.start(config=LOOPBACK_POSTS)
    await reader.agent("cashier", lambda _: "paid")
    flow = {"flow_id": "refund", "nodes": [{"node_id": "pay", "agent_type": "cashier"}]}
    await admin.publish_flow(flow)
    printed = (await reader.python("run_flow"))["printed"]
    assert printed.splitlines() == ["completed paid", "pay completed {'order_id': 'A-17'} paid"]

    receiver = await endpoint(reader, "https://ops.example.com")
    await admin.publish_flow(flow | reader.data("required_approvals"))
    assert (await admin.run_flow("refund", {})).state == "input-required"
    await until(lambda: receiver.requests)
    assert json.loads(receiver.requests[0].body)["approval_id"] == (await pending(admin)).approval_id


@follows("docs/approvals.md")
async def test_approvals(reader):
    admin = await reader.start(config=reader.data("intents:"))
    await reader.agent("cashier")

    async def hold():
        task = await admin.submit_task("cashier", {"amount": 300}, intent="decision_approval")
        reader.stand_in("APPROVAL_ID", task.approval_id)
        return task

    task = await hold()
    reader.variables["WAYPOST_TOKEN"], _ = await approver(reader)
    listed, shown, _ = await reader.sh("approvals list")
    assert task.approval_id in listed and "300" in shown
    assert (await admin.wait_task(task.task_id)).output == {"amount": 300}

    task = await hold()
    await admin.register_agent("office", grants=["approver:wang"])
    headers = {"Authorization": f"Bearer {(await admin.create_token('agent-token', 'office')).token}"}
    reader.stand_in("...", (await pending(admin)).input_hash)
    verb, path, body = reader.text("/decision").split(maxsplit=2)
    async with httpx.AsyncClient(base_url=reader.broker.url, headers=headers) as http:
        decided = (await http.request(verb, path, content=body)).json()
    assert (decided["decided_by"], decided["delivered_by"]) == ("user:wang", "office")
    assert (await admin.wait_task(task.task_id)).state == "completed"


@follows("docs/cli.md")
async def test_the_command_line(reader):
    admin = await reader.start()
    await reader.agent("cashier")
    await admin.publish_flow(HELD_REFUND)
    await admin.save_user("dana", roles=["approver"], password=PASSWORD)
    [started] = await reader.sh("runs start", 1, status=NEEDS_A_PERSON)
    _, listed = await reader.sh("runs start", 2)
    reader.stand_in("APPROVAL_ID", re.search(r"apr_\w+", listed)[0])
    await reader.sh("runs start")
    assert (await admin.wait_run(re.search(r"run_id +(\w+)", started)[1])).result == {"order_id": "A-17"}


@follows("docs/tools.md")
async def test_tools(reader):
    erp = Erp(reader)
    admin = await reader.start()
    _, dana = await approver(reader)
    for name in ("erp-reader", "erp-refunds"):
        await admin.put_secret(name, f"key-of-{name}")
    await serve_handler(reader, "task.call_tool", reader.broker.agent("cashier"))
    await reader.sh("tool-servers register")
    (reader.folder / "rules.json").write_text(reader.text('"targets"'))
    await reader.enter("waypost tool-servers register erp --credentials @rules.json")

    task = await admin.submit_task("cashier", {}, scopes=["refunds:write"])
    await dana.approve((await pending(admin)).approval_id)
    *_, last = await collect(admin.watch_task(task.task_id))
    assert last.output == {"refund_id": "RF-A-17-300"}
    assert erp.refunds == [("A-17", "Bearer key-of-erp-refunds")]

    await admin.set_tool_policy("erp__create_refund")
    await reader.agent("inspect", lambda _: {"amount": 20})
    nodes = [*steps("inspect"), *reader.data("node_id: pay")]
    await admin.publish_flow(
        {"flow_id": "refund", "nodes": nodes, "edges": [{"from": "inspect", "to": "pay"}]}
    )
    await admin.update_grants("refund", add=["tool:erp__create_refund"])
    assert (await admin.run_flow("refund", {"order_id": "B-2"})).result == {"refund_id": "RF-B-2-20"}
    assert erp.refunds[-1] == ("B-2", "Bearer key-of-erp-reader")

    await settle_unknown_calls(reader)


async def settle_unknown_calls(reader):
    admin, orders = reader.admin, ("lost-1", "lost-2", "lost-3")
    await admin.set_tool_policy("erp__create_refund", business_key="$.arguments.order_id")
    call_ids = [(await admin.call_tool("erp__create_refund", {"order_id": one})).call_id for one in orders]
    reader.variables["WAYPOST_TOKEN"] = (await admin.create_token("user-token", "dana")).token
    [listed] = await reader.sh("tools effects", 1)
    for call_id in call_ids:
        assert call_id in listed
        reader.stand_in("CALL_ID", call_id)
        await reader.sh("tools effects", 1)
    found, retried, freed = [await admin.wait_tool_call(call_id) for call_id in call_ids]
    assert (found.output, retried.output) == ({"refund_id": "RF-1"}, {"refund_id": "RF-lost-2-300"})
    assert freed.state == "failed"
