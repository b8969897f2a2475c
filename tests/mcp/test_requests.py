"""What /mcp checks of each HTTP request."""

import base64
import json
from hashlib import blake2b

import httpx2
import pytest
from mcp.client.oauth import ClientCredentialsAuth

from tests.mcp.support import CURRENT, eliciting, mcp_client
from waypost import generate_key
from waypost.signing import sign_http

ACCEPT = {"Accept": "application/json, text/event-stream"}


@pytest.mark.parametrize("token", [None, "wp_not_a_token"])
async def test_a_request_without_a_valid_credential_is_told_where_to_get_one(desk, token):
    reply = await desk.post(token, "tools/list")
    metadata = f"{desk.broker.url}/.well-known/oauth-protected-resource/mcp"
    assert reply.status_code == 401 and f'resource_metadata="{metadata}"' in reply.headers["WWW-Authenticate"]
    assert reply.json()["error"]["data"]["reason"] == "UNAUTHENTICATED"
    assert ('error="invalid_token"' in reply.headers["WWW-Authenticate"]) == bool(token)


@pytest.mark.parametrize(
    ("host", "path"), [("localhost", "/mcp"), ("127.0.0.1", "/mcp/{}"), ("localhost", "/mcp/")]
)
async def test_the_official_client_logs_in_with_client_credentials(desk, shops, host, path):
    name, base = await desk.server(shops[CURRENT]), desk.broker.url.replace("127.0.0.1", host)
    made = await desk.admin.create_oauth_client(await desk.agent(grants=[f"tool:{name}__add"]))
    url = base + path.format(name)
    auth = ClientCredentialsAuth(
        url,
        issuer=base,
        client_id=made.client_id,
        client_secret=made.client_secret,
        scopes=[],
        http_client_factory=lambda: httpx2.AsyncClient(verify=False, trust_env=False),
    )
    async with mcp_client(url, auth=auth) as client:
        [tool] = (await client.list_tools()).tools
        assert (await client.call_tool(tool.name, {"a": 1, "b": 2})).content[0].text == "3"


async def test_a_token_for_one_server_works_only_there(desk, shops):
    name, made = await desk.server(shops[CURRENT]), await desk.admin.create_oauth_client(await desk.agent())
    paths = [f"/mcp/{name}", f"/mcp/{name}x", "/mcp"]
    async with httpx2.AsyncClient(base_url=desk.broker.url, verify=False, trust_env=False) as http:

        def ask(path):
            form = {"grant_type": "client_credentials", "resource": desk.broker.url + path}
            return http.post("/oauth/token", data=form, auth=(made.client_id, made.client_secret))

        for limit, statuses in ((paths[0], [200, 401, 401]), ("/mcp", [200, 200, 200])):
            token = (await ask(limit)).json()["access_token"]
            assert [(await desk.post(token, "tools/list", path=to)).status_code for to in paths] == statuses
        for wrong in ("/mcpx", "/mcp/a/b", "/mcp#a", "/mcp?a"):
            assert (await ask(wrong)).json().get("error") == "invalid_target"


async def token_for_one_server(desk, agent, name):
    made = await desk.admin.create_oauth_client(agent)
    form = {"grant_type": "client_credentials", "resource": f"{desk.broker.url}/mcp/{name}"}
    async with httpx2.AsyncClient(base_url=desk.broker.url, verify=False, trust_env=False) as http:
        reply = await http.post("/oauth/token", data=form, auth=(made.client_id, made.client_secret))
    return reply.json()["access_token"]


async def test_a_token_for_one_server_lists_no_agents_whatever_its_cursor(desk, shops):
    name, offered = await desk.server(shops[CURRENT]), await desk.agent(offer_as_tool=True)
    agent, cursor = await desk.agent(grants=[f"tool:agent__{offered}"]), {"cursor": "agents/"}
    assert offered in (await desk.post(await desk.token(agent), "tools/list", cursor)).text
    token = await token_for_one_server(desk, agent, name)
    reply = await desk.post(token, "tools/list", cursor, path=f"/mcp/{name}")
    assert reply.status_code != 401 and offered not in reply.text


