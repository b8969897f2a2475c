"""Requests that are wrong, and ones that only look it."""

import codecs
import copy
import json
import random

import grpc
import pytest

from tests.a2a.support import DEFAULT_AGENT, reasons, rpc, sending
from tests.outbound.support import one_store
from tests.tasks.endpoint import Endpoint
from tests.tasks.support import collect
from waypost_broker.edges.a2a import dialects
from waypost_broker.edges.a2a.service import OPERATIONS, SERVICE

pytestmark = one_store

ODD_VALUES = [None, True, -1, 2**70, 1.5, 1e300, "", "x", "\0", "字" * 300, [], [None], {"a": {}}]


@pytest.mark.parametrize(
    ("body", "code", "named"),
    [
        (b"", -32700, "body"),
        (b'{"jsonrpc": "2.0",', -32700, "body"),
        (b"\xff", -32700, "body"),
        (b'{"id": 1, "id": 2}', -32700, "id"),
        ([rpc("GetTask")], -32600, "Batches"),
        ({"id": 1, "method": "GetTask"}, -32600, "jsonrpc"),
        (rpc("Sendmessage"), -32601, "Sendmessage"),
        (rpc("SendMessage"), -32602, "message"),
        (rpc("SendMessage", **sending(messageId="")), -32602, "messageId"),
        (rpc("SendMessage", **sending(role="user")), -32602, "ROLE_USER"),
        (rpc("SendMessage", **sending(parts=[])), -32602, "parts"),
        (rpc("SendMessage", **sending(parts=[{}])), -32602, "part"),
        (rpc("SendMessage", **sending(parts=[{"raw": "not base64!"}])), -32602, "raw"),
        (rpc("SendMessage", **sending(metadata=[1])), -32602, "metadata"),
        (rpc("SendMessage", **sending({"password": "hunter2"})), -32602, "password"),
        (rpc("GetTask"), -32602, "id"),
        (rpc("GetTask", id="gone"), -32001, "gone"),
        (rpc("GetTask", id="gone", historyLength=-1), -32602, "historyLength"),
        (rpc("ListTasks", pageSize=101), -32602, "pageSize"),
        (rpc("ListTasks", status="working"), -32602, "TASK_STATE_WORKING"),
        (rpc("ListTasks", pageToken="?"), -32602, "page_token"),
    ],
)
async def test_a_wrong_request_gets_its_code_and_cause(lobby, body, code, named):
    agent = await lobby.agent()
    content = body if isinstance(body, bytes) else json.dumps(body)
    refused = await lobby.http(agent).post("", content=content)
    assert (refused.status_code, refused.json()["error"]["code"]) == (200, code)
    assert named in refused.json()["error"]["message"]
    assert "hunter2" not in refused.text
    assert await collect(lobby.admin.list_tasks(agent_type=agent)) == []


async def test_input_past_a_limit_names_it(lobby):
    http, deep = lobby.http(await lobby.agent()), {}
    for _ in range(65):
        deep = {"in": deep}
    for body, limit in (
        (sending(deep), "document_depth"),
        (sending("a b " * 300_000), "document_bytes"),
        (sending(extensions=["x"] * 6000), "a2a_values"),
    ):
        refused = await http.post("/message:send", json=body)
        assert (refused.status_code, reasons(refused)) == (413, ["TOO_LARGE"])
        assert limit in refused.text


async def test_wrong_routes_verbs_and_types(lobby):
    http = lobby.http(await lobby.agent())
    assert (await http.get("/nowhere")).status_code == 404
    assert (await http.get("/message:send")).headers["allow"] == "POST"
    assert "agent-card.json" in (await http.get("")).json()["error"]["message"]
    as_xml = await http.post("/message:send", content=b"<a/>", headers={"Content-Type": "text/xml"})
    assert reasons(as_xml) == ["CONTENT_TYPE_NOT_SUPPORTED"]
    assert (await lobby.http("nobody").post("/message:send", json=sending())).status_code == 404


async def test_a_saved_file_with_unknown_fields_is_read(lobby):
    saved = json.dumps(sending({"名": 1}, fromTheFuture=[1]), indent="\t", ensure_ascii=False)
    sent = await lobby.http(await lobby.echoing()).post(
        "/message:send/",
        content=codecs.BOM_UTF8 + f"\n{saved}\n\n".replace("\n", "\r\n").encode(),
        headers={"Content-Type": "Application/A2A+JSON; charset=utf-8"},
    )
    assert sent.json()["task"]["artifacts"][0]["parts"][0]["data"] == {"名": 1}


