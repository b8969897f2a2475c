"""The pages on A2A, MCP, remote agents, Kafka and the wire."""

import base64
import contextlib
import hashlib
import json
import secrets
import time

import grpc
import httpx
import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

import waypost
from tests.docs.reader import follows
from tests.docs.servers import Erp, endpoint, greet
from tests.kafka.support import MockKafka
from tests.tasks.endpoint import reply
from tests.tasks.support import collect, until
from tests.walk.servers import risk_checker, serving
from waypost.v1 import contexts_pb2


@follows("docs/a2a.md")
async def test_a2a(reader):
    admin = await reader.start(dev=True)
    await reader.agent("greeter", greet)
    assert "Hello, Ada!" in (await reader.python("create_client"))["printed"]

    _, token = await reader.sh("shop_frontend")
    await admin.register_schema({"type": "object"}, type="sales_v1")
    sale = await admin.create_context("sales_v1", {"user_name": "Ada"}, readers=["shop_frontend"])
    for version, name in enumerate(("Bo", "Cy"), 1):
        await admin.replace_context(sale.context_id, {"user_name": name}, version=version)
    reader.stand_in("sales_20261226_000001", sale.context_id)
    message = {"messageId": "m2", "role": "ROLE_USER", "parts": [{"text": "Greet them."}]}
    request = {"message": message, **reader.data("handoff")}
    headers = {"Authorization": f"Bearer {token.strip()}", "A2A-Version": "1.0"}
    async with httpx.AsyncClient(base_url=reader.broker.url, headers=headers) as http:
        sent = await http.post("/a2a/greeter/message:send", json=request)
    task = await admin.get_task(sent.json()["task"]["id"])
    assert (task.submitted_by, task.output) == ("shop_frontend", {"greeting": "Hello, Cy!"})


@follows("docs/mcp.md")
async def test_mcp(reader):
    erp = Erp(reader)
    admin = await reader.start(config={"mcp": {"hold_seconds": 0.05}})
    await admin.register_tool_server("erp", erp.url)
    await admin.set_tool_policy("erp__create_refund", approval=waypost.ApprovalPolicy())
    held = (await reader.python("streamable_http_client", token=reader.broker.admin_token))["result"]
    refusal = held.meta["waypost/error"]
    reader.stand_in("apr_…", refusal["details"]["approval_id"])
    reader.stand_in("task_…", refusal["details"]["call_id"])
    assert json.loads(held.content[0].text) == refusal == reader.data("APPROVAL_PENDING")

    await admin.save_user("dana", roles=["approver"])
    async with reader.broker.client(token=(await admin.create_token("user-token", "dana")).token) as dana:
        await dana.approve(refusal["details"]["approval_id"])
    await admin.wait_tool_call(refusal["details"]["call_id"])
    paid = (await reader.python("streamable_http_client", token=reader.broker.admin_token))["result"]
    assert (paid.structured_content, len(erp.refunds)) == ({"refund_id": "RF-A-17-300"}, 1)

    await reader.sh("--offer-as-tool")
    headers = {"Authorization": f"Bearer {(await admin.create_token('agent-token', 'assistant')).token}"}
    async with httpx.AsyncClient(headers=headers) as http:
        assert "agent__pricer" in (await http.get(f"{reader.broker.url}/v1/agent-tools")).text


@follows("docs/remote-agents.md")
async def test_remote_agents(reader):
    reader.stand_in("http://localhost:9999", reader.enter_context(serving(risk_checker)))
    scorer = await endpoint(reader, "http://localhost:9000")
    admin = await reader.start(dev=True)
    await reader.sh("--card-url")
    assert (await admin.run_task("risk-checker", message="A-17")).output == "low risk: A-17"

    scorer.replies = [reply(202, b"", "X-Task-State: working")]
    await reader.sh("--endpoint")
    task = await admin.submit_task("scorer", {"amount": 300})
    await until(lambda: scorer.requests)
    assert (scorer.requests[0].path, json.loads(scorer.requests[0].body)) == ("/score", {"amount": 300})
    token = (await admin.create_token("agent-token", "scorer")).token
    reader.variables |= {"TASK_ID": task.task_id, "AGENT_TOKEN": token}
    await reader.sh("/reports")
    assert (await admin.wait_task(task.task_id)).output == {"score": 7}


