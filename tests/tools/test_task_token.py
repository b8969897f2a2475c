from tests.identity.support import held, refused


async def test_a_task_token_uses_its_agents_tools_within_its_scopes_and_is_never_passed_on(desk):
    await desk.policy(scopes=["orders:refund"])
    _, delivery = await held(desk, agent=await desk.agent(grants=[desk.grant]))
    wide = desk.client(token=delivery.task_token)
    narrow = desk.client(token=(await wide.create_task_token(delivery.task_id, scopes=["mail"])).token)
    assert await refused(narrow.call_tool(desk.refund, desk.arguments)) == "PERMISSION_DENIED"
    signed = desk.metric("waypost_tokens_signed_total")
    call = await wide.call_tool(desk.refund, desk.arguments)
    assert (call.output["paid"], desk.payments, desk.metric("waypost_tokens_signed_total")) == (
        300,
        1,
        signed,
    )
    assert desk.last_headers()["x-waypost-user"] == "user:admin"
    assert "eyJ" not in str(desk.last_headers())
    assert await refused(narrow.wait_tool_call(call.call_id)) == "NOT_FOUND"