async def test_a_token_for_one_server_cannot_continue_a_call_to_another(desk, shops):
    own, other = await desk.server(shops[CURRENT]), await desk.server(shops[CURRENT])
    agent = await desk.agent(grants=[f"tool:{own}__paint", f"tool:{other}__paint"])
    async with desk.mcp(await desk.token(agent), elicitation_callback=eliciting(None)) as client:
        asked = await client.session.call_tool(
            f"{other}__paint", {"thing": "gate"}, allow_input_required=True
        )
    # The seal has no key, so a client can make one for any tool.
    call_id, event, _ = asked.request_state.split(".")
    sealed = json.dumps([call_id, event, f"{own}__paint", {}], separators=(",", ":")).encode()
    params = {
        "name": "paint",
        "requestState": f"{call_id}.{event}.{blake2b(sealed, digest_size=12).hexdigest()}",
        "inputResponses": {"colour": {"action": "accept", "content": {"colour": "blue"}}},
    }
    token = await token_for_one_server(desk, agent, own)
    reply = (await desk.post(token, "tools/call", params, path=f"/mcp/{own}")).json()
    assert shops[CURRENT].effects == []
    assert reply["error"]["code"] == -32602 and "another tool" in reply["error"]["message"]
    assert (await desk.admin.get_task(call_id)).state == "input-required"


async def test_only_known_origins_are_served(desk):
    token = await desk.granted()
    for headers, status in [
        ({"Origin": desk.broker.url}, 200),
        ({"Origin": "https://chat.example"}, 200),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://rebound.example", "Host": "rebound.example"}, 403),
    ]:
        assert (await desk.post(token, "tools/list", headers=headers)).status_code == status, headers


async def test_a_session_is_for_its_own_credential_only_and_ends_with_it(desk):
    agent = await desk.agent()
    issued, second = await desk.admin.create_token("agent-token", agent), await desk.token(agent)
    async with httpx2.AsyncClient(
        base_url=desk.broker.url, headers=ACCEPT, verify=False, trust_env=False
    ) as http:

        def post(token, method, params, **headers):
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return http.post("/mcp", json=message, headers={"Authorization": f"Bearer {token}", **headers})

        hello = {
            "protocolVersion": "2025-03-26",
            "capabilities": {},
            "clientInfo": {"name": "a", "version": "1"},
        }
        session = {
            "Mcp-Session-Id": (await post(issued.token, "initialize", hello)).headers["Mcp-Session-Id"]
        }
        assert '"tools":[]' in (await post(issued.token, "tools/list", {}, **session)).text
        assert (await post(second, "tools/list", {}, **session)).status_code == 404
        await desk.admin.revoke_credential(issued.credential.credential_id)
        assert (await post(issued.token, "tools/list", {}, **session)).status_code == 401


async def test_bad_calls_are_refused_before_they_reach_the_server(desk, shops):
    name = await desk.server(shops[CURRENT])
    token, ship = await desk.all_of(name), {"name": f"{name}__ship", "arguments": {"region": "eu"}}
    mirrored = {"Mcp-Param-Region": "eu"}
    for headers in ({}, {"Mcp-Param-Region": "us"}, {**mirrored, "Mcp-Name": "other"}):
        reply = await desk.post(token, "tools/call", ship, headers)
        assert (reply.status_code, reply.json()["error"]["code"]) == (400, -32020)
    assert (await desk.post(token, "tools/call", ship, body=lambda text: text[:-1])).json()["error"][
        "code"
    ] == -32700
    assert (await desk.post(token, "tools/call", {"name": 7}, {"Mcp-Name": ""})).status_code == 400

    def twice(text):
        return text.replace('"region"', '"region": "us", "region"')

    for reason, reply in [
        ("MALFORMED_INPUT", await desk.post(token, "tools/call", ship, mirrored, body=twice)),
        ("NOT_FOUND", await desk.post(token, "tools/call", ship, {**mirrored, "X-Parent-Task-ID": "task_0"})),
    ]:
        assert reply.json()["result"]["_meta"]["waypost/error"]["reason"] == reason
    assert not shops[CURRENT].received("tools/call")


