"""A customer's refund through three agents and four MCP servers, and the proof of it afterwards."""

import waypost
from waypost.audit import verify_bundle
from waypost.testing import Broker
from waypost_broker.demo.refund.company import AfterSales, after_sales
from waypost_broker.demo.story import expect, person, refused, say

TITLE = "An after-sales refund: governed tools, a supervisor's approval, and an auditor's proof"

_ORDER = "20241107"


async def ask_for_refund(desk: AfterSales, order_id: str) -> tuple[str, str]:
    """The customer's task once she has confirmed, and the question that she was asked."""
    words = f"The air conditioner of order {order_id} does not cool. I want to return it."
    task = await desk.customer.submit_task("aftersale_assistant", message=words)
    asking = await desk.customer.wait_task(task.task_id)
    expect(asking.state, "input-required", "the assistant's task")
    await desk.customer.resume_task(task.task_id, "Yes, please.")
    return task.task_id, asking.messages[-1].text


async def outcome(client: waypost.Client, task_id: str) -> waypost.TaskInfo:
    async for _ in client.watch_task(task_id):
        pass
    return await client.get_task(task_id)


async def play(broker: Broker) -> None:
    async with after_sales(broker) as desk:
        say("li", f"wants to return order {_ORDER}")
        task_id, question = await ask_for_refund(desk, _ORDER)
        say("assistant", question)
        say("li", "Yes, please.")
        approval_id = await desk.company.reviews.get()
        held = await desk.admin.get_approval(approval_id)
        say("broker", f"holds {held.agent_type} with {held.input}")
        expect(desk.company.refunds, [], "the refunds before the approval")
        say("li", "tries the ERP's tool herself")
        await refused(desk.customer.call_tool("erp__create_refund", held.input), "PERMISSION_DENIED")

        await desk.decide(approval_id, approve=True)
        say("wang", "approves it in the company's own system, which calls back")
        done = await outcome(desk.customer, task_id)
        say("assistant", f"{done.output}")
        say("li", "sends the same request again")
        again = await outcome(desk.customer, (await ask_for_refund(desk, _ORDER))[0])
        expect(again.output, done.output, "the second answer")
        expect((desk.company.refunds, desk.company.pickups), ([(_ORDER, 2999)], [_ORDER]), "what was done")
        say("erp", "has paid 2999 once")
        await _prove(broker, desk, task_id)


async def _prove(broker: Broker, desk: AfterSales, task_id: str) -> None:
    async with await person(broker, "ines", "auditor") as auditor:
        bundle = await auditor.export_case(task_id)
    case = verify_bundle(bundle, await desk.admin.get_broker_keys())
    say("ines", f"exports the case, and verifies its {len(case.records)} records offline")
    acts = [(record.actor, record.kind, record.receiver) for record in case.records]
    for act in (
        ("user:li", "submitted", "aftersale_assistant"),
        ("aftersale_assistant", "submitted", "aftersale_fulfilment"),
        ("aftersale_fulfilment", "submitted", "tool:erp__create_refund"),
        ("user:wang", "approved", ""),
    ):
        expect(act in acts, True, f"the proof of {act}")
        say("proof", " ".join(act).replace("submitted", "gave work to"))
