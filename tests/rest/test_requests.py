import re
from pathlib import Path

import httpx
import pytest
from openapi_spec_validator import validate

from waypost.errors import CATALOGUE
from waypost.signing import sign_http
from waypost_broker.edges.rest.bindings import BINDINGS

ANYTHING = {"X-Context-Schema-ID": "anything_v1"}


def refusal(reply):
    error = reply.json()["error"]
    assert set(error) == {"reason", "message", "details", "trace_id"}
    assert error["trace_id"] == reply.headers["X-Trace-ID"]
    assert reply.status_code == CATALOGUE[error["reason"]].http_status
    return error


def test_user_json_comes_back_exactly(http):
    data = '{"big":123456789012345678901234567890,"int":2,"float":2.0,"名":"王"}'.encode()
    created = http.post("/v1/contexts", content=data, headers=ANYTHING)
    read = http.get(f"/v1/contexts/{created.json()['context_id']}")
    assert data in read.content
    assert created.headers["X-Context-Version"] == read.headers["X-Context-Version"] == "1"


def test_the_version_gate_speaks_http(http, context_id):
    url = f"/v1/contexts/{context_id}"
    assert http.put(url, json={}).status_code == 428
    assert http.patch(url, json={"m": 2}, headers={"X-Context-Version": "1"}).json()["version"] == 2
    assert refusal(http.put(f"{url}?version=1", json={}))["details"]["current_version"] == 2
    early = http.get(url, headers={"X-Context-Version": "9"})
    assert (early.status_code, early.headers["Retry-After"]) == (425, "1")
    assert http.get(url).json()["data"] == {"n": 1, "m": 2}


def test_query_parameters_fill_the_remaining_fields(http):
    query = {"schema_id": "anything_v1", "readers": ["a", "b"], "metadata": '{"k":1}', "ttl_seconds": 60.5}
    created = http.post("/v1/contexts", params=query, json={}).json()
    context = http.get(f"/v1/contexts/{created['context_id']}").json()
    assert (context["readers"], context["metadata"], "expires_at" in context) == (["a", "b"], {"k": 1}, True)


def test_a_literal_route_beats_an_id_and_lists_are_paged(http):
    for verb in ("GET", "POST"):
        reserved = http.request(verb, "/v1/contexts/generate?domain=paged").json()["context_id"]
        http.post("/v1/contexts", json={}, headers=ANYTHING | {"X-Context-ID": reserved}).raise_for_status()
    first = http.get("/v1/contexts?domain=paged&page_size=1").json()
    last = http.get("/v1/contexts", params={"domain": "paged", "page_token": first["next_page_token"]}).json()
    assert ([context["context_id"] for context in last["contexts"]], set(last)) == ([reserved], {"contexts"})


def test_an_idempotency_key_returns_the_first_reply(http):
    headers = ANYTHING | {"Idempotency-Key": "once"}
    first, second = (http.post("/v1/contexts", json={}, headers=headers) for _ in range(2))
    assert first.json() == second.json()
    assert (
        refusal(http.post("/v1/contexts", json={"a": 1}, headers=headers))["reason"]
        == "IDEMPOTENCY_KEY_REUSED"
    )


async def test_execute_returns_the_bare_output(dev_broker, http, context_id):
    agent = dev_broker.agent("doubler")

    @agent.handler
    async def double(task):
        return [task.input["n"] * 2]

    async with agent, httpx.AsyncClient(base_url=dev_broker.url, trust_env=False, timeout=30) as client:
        reply = await client.post(f"/v1/contexts/{context_id}/execute", headers={"X-Agent-Type": "doubler"})
    assert (reply.json(), reply.headers["X-Cached"], reply.headers["X-Context-Version"]) == (
        [2],
        "false",
        "1",
    )
    assert http.get(f"/v1/tasks/{reply.headers['X-Task-ID']}").json()["state"] == "completed"


