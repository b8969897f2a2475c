"""A newcomer's first calls, typed as they would be into curl."""

import json
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from waypost import generate_key

pytestmark = pytest.mark.skipif(shutil.which("curl") is None, reason="install curl to run these")

SCHEMA = """
type: greeting_context_v1
description: "谁要被问候"
fields:
  - name: user_name
    type: string
    required: true
  - name: language
    type: string
    required: true
    enum: ["zh", "en", "ja"]
"""
AS_JSON = ("-H", "Content-Type: application/json")


class Greeter(BaseHTTPRequestHandler):
    def do_POST(self):
        data = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps({"greeting_message": f"ようこそ、{data['user_name']}"}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def greeter_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Greeter) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://localhost:{server.server_port}/v1/process"
        server.shutdown()


def curl(broker, path, *options):
    url = f"http://localhost:{broker.port}{path}"
    command = ["curl", "-sS", "--noproxy", "*", "-w", "\n%{http_code}", "-X", "POST", url, *options]
    body, _, status = subprocess.run(command, capture_output=True, check=True).stdout.rpartition(b"\n")
    return int(status), json.loads(body)


def test_a_schema_an_agent_and_a_context_lead_to_a_greeting(dev_broker, greeter_url):
    status, schema = curl(dev_broker, "/v1/schemas", "-H", "Content-Type: application/yaml", "-d", SCHEMA)
    assert (status, schema["status"]) == (200, "created")

    registration = {
        "agent_type": "greeting_agent_v1",
        "endpoint": greeter_url,
        "supported_schemas": [schema["schema_id"]],
        "public_key": generate_key().public_key.pem,
    }
    status, agent = curl(dev_broker, "/v1/agents", *AS_JSON, "-d", json.dumps(registration))
    assert (status, agent["status"]) == (200, "active")

    headers = ("-H", f"X-Context-Schema-ID: {schema['schema_id']}", "-H", "X-Intent-Type: data_enrichment")
    status, context = curl(
        dev_broker, "/v1/contexts", *headers, "-d", '{"user_name": "李雷", "language": "ja"}'
    )
    assert (status, context["version"], set(context)) == (200, 1, {"context_id", "version", "created_at"})

    execute = f"/v1/contexts/{context['context_id']}/execute"
    outcome = curl(dev_broker, execute, "-H", "X-Agent-Type: greeting_agent_v1")
    assert outcome == (200, {"greeting_message": "ようこそ、李雷"})

    status, refusal = curl(
        dev_broker, "/v1/contexts", *headers, "-d", '{"user_name": "李雷", "language": "JA"}'
    )
    assert (status, refusal["error"]["details"]["violations"][0]["field"]) == (422, "language")


@pytest.mark.parametrize("path", ["/v1/schemas", "/v1/agents", "/v1/contexts", "/v1/contexts/c_1/execute"])
def test_the_same_calls_need_a_credential_outside_dev_mode(guarded_broker, path):
    status, refusal = curl(guarded_broker, path, "-d", SCHEMA)
    assert (status, refusal["error"]["reason"]) == (401, "UNAUTHENTICATED")


def test_a_file_that_lost_its_newlines_is_explained(dev_broker, tmp_path):
    file = tmp_path / "schema.yaml"
    file.write_text(SCHEMA.replace("greeting_context", "from_file"))
    status, refusal = curl(dev_broker, "/v1/schemas", "-d", f"@{file}")
    assert status == 400
    assert "--data-binary" in refusal["error"]["message"]
    assert curl(dev_broker, "/v1/schemas", "--data-binary", f"@{file}")[0] == 200


def test_an_offer_of_http2_is_declined_and_the_body_kept(dev_broker):
    status, agent = curl(dev_broker, "/v1/agents", "--http2", "-d", '{"agent_type": "upgrader"}')
    assert (status, agent["agent_type"]) == (200, "upgrader")
