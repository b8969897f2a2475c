import pytest
from playwright.async_api import expect

import waypost
from tests.mcp.support import Upstream
from tests.studio.editing import button
from tests.tools.support import BY_ORDER, erp

REFUND = "till__refund"
# More than a double holds.
AMOUNT = 2**53 + 1


@pytest.fixture
def till():
    with Upstream(erp) as server:
        yield server


async def test_a_refund_is_paid_as_it_was_shown_and_only_once_approved(page, page_for, admin, till):
    await admin.register_tool_server("till", till.url)
    policy = waypost.ApprovalPolicy(description="Pay this refund?")
    await admin.set_tool_policy(REFUND, approval=policy, business_key=BY_ORDER)
    paid = await admin.call_tool(REFUND, {"order_id": "A-1", "amount": AMOUNT})
    refused = await admin.call_tool(REFUND, {"order_id": "A-\u202e21", "amount": 5})

    await page.goto(f"#/approvals/{paid.approval_id}")
    await expect(page.get_by_text("another person must decide")).to_be_visible()
    await expect(button(page, "Approve")).to_have_count(0)

    page = await page_for("approver", name="wang")
    entries = page.get_by_role("navigation", name="Inbox").get_by_role("link", name=f"Call {REFUND}")
    entry = page.get_by_role("article")
    await entries.first.click()
    await expect(entry.locator("th, td")).to_have_text(["order_id", '"A-1"', "amount", str(AMOUNT)])
    await expect(entry.get_by_role("definition")).to_contain_text(["admin", paid.call_id, "in 23 hours"])
    assert till.effects == []
    await page.get_by_label("Reason").fill("Checked the receipt")
    await button(page, "Approve").click()
    await expect(entry.get_by_role("status")).to_contain_text("Approved")
    outcome = await admin.wait_tool_call(paid.call_id, timeout=20)
    assert outcome.output == {"order_id": "A-1", "paid": AMOUNT}
    decided = await admin.get_approval(paid.approval_id)
    assert (decided.decided_by, decided.comment) == ("user:wang", "Checked the receipt")

    await expect(entries).to_have_count(1)
    await entries.click()
    await expect(entry.get_by_role("cell").first).to_have_text('"A-\\u202e21"')
    await button(page, "Reject").click()
    await expect(page.get_by_role("alert")).to_contain_text("Say why")
    await page.keyboard.type("No such order")
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    assert "No such order" in (await admin.wait_tool_call(refused.call_id, timeout=20)).error.message
    assert till.effects == ["A-1"]

    # A call that gets no answer comes to the inbox too, and is settled there.
    await admin.set_tool_policy(REFUND, business_key=BY_ORDER, timeout_seconds=0.5)
    till.stalled.add("A-3")
    unknown = await admin.call_tool(REFUND, {"order_id": "A-3"})
    await page.goto(f"#/approvals/{unknown.approval_id}")
    await page.get_by_label("its result as JSON").fill('{"paid": 300}')
    await button(page, "It took effect").click()
    assert (await admin.wait_tool_call(unknown.call_id, timeout=20)).output == {"paid": 300}
    till.stalled.clear()