async def test_a_call_made_for_a_task_is_its_child(desk, shops):
    name = await desk.server(shops[CURRENT])
    agent = await desk.agent(grants=[f"tool:{name}__add"])
    worker, parent = await desk.worker(agent), await desk.admin.submit_task(agent, {})
    await worker.delivery()
    async with desk.mcp(await desk.token(agent), headers={"X-Parent-Task-ID": parent.task_id}) as client:
        result = await client.call_tool(f"{name}__add", {"a": 1, "b": 2})
    assert (await desk.admin.get_task(result.meta["waypost/callId"])).parent_task_id == parent.task_id


async def test_a_client_that_signs_its_requests_can_call_and_answer(desk, shops, revision):
    name, key = await desk.server(shops[CURRENT]), generate_key()
    await desk.agent(grants=[f"tool:{name}__paint"], public_key=key.public_key)

    def sign(request):
        request.headers.update(
            sign_http(key, request.method, str(request.url), request.headers, request.content)
        )
        return request

    async with desk.mcp(
        None, revision, auth=sign, elicitation_callback=eliciting({"colour": "red"})
    ) as client:
        assert (await client.call_tool(f"{name}__paint", {"thing": "door"})).content[0].text == "red door"


async def test_odd_names_and_cursors_are_the_callers_fault(desk):
    token, odd = desk.broker.admin_token, "a\0__b\n"
    named = {"Mcp-Name": f"=?base64?{base64.b64encode(odd.encode()).decode()}?="}
    agent = {"Mcp-Name": f"=?base64?{base64.b64encode(b'agent__' + odd.encode()).decode()}?="}
    for method, params, headers, path in [
        ("tools/call", {"name": odd}, named, "/mcp"),
        ("tools/call", {"name": f"agent__{odd}"}, agent, "/mcp"),
        ("tools/call", {"name": "agent_task", "arguments": {"task_id": odd}}, {}, "/mcp"),
        ("prompts/get", {"name": odd}, named, "/mcp"),
        ("resources/read", {"uri": odd}, named, "/mcp"),
        ("tools/list", {"cursor": f"agents/{odd}"}, {}, "/mcp"),
        ("tools/list", {}, {}, "/mcp/%00"),
    ]:
        reply = await desk.post(token, method, params, headers, path)
        assert (
            reply.status_code == 200 and "INTERNAL" not in reply.text and "UNAVAILABLE" not in reply.text
        ), params


async def test_a_tasks_token_calls_tools_and_agents_for_that_task(desk, shops, revision):
    name, helper = await desk.server(shops[CURRENT]), await desk.hire({"ok": True}, offer_as_tool=True)

    async def work(task):
        asks = eliciting({"colour": "red"})
        async with desk.mcp(await task.new_token(), revision, elicitation_callback=asks) as client:
            painted = await client.call_tool(f"{name}__paint", {"thing": "door"})
            helped = await client.call_tool(f"agent__{helper}", {})
        return [painted.meta["waypost/callId"], helped.meta["waypost/taskId"]]

    agent = await desk.hire(work, grants=[f"tool:{name}__paint", f"tool:agent__{helper}"])
    task = await desk.ended(await desk.admin.submit_task(agent, {}))
    children = [await desk.admin.get_task(task_id) for task_id in task.output]
    assert [(child.state, child.parent_task_id) for child in children] == [("completed", task.task_id)] * 2
