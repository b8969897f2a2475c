"""A broker's life in brief, which leaves something in every table and work of every kind half done."""

import asyncio
import contextlib
import json

import httpx

from tests.audit.support import refund
from tests.flows.support import crash, echo, edge, node
from tests.kafka.support import MockKafka
from tests.storage.support import contents
from tests.tasks.support import until
from tests.tools.support import ASK, Desk
from tests.trust.wire import sql
from tests.webhooks.support import settings
from waypost import InputRequired, Part, Quotas, Webhook, signing

CONFIG = settings(retry_delay_seconds=1, max_attempts=1000) | {
    "limits": {"context_calls_per_second": 100},
    "audit": {"erase_after_seconds": 86400, "delete_after_seconds": 86400},
}
DATA = {"big": 2**70, "ratio": 2.0, "text": '退款 "no"\n\0'}
CONTENT = bytes(range(256)) * 300
SECRET, PASSWORD = "päss\nword", "correct horse battery"
REPORTED_TOKENS = 12
_ORDER_SCHEMA = "type: order_v1\nfields:\n  - {name: big, type: integer, required: true}\n"


async def has_rows(broker, *tables):
    rows = await contents(broker.data_dir, broker.database_url)
    return all(rows[table] for table in tables)


async def restart(broker, **sections):
    broker.config = CONFIG | sections
    await asyncio.to_thread(broker.restart)


async def live(broker, upstream):
    """Returns the names and credentials that `carry_on` needs."""
    async with Desk(broker, upstream) as desk:
        erased = await _grow_old(desk)
        known = await _register(desk) | await _work(desk) | await _leave_open(desk)
        known["erased"] = erased
        await until(lambda: has_rows(broker, "presence"))
        await until(lambda: sql(broker, "SELECT sum(tokens) FROM token_tallies") == [(REPORTED_TOKENS,)])
        known["checkpoint"] = (await desk.admin.checkpoint_log()).decode()
        known["bundle"] = (await desk.admin.export_case(known["finished_run"], payloads=True)).decode()
    return known


async def _grow_old(desk):
    """The log is exported and loses its start, and a later task only its content."""
    admin, broker = desk.admin, desk.broker
    await desk.context({"older than": "the floor"})
    await admin.run_task(await desk.hire(), {})
    audit = {"checkpoint_seconds": 0.05, "erase_after_seconds": 0.1}
    with contextlib.closing(MockKafka()) as kafka:
        export = kafka.settings(audit_topic="audit")
        await restart(broker, audit=audit | {"delete_after_seconds": 0.1}, kafka=export)

        async def is_deleted():
            return await has_rows(broker, "log_remnants", "exports") and not await has_rows(broker, "tasks")

        await until(is_deleted)
        await restart(broker, audit=audit)
    task = await admin.run_task(await desk.hire(), {"to be": "erased"})

    async def is_erased():
        return (await admin.get_task(task.task_id)).erased

    await until(is_erased)
    await restart(broker)
    return task.task_id


async def _register(desk):
    admin, url = desk.admin, desk.upstream.url
    await admin.put_secret("orders_db", SECRET, description="The orders' database")
    await admin.save_user("dana", roles=["approver"], password=PASSWORD)
    await admin.create_tenant("acme", quotas=Quotas(open_tasks=7))
    key = desk.broker.enrol("reader", grants=["secret:orders_db"])
    key.save(desk.broker.data_dir.parent / "reader.key")
    oauth = await admin.create_oauth_client("reader")
    revoked = await admin.create_token("agent-token", "reader")
    await admin.revoke_credential(revoked.credential.credential_id)
    await admin.register_agent("plain", endpoint=url, endpoint_token="for-the-endpoint")
    interface = {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    skill = {"id": "quality_check", "name": "质检判定", "description": "Judges a return", "tags": ["returns"]}
    await admin.register_agent(card={"name": "Remote", "supportedInterfaces": [interface], "skills": [skill]})
    await admin.register_agent("frozen")
    await admin.freeze("frozen", "under review")
    await desk.register()
    await desk.policy()
    return {
        "oauth": {"client_id": oauth.client_id, "client_secret": oauth.client_secret},
        "revoked_token": revoked.token,
        "tenant_token": (await admin.create_tenant_token("acme", "user:boss")).token,
    }


async def _work(desk):
    admin, broker = desk.admin, desk.broker
    cursor = await admin.get_task_cursor()
    await admin.register_schema(_ORDER_SCHEMA)
    context = await admin.create_context("order_v1", {"big": 1}, domain="orders", readers=["reader"])
    await admin.replace_context(context.context_id, DATA, version=1, idempotency_key="second")
    await admin.delete_context(await desk.context({}))
    await admin.generate_context_id("orders")
    case = await refund(broker)
    paid = await admin.call_tool(desk.refund, desk.arguments)
    artifact = await admin.upload_artifact(CONTENT, filename="报告.bin")
    large = await admin.run_task(await desk.hire({}), message=[Part(raw=CONTENT[::-1]), Part(data=DATA)])
    failed = await desk.run([node("only", await desk.hire(crash), retry="retry(1, 0)")])
    await desk.finished(await admin.retry_node(failed.run_id, "only"))

    key = broker.enrol("signer")
    url, body = f"{broker.url}/v1/tasks", json.dumps({"agent_type": "reader", "input": {}})
    headers = signing.sign_http(key, "POST", url, {}, body.encode())
    httpx.post(url, content=body, headers=headers, trust_env=False).raise_for_status()
    return {
        "cursor": cursor,
        "context": context.context_id,
        "finished_run": case.run,
        "paid": {"name": desk.refund, "arguments": desk.arguments, "call_id": paid.call_id},
        "artifact": artifact.artifact_id,
        "large": large.task_id,
        "signed": {"content": body, "headers": headers | {"Host": httpx.URL(url).netloc.decode()}},
    }


async def _leave_open(desk):
    admin = desk.admin

    async def ask(task):
        await task.save_checkpoint(DATA)
        raise InputRequired("Which order?")

    for name, handler in (("asker", ask), ("payer", echo), ("checker", echo)):
        await desk.serve(name, handler)
    pay = node("pay", "payer", input_mapping={"amount": "$.check.output.amount * 0.07"}, approval={})
    flow = {"flow_id": "payout", "nodes": [node("check", "checker"), pay], "edges": [edge("check", "pay")]}
    await admin.publish_flow(flow)
    held = await admin.run_flow("payout", {"amount": 100})
    await admin.publish_flow(flow | {"nodes": flow["nodes"][:1], "edges": []}, canary_percent=10)
    hook = Webhook(desk.upstream.url, token="for-the-receiver")
    return {
        "held_run": held.run_id,
        "held_task": (await admin.run_task("payer", DATA, approval=ASK)).task_id,
        "asking": (await admin.run_task("asker", {})).task_id,
        "queued": (await admin.submit_task("reader", DATA, webhook=hook)).task_id,
    }