@pytest.mark.parametrize(
    ("verb", "url", "options", "words"),
    [
        ("GET", "/v1/tasks?pagesize=1", {}, "Did you mean page_size"),
        ("GET", "/v1/tasks?state=done", {}, "input-required"),
        ("GET", "/v1/tasks?page_size=1&page_size=2", {}, "given twice"),
        ("GET", "/v1/tasks?agent_type=%FF", {}, "UTF-8"),
        ("GET", "/v1/tasks/a%00", {}, "NUL"),
        ("GET", "/v1/contexts/a", {"headers": {"X-Context-Version": "one"}}, "X-Context-Version must be"),
        ("GET", "/v1/contexts/a?version=1", {"headers": {"X-Context-Version": "2"}}, "disagrees"),
        ("POST", "/v1/tasks/a/cancel", {"json": {"task_id": "b"}}, "disagrees with the path"),
        ("POST", "/v1/tasks?agent_type=a", {}, "takes none"),
        ("POST", "/v1/contexts/a/execute", {"json": {"agent_type": "b"}}, "takes no body"),
        ("POST", "/v1/agents", {"content": b"agent_type=a"}, "not valid JSON"),
    ],
)
def test_a_mistake_is_named(http, verb, url, options, words):
    reply = http.request(verb, url, **options)
    assert reply.status_code == 400
    assert words in refusal(reply)["message"]


def test_unknown_routes_and_methods_are_refusals(http):
    assert refusal(http.get("/v1/context"))["reason"] == "NOT_FOUND"
    reply = http.delete("/v1/tasks")
    assert (refusal(reply)["reason"], reply.headers["Allow"]) == ("METHOD_NOT_ALLOWED", "GET, POST")


BAD_TEXTS = ["\0", "\n", "é" * 3000, "-1", str(2**63 - 1), "1e308", "NaN", "[" * 2000, '"\\ud800"', "null"]
BAD_BODIES = [
    b"",
    b"\xff",
    b"\0",
    b"[" * 100_000,
    b"9" * 5000,
    b'{"a":1e999}',
    b'{"a":"\\ud800"}',
    b'{"a":"\\u0000"}',
]
BAD_VALUES = [-1, 2**31 - 1, 2**63 - 1, 1e308, "", "é" * 3000, [""], {}, {"parts": [{}]}, True, None]


@pytest.mark.parametrize("binding", BINDINGS, ids=lambda binding: f"{binding.verb} {binding.path}")
def test_malformed_input_is_never_a_server_error(http, context_id, idle_agent, binding):
    task_id = http.post("/v1/tasks", json={"agent_type": idle_agent, "input": {}}).json()["task_id"]
    http.post(f"/v1/tasks/{task_id}/cancel").raise_for_status()
    ids = {"context_id": context_id, "task_id": task_id, "agent_type": idle_agent, "schema_id": "anything_v1"}
    flow_id = f"flow_of_{idle_agent}"
    http.post("/v1/flows", json={"flow_id": flow_id, "nodes": [{"node_id": "only"}]}).raise_for_status()
    ids |= {"flow_id": flow_id, "run_id": http.post(f"/v1/flows/{flow_id}/runs").json()["run_id"]}
    absent = {name: "only" for name in binding.path_fields if name not in ids}
    url = binding.path.format(**ids, **absent)
    # Execute is left without an agent, for which it would wait.
    sound = {
        name: value
        for name, value in {"schema_id": "anything_v1", "version": 1}.items()
        if name in binding.query_fields
    }
    fields = binding.method.descriptor.input_type.fields_by_name
    body = b"{}" if binding.body else b""

    def check(url, **options):
        with http.stream(binding.verb, url, **options) as reply:
            assert reply.status_code < 500, (url, repr(options)[:300], reply.read())

    for name in binding.path_fields:
        for text in ("%00", "%FF", "%0A", "x" * 3000):
            check(binding.path.format(**ids | absent | {name: text}), content=body)
    for name in binding.query_fields:
        for text in BAD_TEXTS:
            check(url, params=sound | {name: text}, content=body)
    for name in binding.header_fields:
        check(url, headers={name: b"\xff"}, content=body)
    for content in BAD_BODIES:
        check(url, params=sound, content=content)
    if binding.body == "*":
        envelope = {name: ids[name] for name in ("agent_type", "schema_id") if name in fields}
        envelope |= {name: {} for name in ("input", "data") if name in fields}
        for name in fields:
            for value in BAD_VALUES:
                check(url, json=envelope | {name: value})


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body_names_its_limit(http, chunked):
    pieces = [b" " * 2**20] * 5
    reply = http.post("/v1/contexts", content=iter(pieces) if chunked else b"".join(pieces), headers=ANYTHING)
    assert refusal(reply)["details"] == {"limit": "request_bytes", "maximum": 2**22}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "127.0.0.1.example.test"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_dev_mode_refuses_other_sites(http, headers):
    assert refusal(http.get("/v1/caller", headers=headers))["reason"] == "PERMISSION_DENIED"


