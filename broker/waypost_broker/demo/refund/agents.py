"""The three agents. A handler runs again from the top after each pause, so all that it starts has a key."""

import re
from typing import Any

import waypost


async def assist(task: waypost.Task) -> dict[str, Any]:
    if not (named := re.search(r"\d{8}", task.text)):
        raise waypost.Reject("Please give the number of your order.")
    order = await task.call_tool("orders__get_order_detail", {"order_id": named[0]})
    check = await task.client.submit_task(
        "aftersale_quality",
        {"days_old": order["days_old"], "complaint": task.text},
        scopes=[],
        idempotency_key=f"{task.task_id}/quality",
    )
    if (remedy := (await task.wait_for(check.task_id)).output["remedy"]) != "refund":
        return {"remedy": remedy}
    if not task.answer:
        raise waypost.InputRequired(
            f"We would refund {order['amount']} and collect the goods. Is that right?"
        )
    if not task.answer.text.lower().startswith("yes"):
        return {"remedy": "none"}
    fulfilment = await task.client.submit_task(
        "aftersale_fulfilment",
        {"order_id": order["order_id"], "amount": order["amount"]},
        scopes=["refunds:write"],
        idempotency_key=f"{task.task_id}/fulfilment",
    )
    ended = await task.wait_for(fulfilment.task_id)
    if ended.error:
        raise waypost.Reject(ended.error.message)
    return {"remedy": "refund", **ended.output}


async def inspect(task: waypost.Task) -> dict[str, Any]:
    return {"remedy": "refund" if task.input["days_old"] <= 7 else "repair"}


async def fulfil(task: waypost.Task) -> dict[str, Any]:
    try:
        refund = await task.client.call_tool("erp__create_refund", task.input)
    except waypost.WaypostError as refusal:
        if refusal.retryable:
            raise
        raise waypost.Reject(refusal.message) from None
    if refund.state == "input-required" and not refund.error:
        await task.call_tool("approval__request_review", {"approval_id": refund.approval_id})
    paid = await task.call_tool("erp__create_refund", task.input)
    pickup = await task.call_tool("logistics__book_pickup", {"order_id": task.input["order_id"]})
    return {**paid, **pickup}
