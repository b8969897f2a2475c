"""Traces, as an OTLP receiver gets them."""

import collections
import http.server
import secrets
import subprocess
import sys
import threading

import grpc
import httpx
import pytest
from a2a.types import a2a_pb2, a2a_pb2_grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status
from opentelemetry.sdk.trace import TracerProvider

from tests.a2a.support import rpc, sending
from tests.conftest import running_broker
from tests.flows.support import Team, edge, node
from tests.mcp.support import Upstream, mcp_client
from tests.outbound.support import attach
from tests.tasks.endpoint import Endpoint
from waypost import errors
from waypost.v1 import tasks_pb2, tasks_pb2_grpc
from waypost_broker.extras import how_to_install

CALLER = "00f067aa0ba902b7"
PAYLOAD = "only-for-the-agents"


class Receiver(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.bodies = []

    def config(self, **settings):
        tracing = {"otlp_endpoint": f"http://127.0.0.1:{self.server_port}", **settings}
        return {"tracing": tracing, "tasks": {"retry_delay_seconds": 0.01}}

    def spans(self, trace_id):
        return [
            span
            for body in self.bodies
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
            if span.trace_id.hex() == trace_id
        ]

    def paths(self, trace_id):
        """Each span as the names from the top down, by its id. The top is the id of an outside parent."""
        spans = {span.span_id: span for span in self.spans(trace_id)}
        assert len(spans) == len(self.spans(trace_id))

        def path(span_id):
            if span := spans.get(span_id):
                return f"{path(span.parent_span_id)} > {span.name}"
            return span_id.hex()

        return {span_id.hex(): path(span_id) for span_id in spans}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def traceparent(trace_id, flags="01"):
    return f"00-{trace_id}-{CALLER}-{flags}"


def rest(broker):
    headers = {"Authorization": f"Bearer {broker.admin_token}"}
    return httpx.AsyncClient(base_url=broker.url, headers=headers, trust_env=False, verify=False, timeout=30)


async def test_a_run_is_one_trace_across_nodes_and_every_kind_of_agent(postgres, receiver):
    options = {"config": receiver.config(), "database_url": postgres.new_database()}
    trace_id, own_spans = secrets.token_hex(16), []

    async def plan(task):
        if task.attempt == 1:
            raise ValueError(PAYLOAD)
        with TracerProvider().get_tracer("agent").start_as_current_span("thinking") as span:
            own_spans.append(span)
            await task.client.get_agent("planner")
        await task.call_tool("shop__add", {"a": 1, "b": 2})
        # As an agent would that knows nothing of traces.
        async with rest(second) as http:
            body = {"agent_type": "plain", "input": PAYLOAD, "parent_task_id": task.task_id}
            child = (await http.post("/v1/tasks", json=body)).raise_for_status().json()
            await http.get(f"/v1/tasks/{child['task_id']}", params={"wait_seconds": 30})
        return PAYLOAD

    with Upstream() as shop, running_broker(**options) as first, running_broker(**options) as second:
        async with Endpoint() as endpoint, Team(second) as team:
            await team.admin.register_tool_server("shop", shop.url)
            await team.admin.register_agent("plain", endpoint=endpoint.url)
            await team.admin.register_agent("planner", grants=["tool:shop__add"])
            remote, a2a = await attach(team)
            nodes = [node("plan", "planner"), node("tell", a2a)]
            flow = await team.flow(nodes, [edge("plan", "tell", on_success=True, on_error="retry(2, 10)")])
            async with rest(first) as http:
                headers = {"traceparent": traceparent(trace_id), "tracestate": "vendor=kept"}
                started = await http.post(f"/v1/flows/{flow}/runs", json={"input": PAYLOAD}, headers=headers)
            first.stop()
            await team.serve("planner", plan)
            run = await team.admin.wait_run(started.raise_for_status().json()["run_id"], timeout=30)
            assert run.state == "completed"
        tokens = [first.admin_token, second.admin_token]

    paths, [thinking] = receiver.paths(trace_id), own_spans
    run = f"{CALLER} > StartRun > run {flow}"
    planning = f"{run} > task planner > attempt planner"
    calling = f"{planning} > CallTool > tool shop__add > attempt shop__add"
    posting, telling = f"{planning} > task plain > attempt plain", f"{run} > task {a2a} > attempt {a2a}"
    counts = collections.Counter(paths.values())
    assert [counts[path] for path in (run, planning, calling, posting, telling)] == [1, 2, 1, 1, 1]
    assert paths[f"{thinking.parent.span_id:016x}"] == planning
    assert [path for path in counts if not path.startswith(CALLER)] == [
        f"{thinking.context.span_id:016x} > GetAgent"
    ]

    [(to_tool, message)] = [sent for sent in shop.requests if sent[1].get("method") == "tools/call"]
    for sent, path in (
        (to_tool, calling),
        (message["params"]["_meta"], calling),
        (endpoint.requests[0].headers, posting),
        (remote.turns[0].context.call_context.state["headers"], telling),
    ):
        _, trace, span, flags = sent["traceparent"].split("-")
        assert (trace, paths[span], flags, sent["tracestate"]) == (trace_id, path, "01", "vendor=kept")

    spans = {span.span_id: span for span in receiver.spans(trace_id)}
    [failed] = [span for span in spans.values() if span.status.code == Status.STATUS_CODE_ERROR]
    facts = {fact.key: fact.value.string_value or fact.value.int_value for fact in failed.attributes}
    assert (failed.name, facts["waypost.attempt"], facts["error.type"]) == (
        "attempt planner",
        1,
        "AGENT_FAILED",
    )
    task = spans[failed.parent_span_id]
    assert task.start_time_unix_nano < failed.start_time_unix_nano < failed.end_time_unix_nano
    assert failed.end_time_unix_nano < task.end_time_unix_nano
    assert [text for text in (PAYLOAD, *tokens) if text.encode() in b"".join(receiver.bodies)] == []


async def test_every_edge_takes_a_traceparent_and_ignores_a_malformed_one(receiver):
    ids = collections.defaultdict(lambda: secrets.token_hex(16))
    valid = traceparent(ids["malformed"])
    malformed = [
        valid.upper(),
        valid[:-1],
        f"{valid}-more",
        f"ff{valid[2:]}",
        f"{valid}, {valid}",
        "é".encode(),
    ]
    malformed += [traceparent("0" * 32), valid.replace(CALLER, "0" * 16)]
    with running_broker(config=receiver.config()) as broker:
        async with (
            Team(broker) as team,
            rest(broker) as http,
            grpc.aio.insecure_channel(broker.address) as channel,
        ):
            agent = await team.hire("done", offer_as_tool=True, description="Says that it is done.")

            async def execute(parent, **headers):
                body, headers = {"agent_type": agent, "input": {}}, {"traceparent": parent, **headers}
                reply = (await http.post("/v1/tasks", json=body, headers=headers)).raise_for_status()
                await team.admin.wait_task(reply.json()["task_id"])
                return reply.headers["x-trace-id"]

            def metadata(name):
                return [
                    ("authorization", f"Bearer {broker.admin_token}"),
                    ("traceparent", traceparent(ids[name])),
                ]

            await execute(f"cc-{ids['later version']}-{CALLER}-09-more", tracestate="not a list")
            await execute(traceparent(ids["unsampled"], "00"))
            assert team.seen[agent][-1].trace_headers["traceparent"][3:36] == f"{ids['unsampled']}-"
            fresh = [await execute(parent, tracestate="vendor=dropped") for parent in malformed]
            assert list(team.seen[agent][-1].trace_headers) == ["traceparent"]

            request = tasks_pb2.SubmitTaskRequest(agent_type=agent, input=b"{}")
            await team.ended(
                await tasks_pb2_grpc.TaskServiceStub(channel).SubmitTask(request, metadata=metadata("grpc"))
            )
            message = {"message_id": "1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}
            await a2a_pb2_grpc.A2AServiceStub(channel).SendMessage(
                a2a_pb2.SendMessageRequest(tenant=agent, message=message),
                metadata=[*metadata("a2a grpc"), ("a2a-version", "1.0")],
            )
            headers = {"traceparent": traceparent(ids["a2a"]), "A2A-Version": "1.0"}
            await http.post(f"/a2a/{agent}", json=rpc("SendMessage", **sending()), headers=headers)
            headers = {"traceparent": traceparent(ids["mcp header"])}
            async with mcp_client(f"{broker.url}/mcp", broker.admin_token, headers=headers) as client:
                await client.call_tool(f"agent__{agent}", {})
                await client.call_tool(f"agent__{agent}", {}, meta={"traceparent": traceparent(ids["mcp"])})
            with TracerProvider().get_tracer("caller").start_as_current_span("asking") as span:
                await team.ended(await team.admin.submit_task(agent, {}))
                with pytest.raises(errors.NotFound):
                    await team.admin.get_agent("nobody")

    work = f"SubmitTask > task {agent} > attempt {agent} > ReportTask"
    for name in ("later version", "grpc", "a2a grpc", "a2a", "mcp header", "mcp"):
        assert f"{CALLER} > {work}" in receiver.paths(ids[name]).values(), name
    for trace_id in fresh:
        assert f" > {work}" in receiver.paths(trace_id).values()
    assert receiver.spans(ids["malformed"]) == receiver.spans(ids["unsampled"]) == []
    session = f"{span.context.trace_id:032x}"
    assert f"{span.context.span_id:016x} > {work}" in receiver.paths(session).values()
    [refused] = [span for span in receiver.spans(session) if span.name == "GetAgent"]
    assert "NOT_FOUND" in [fact.value.string_value for fact in refused.attributes]


async def test_a_ratio_of_zero_traces_only_what_callers_ask_for(receiver):
    with running_broker(config=receiver.config(sample_ratio=0)) as broker:
        async with rest(broker) as http:
            await http.get("/v1/agents", headers={"traceparent": traceparent(asked := secrets.token_hex(16))})
            unasked = (await http.get("/v1/agents")).headers["x-trace-id"]
    assert (len(receiver.spans(asked)), len(receiver.spans(unasked))) == (1, 0)


async def test_a_broker_with_no_receiver_passes_no_trace_on():
    with running_broker() as broker:
        async with Team(broker) as team:
            agent = await team.hire("done")
            with TracerProvider().get_tracer("caller").start_as_current_span("asking"):
                await team.ended(await team.admin.submit_task(agent, {}))
    assert [task.trace_headers for task in team.seen[agent]] == [{}]


def test_without_the_extra_only_a_traced_broker_is_refused(tmp_path):
    program = """if True:
        import asyncio, sys
        sys.modules["opentelemetry.sdk"] = None
        from waypost_broker import app, config
        async def start(tracing):
            server, storage = config.Server(port=0, grpc_port=0), config.Storage(data_dir=sys.argv[1])
            async with app.serving(config.Config(server=server, storage=storage, tracing=tracing)):
                print("served")
        asyncio.run(start(config.Tracing()))
        asyncio.run(start(config.Tracing(otlp_endpoint="http://127.0.0.1:0")))
    """
    ended = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert ended.stdout.count("served") == 1
    assert how_to_install("tracing") in ended.stderr