def test_dev_mode_serves_its_own_origin_and_a_second_person(http, dev_broker):
    reply = http.get("/v1/caller", headers={"Origin": dev_broker.url, "X-Dev-User": "grace"})
    assert reply.json()["principal"] == "user:grace"


@pytest.fixture(scope="module")
def guarded(guarded_broker):
    with httpx.Client(base_url=guarded_broker.url, timeout=30, trust_env=False) as client:
        yield client


def test_only_the_probes_are_open(guarded):
    for path in ("/healthz", "/readyz", "/metrics", "/openapi.json"):
        reply = guarded.get(path, headers={"Host": "broker.example.test"})
        assert (reply.status_code, len(reply.headers["X-Trace-ID"])) == (200, 32)
    for binding in (
        binding for binding in BINDINGS if binding.path not in ("/v1/sign-in", "/v1/access-tokens")
    ):
        reply = guarded.request(
            binding.verb, f"{binding.path}?what=1", content=b"{", headers={"X-Dev-User": "a"}
        )
        assert refusal(reply)["reason"] == "UNAUTHENTICATED"
        assert reply.headers["WWW-Authenticate"].startswith("Bearer")


def test_a_signature_binds_the_target_and_the_headers(guarded_broker, guarded):
    key = guarded_broker.enrol("signer")
    url = f"{guarded_broker.url}/v1/contexts/generate?domain=a%2Db"

    def signed(headers):
        return headers | sign_http(key, "POST", url, headers, b"")

    headers = signed({"Idempotency-Key": "k"})
    assert guarded.post(url, headers=headers).json()["context_id"].startswith("a-b_")
    assert refusal(guarded.post(url, headers=headers))["reason"] == "REPLAYED"
    assert refusal(guarded.post(f"{url}c", headers=signed({})))["reason"] == "INVALID_SIGNATURE"
    added = signed({}) | {"Idempotency-Key": "k"}
    assert refusal(guarded.post(url, headers=added))["reason"] == "INVALID_SIGNATURE"


def test_a_rate_limit_says_when_to_retry(guarded_broker, guarded):
    admin = {"Authorization": f"Bearer {guarded_broker.admin_token}"}
    guarded.post("/v1/schemas?type=anything_v1", json={"type": "object"}, headers=admin)
    created = guarded.post("/v1/contexts", json={}, headers=admin | ANYTHING).json()
    for version in (1, 2, 3):
        reply = guarded.put(f"/v1/contexts/{created['context_id']}?version={version}", json={}, headers=admin)
    wait = refusal(reply)["details"]["retry_after_seconds"]
    assert wait <= int(reply.headers["Retry-After"]) < wait + 1


def test_the_openapi_document_is_valid_and_commented(http):
    document = http.get("/openapi.json").json()
    validate(document)
    assert sum(map(len, document["paths"].values())) == len(BINDINGS)
    task = document["components"]["schemas"]["Task"]["properties"]
    assert "input-required" in task["state"]["enum"]
    assert all(field["description"] for field in task.values())


def test_the_manual_has_every_route_and_reason():
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    for binding in BINDINGS:
        assert re.search(rf"{binding.verb}.*{re.escape(binding.path)}`.*{binding.method.name}", manual)
    for reason, error in CATALOGUE.items():
        assert f"| {error.http_status} | {error.grpc_code.name} | `{reason}` |" in manual


def test_a_flag_in_a_query_may_have_a_capital(http):
    assert http.get("/v1/approvals?all=True").status_code == 200
    assert "true or false" in http.get("/v1/approvals?all=yes").json()["error"]["message"]
