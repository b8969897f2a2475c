"""Two tenants: an owner with one of everything, and an outsider that knows all of its ids."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

from tests.access.rules import ROLES
from tests.trust.wire import PATIENCE, RPCS, sql
from waypost import Webhook, generate_key

MARK = "confidential"
"""It is in each of the owner's records."""
AGENT = "desk"
WEBHOOK_URL = "https://receiver.invalid/hook"
CONFIG = {
    "a2a": {"default_agent": AGENT},
    "identity": {"task_token_seconds": 3600},
    "webhooks": {"allow_public": False},
    "limits": {"context_calls_per_second": 1_000_000},
}
GRANTS = ["secret:*", "tool:*", "resource:*", "prompt:*"]


class Holder(HTTPServer):
    """An HTTP agent that stays at work on each task, so that the task's token stays good."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(202)
            self.send_header("X-Task-State", "working")
            self.send_header("Content-Length", "0")
            self.end_headers()

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.do_GET()
            self.server.tokens.put(self.headers["X-Task-Token"])

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url, self.tokens = f"http://127.0.0.1:{self.server_port}", queue.SimpleQueue()
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class World:
    def __init__(self, broker, tool_url, holder, owner, outsider):
        self.broker, self._holder = broker, holder
        self.owner, self.outsider = self._people(owner), self._people(outsider)
        with broker.blocking_client(token=self.owner.tokens["admin"]) as admin:
            self.ids = _furnish(admin) | _equip(admin, tool_url) | {"tenant": owner}

    def request(self, name, fields):
        kind = RPCS[name].request_type
        named = {field: self.ids[field] for field in kind.DESCRIPTOR.fields_by_name if field in self.ids}
        return kind(**{field: self._filled(value) for field, value in (named | fields).items()})

    def wrong_roles(self, allowed):
        """The gate judges a role before any query, so one store is enough. Tenants are tried on both."""
        return () if self.broker.database_url else set(ROLES) - {"admin", *allowed}

    def owners_history(self):
        """What callers have done in its tenant. The broker's own chores do not count."""
        mine = f"tenant = '{self.owner.tenant}' AND actor <> 'system:broker'"
        return sql(self.broker, f"SELECT subject, number FROM events WHERE {mine} ORDER BY 1, 2")

    def leaks(self, reply, request):
        """What a reply shows of the owner's that the request did not already hold."""
        private = [
            self.ids[name] for name in self.ids if name.endswith("_id") or name in ("secret", "server")
        ]
        return [text for text in (MARK, *private) if text.encode() in reply and text.encode() not in request]

    def _filled(self, value):
        if isinstance(value, dict):
            return {name: self._filled(inner) for name, inner in value.items()}
        if isinstance(value, bytes):
            return self._filled(value.decode()).encode()
        for name, real in self.ids.items() if isinstance(value, str) else ():
            value = value.replace(f"{{{name}}}", real)
        return value

    def _people(self, tenant):
        """The same names in both tenants, so that a check by name alone would let the outsider in."""
        token, key = self.broker.admin_token, generate_key()
        with self.broker.blocking_client() as operator:
            if tenant != "default":
                operator.create_tenant(tenant, private_network=True)
                token = operator.create_tenant_token(tenant).token
        with self.broker.blocking_client(token=token) as admin:
            admin.register_agent("signer", public_key=key.public_key, grants=GRANTS)
            tokens = {"admin": token, "enrolment": admin.create_token("enrolment-token", "newcomer").token}
            admin.register_agent("holder", endpoint=self._holder.url, timeout_seconds=3600, grants=GRANTS)
            admin.submit_task("holder", {})
            tokens["task"] = self._holder.tokens.get(timeout=PATIENCE)
            for role in set(ROLES) - set(tokens):
                admin.save_user(role, roles=[role])
                tokens[role] = admin.create_token("user-token", role).token
        return SimpleNamespace(tenant=tenant, tokens=tokens, key=key)


def _furnish(admin):
    """Each key that is the name of a request's field goes in that field."""
    data, document = {"note": MARK}, {"type": "object", "description": MARK}
    schema_id = admin.register_schema(document, type="owners_note").schema_id
    admin.register_schema(document, type="spare_schema")
    for name in (AGENT, "spare_agent"):
        admin.register_agent(name, description=MARK, offer_as_tool=True)
    for name in ("owners_secret", "spare_secret"):
        admin.put_secret(name, MARK, description=MARK)
    nodes = [{"node_id": "owners_node", "agent_type": AGENT, "approval": {"description": MARK}}]
    for name in ("owners_flow", "spare_flow"):
        admin.publish_flow(json.dumps({"flow_id": name, "description": MARK, "nodes": nodes}).encode())
    admin.save_user("dana", roles=["approver"], grants=[f"flow:{MARK}"])
    run = admin.start_run("owners_flow", data)
    [approval] = admin.list_approvals(run_id=run.run_id)
    task = admin.submit_task(AGENT, data, metadata=data)
    return {
        "schema_id": schema_id,
        "context_id": admin.create_context(schema_id, data, domain="owners", readers=["*"]).context_id,
        "agent_type": AGENT,
        "credential_id": admin.create_token("agent-token", AGENT).credential.credential_id,
        "task_id": task.task_id,
        "webhook_id": admin.create_webhook(task.task_id, Webhook(WEBHOOK_URL, token=MARK)).webhook_id,
        "artifact_id": admin.upload_artifact(MARK.encode(), filename=MARK, readers=["*"]).artifact_id,
        "flow_id": "owners_flow",
        "run_id": run.run_id,
        "node_id": "owners_node",
        "approval_id": approval.approval_id,
        "secret": "owners_secret",
        "user": "dana",
        "webhook_url": WEBHOOK_URL,
        "spare_key": generate_key().public_key.pem,
        **{name: name for name in ("spare_agent", "spare_flow", "spare_schema", "spare_secret")},
    }


def _equip(admin, url):
    for name in ("owners_shop", "spare"):
        admin.register_tool_server(name, url)
    admin.set_tool_policy("owners_shop__pay", business_key="$.arguments.order_id")
    admin.register_agent("frozen_agent")
    admin.freeze("frozen_agent", reason=MARK)
    return {
        "tool_url": url,
        "server": "owners_shop",
        "tool": "owners_shop__pay",
        "call_id": admin.call_tool("owners_shop__pay", {"order_id": MARK}).call_id,
        "resource": next(admin.list_resources(server="owners_shop")).uri,
        "prompt_name": next(admin.list_prompts(server="owners_shop")).name,
    }