@follows("docs/kafka.md")
async def test_kafka(reader):
    settings = reader.config("bootstrap_servers", WAYPOST_KAFKA__CLIENT__SASL_PASSWORD="secret").kafka
    assert (settings.task_topic, settings.submissions["shop"].topic) == ("waypost.tasks", "shop.orders")

    kafka = reader.enter_context(contextlib.closing(MockKafka()))
    token_file = reader.folder / "shop.token"
    shop = {"topic": kafka.topic(), "dead_letter_topic": kafka.topic(), "token_file": str(token_file)}
    admin = await reader.start(config={"kafka": kafka.settings(submissions={"shop": shop})})
    await admin.register_agent("packer")
    token_file.write_text(reader.broker.admin_token)
    kafka.put(shop["topic"], reader.text("packer").encode())
    await until(lambda: collect(admin.list_tasks()))
    assert (await admin.get_task((await anext(admin.list_tasks())).task_id)).input == {"order": 1042}


@follows("docs/signing.md")
async def test_signing(reader):
    """Signs as the page says, with no code of Waypost's."""
    admin = await reader.start()
    *_, key_id = await reader.sh("openssl genpkey")
    key = serialization.load_pem_private_key((reader.folder / "agent.pem").read_bytes(), None)
    await reader.enter("waypost agents register signer --public-key agent.pub")
    await admin.register_schema({"type": "object"}, type="note_v1")
    context_id = (await admin.create_context("note_v1", {}, writers=["signer"])).context_id
    for version in (1, 2):
        await admin.replace_context(context_id, {"version": version + 1}, version=version)
    now = str(int(time.time()))
    for written, real in {"{key id}": key_id.strip(), "{Unix seconds}": now, "1790000000": now}.items():
        reader.stand_in(written, real)

    def sign(words):
        return key.sign(reader.text(words).rstrip("\n").encode(), ec.ECDSA(hashes.SHA256()))

    request = contexts_pb2.GetContextRequest(context_id=context_id).SerializeToString()
    reader.stand_in(
        "{SHA-256 of the serialised request, in lower-case hex}", hashlib.sha256(request).hexdigest()
    )
    reader.stand_in("{nonce}", nonce := secrets.token_hex(16))
    signed = {
        "key-id": key_id.strip(),
        "created": now,
        "nonce": nonce,
        "signature": text(sign("waypost-call-v1")),
    }
    async with grpc.aio.insecure_channel(reader.broker.address) as channel:
        call = channel.unary_unary(reader.text("waypost-call-v1").splitlines()[1])
        answer = await call(request, metadata=[(f"waypost-{name}", value) for name, value in signed.items()])
    assert contexts_pb2.Context.FromString(answer).version == 3

    def headers():
        return dict(line.split(": ", 1) for line in reader.text("Signature-Input: ").splitlines())

    body = b'{"signed": true}'
    reader.stand_in("note_20260921_000001", context_id)
    reader.stand_in("{nonce}", secrets.token_hex(16))
    reader.stand_in("{base64 of the body's SHA-256}", text(hashlib.sha256(body).digest()))
    parameters = headers()["Signature-Input"].removeprefix("waypost=")
    reader.stand_in("{Signature-Input, from its opening parenthesis}", parameters)
    r, s = utils.decode_dss_signature(sign("@signature-params"))
    reader.stand_in("{base64}", text(r.to_bytes(32) + s.to_bytes(32)))
    async with httpx.AsyncClient(base_url=reader.broker.url, headers={"X-Context-Version": "3"}) as http:
        (await http.patch(f"/v1/contexts/{context_id}", content=body, headers=headers())).raise_for_status()
    assert (await admin.get_context(context_id)).data == {"version": 3, "signed": True}

    scorer = await endpoint(reader, "http://scorer")
    await admin.register_agent("scorer", endpoint=scorer.url)
    await admin.run_task("scorer", {"amount": 300})
    given = {"registered_endpoint": scorer.url, "request": scorer.requests[0]}
    await reader.python("verify_http", body=scorer.requests[0].body, **given)
    with pytest.raises(waypost.errors.InvalidSignature):
        await reader.python("verify_http", body=b"{}", **given)


def text(raw):
    return base64.b64encode(raw).decode()