def spoiled(request):
    """The request with each of its values in turn replaced by each odd one."""

    def places(node):
        for name in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, name
            if isinstance(node[name], dict | list):
                yield from places(node[name])

    request = copy.deepcopy(request)
    for holder, name in places(request):
        kept = holder[name]
        for holder[name] in ODD_VALUES:
            yield json.dumps(request)
        holder[name] = kept


async def test_no_odd_value_is_an_internal_error(lobby):
    agent = await lobby.agent(allow_repeated_message_ids=True)
    task_id = (await lobby.admin.submit_task(agent, message="hello")).task_id
    hook = {"id": "h", "url": (await lobby.enter_async_context(Endpoint())).url, "token": "t"}
    common = {"messageId": "m", "contextId": "c", "metadata": {"a": 1}, "referenceTaskIds": ["r"]}
    parts = [{"text": "t", "metadata": {}}, {"data": {"a": 1}}, {"raw": "eA==", "mediaType": "a/b"}]
    current = {
        "message": {**common, "role": "ROLE_USER", "parts": parts},
        "configuration": {"returnImmediately": True, "historyLength": 1, "acceptedOutputModes": ["a/b"]},
    }
    parts = [{"kind": "data", "data": {"a": 1}}, {"kind": "file", "file": {"bytes": "eA==", "name": "n"}}]
    legacy = {
        "message": {**common, "role": "user", "parts": parts},
        "configuration": {"blocking": False, "historyLength": 1, "pushNotificationConfig": hook},
    }
    parts = [{"data": {"data": {"a": 1}}}, {"file": {"fileWithBytes": "ZUE9PQ=="}}]
    legacy_rest = {"message": {**common, "role": "ROLE_USER", "content": parts}, "configuration": {}}
    listing = {"pageSize": 1, "pageToken": "", "statusTimestampAfter": "2020-01-01T00:00:00Z", "status": 1}
    await lobby.echoing(agent)
    outcomes = set()
    for version, path, request in (
        ("1.0", "", rpc("SendMessage", **current)),
        ("1.0", "", rpc("ListTasks", contextId="c", **listing)),
        ("1.0", "", rpc("GetTask", id=task_id, historyLength=1)),
        ("1.0", "", rpc("CreateTaskPushNotificationConfig", taskId=task_id, **hook)),
        ("1.0", "", rpc("ListTaskPushNotificationConfigs", taskId=task_id, pageSize=1, pageToken="")),
        ("1.0", "", rpc("DeleteTaskPushNotificationConfig", taskId=task_id, id="h")),
        ("0.3", "", rpc("message/send", **legacy)),
        ("0.3", "", rpc("tasks/get", id=task_id, historyLength=1)),
        ("0.3", "", rpc("tasks/pushNotificationConfig/set", taskId=task_id, pushNotificationConfig=hook)),
        ("0.3", "/v1/message:send", legacy_rest),
    ):
        http = lobby.http(agent, version=version)
        assert "error" not in (await http.post(path, json=request)).json(), request
        for body in spoiled(request):
            answer = await http.post(path, content=body)
            outcomes.add(outcome := reasons(answer)[0] if "error" in answer.json() else "OK")
            assert outcome != "INTERNAL_ERROR", body
    assert {"OK", "INVALID_PARAMS", "INVALID_REQUEST", "TASK_NOT_FOUND"} <= outcomes


async def test_no_bytes_on_grpc_are_an_internal_error(lobby):
    await lobby.admin.register_agent(DEFAULT_AGENT)
    paths = [(f"/{SERVICE.full_name}/{name}", "1.0") for name in OPERATIONS]
    paths += [(f"/{dialects.LEGACY_SERVICE}/{name}", "0.3") for name in dialects.LEGACY_GRPC_METHODS.values()]
    chance, codes = random.Random(3), set()
    async with grpc.aio.insecure_channel(lobby.broker.address) as channel:
        for path, version in paths:
            metadata = [("authorization", f"Bearer {lobby.broker.admin_token}"), ("a2a-version", version)]
            for body in (b"", b"\x0a\x00", b"\x12\x00", b"\x0a\x01x", *map(chance.randbytes, range(1, 12))):
                codes.add(await channel.unary_unary(path)(body, metadata=metadata).code())
    assert codes <= {grpc.StatusCode.OK, grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND}
    assert grpc.StatusCode.INVALID_ARGUMENT in codes
