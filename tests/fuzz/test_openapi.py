"""Requests that schemathesis makes from /openapi.json: no 500, no hang, and each reply as it is described.

FUZZ_EXAMPLES and FUZZ_SEED give a longer or another run.
"""

import json
import os
import random
from functools import cache, partial
from urllib.parse import quote

import hypothesis
import jwt
import pytest
import requests
import schemathesis
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks

from tests.access.rules import RPCS
from tests.access.world import CONFIG, Holder, World
from tests.conftest import running_broker
from tests.forking import ForkedBroker
from tests.fuzz.confinement import aimed_at, confine
from tests.fuzz.extremes import extreme_values, laid_over
from tests.mcp.support import Upstream
from tests.trust.wire import PATIENCE
from waypost import Webhook
from waypost_broker import protojson
from waypost_broker.edges.rest.bindings import BINDINGS, WHOLE_MESSAGE

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 2))
SEED = int(os.environ.get("FUZZ_SEED", 1))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
# These spoil what the others need, so they come last, in this order.
LAST = ("SetToolPolicy", "Cancel", "Revoke", "Delete", "Freeze")
BY_ANOTHER_PERSON = ("Approve", "Reject", "ResolveToolCall")
GOOD_FIELDS = {
    "CallTool": {"arguments": b'{"order_id": "1"}'},
    "CreateTenant": {"name": "another"},
    "DeliverDecision": {"input_hash": "{input_hash}"},
}
BRIEFLY = 0.01


@cache
def described(document):
    """The API, in which a message may hold no field but those described."""
    closed = json.loads(document)
    for message in closed["components"]["schemas"].values():
        message["additionalProperties"] = False
    return schemathesis.openapi.from_dict(closed)


@cache
def generated(document, verb, path):
    """Valid and invalid cases, made once for both stores."""
    cases, operation = [], described(document)[path][verb]
    # Any text is a valid part of a path, and the search for one that is not takes long.
    any_path = {parameter.name: "unknown" for parameter in operation.path_parameters}
    invalid = operation.as_strategy(GenerationMode.NEGATIVE, path_parameters=any_path)
    for strategy in (operation.as_strategy(), invalid):

        @hypothesis.seed(SEED)
        @hypothesis.settings(
            max_examples=EXAMPLES,
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(strategy)
        def keep(case):
            cases.append(case)

        try:
            keep()
        except (hypothesis.errors.Unsatisfiable, schemathesis.core.control.SkipTest):
            # Some operations take nothing that could be wrong.
            assert strategy is invalid
    return cases


class Trial:
    def __init__(self, world, holder, admin, session):
        self.world, self.holder, self.admin, self.session = world, holder, admin, session
        self.document = session.get(f"{world.broker.url}/openapi.json").content
        self.random = random.Random(SEED)
        self.failures, self.served = [], set()

    def run(self, binding):
        self.renew(binding.method)
        good = self.good_request(binding)
        self.send(binding, good, usual_role(binding))
        self.renew(binding.method)
        good, changes = self.good_request(binding), list(extreme_changes(binding))
        for case in generated(self.document, binding.verb, binding.path):
            parts = {"path_parameters": case.path_parameters, "query": case.query, "body": case.body}
            wild = aimed_at(self.holder.url, parts | {"headers": dict(case.headers)})
            if self.random.random() < 0.7:
                wild["path_parameters"] = good["path_parameters"]
            self.send(binding, wild, self.any_role(binding), case.media_type)
            # Most of a generated request is refused at its first field, so each is also tried alone.
            for part, members in wild.items():
                if isinstance(members, dict):
                    changes += [{part: {name: value}} for name, value in members.items()]
        for change in self.random.sample(changes, min(len(changes), 2 * EXAMPLES**2)):
            self.send(binding, laid_over(good, aimed_at(self.holder.url, change)), self.any_role(binding))

    def any_role(self, binding):
        roles = sorted(self.world.owner.tokens)
        return usual_role(binding) if self.random.random() < 0.85 else self.random.choice(roles)

    def renew(self, method):
        """Earlier requests may have ended or changed what this one names."""
        ids, admin, fields = self.world.ids, self.admin, method.descriptor.input_type.fields_by_name
        if "context_id" in fields:
            ids["context_id"] = admin.create_context(ids["schema_id"], {}).context_id
        if "run_id" in fields or "approval_id" in fields:
            ids["run_id"] = admin.start_run(ids["flow_id"], {}).run_id
            [approval] = admin.list_approvals(run_id=ids["run_id"])
            ids["approval_id"], ids["input_hash"] = approval.approval_id, approval.input_hash
        if "artifact_id" in fields:
            ids["artifact_id"] = admin.upload_artifact(b"content", readers=["*"]).artifact_id
        if "webhook_id" in fields:
            ids["task_id"] = admin.submit_task(ids["agent_type"], {}).task_id
            ids["webhook_id"] = admin.create_webhook(ids["task_id"], Webhook(self.holder.url)).webhook_id
        if "attempt" in fields or method.name == "ResumeTask":
            ids["task_id"] = admin.submit_task("holder", {}).task_id
            self.world.owner.tokens["task"] = self.token_of(ids["task_id"])
        if method.name == "ResumeTask":
            self.session.post(
                f"{self.world.broker.url}/v1/tasks/{ids['task_id']}/reports",
                json={"attempt": 1, "input_required": {"parts": [{"text": "Which?"}]}},
                headers={
                    "Authorization": f"Bearer {self.world.owner.tokens['task']}",
                    "Idempotency-Key": ids["task_id"],
                },
            ).raise_for_status()

    def token_of(self, task_id):
        """The mock also gets other tasks, and webhooks' posts, which have no token."""
        while True:
            token = self.holder.tokens.get(timeout=PATIENCE)
            if token and task_id in jwt.decode(token, options={"verify_signature": False}).values():
                return token

    def good_request(self, binding):
        name = binding.method.name
        given = RPCS[name].fields if name in RPCS else {}
        request = self.world.request(name, given | GOOD_FIELDS.get(name, {}))
        plain = json.loads(protojson.encode(request))
        fields = {field.name: plain[field.name] for field, _ in request.ListFields()}
        parts = {"path_parameters": {name: fields.pop(name) for name in binding.path_fields}}
        if binding.body == WHOLE_MESSAGE:
            return parts | {"query": {}, "headers": {}, "body": fields}
        body = schemathesis.core.NOT_SET
        if binding.body:
            content = getattr(request, binding.body)
            body = content if binding.method.is_transfer else json.loads(content)
        query = {name: fields[name] for name in binding.query_fields if name in fields}
        return parts | {"query": query, "headers": {}, "body": body}

    def send(self, binding, parts, role, media_type=None):
        operation = described(self.document)[binding.path][binding.verb]
        if binding.body and not media_type:
            media_type = "application/octet-stream" if binding.method.is_transfer else "application/json"
        case = operation.Case(**without_waits(binding, parts), media_type=media_type)
        tokens = self.world.owner.tokens
        try:
            sent = case.as_transport_kwargs(self.world.broker.url)
            sent["headers"]["Authorization"] = f"Bearer {tokens[role]}"
            if binding.method.name == "ReportTask":
                sent["headers"].setdefault("Idempotency-Key", str(self.random.random()))
            with self.session.request(**sent, stream=True, timeout=PATIENCE, allow_redirects=False) as reply:
                if reply.headers["Content-Type"].startswith("text/event-stream"):
                    reply._content = next(reply.iter_content(None), b"")
                    reply._content_consumed = False
                case.validate_response(reply, checks=CHECKS)
        except (requests.exceptions.InvalidHeader, UnicodeEncodeError):
            return  # HTTP cannot carry it.
        except (FailureGroup, requests.RequestException) as failure:
            causes = [str(cause)[:500] for cause in getattr(failure, "exceptions", [failure])]
            self.failures.append(f"{binding.verb} {binding.path} as {role}: {parts!r:.700} {causes}")
        else:
            if reply.ok:
                self.served.add(binding.method.name)


def turn(binding):
    return next((rank for rank, verb in enumerate(LAST) if binding.method.name.startswith(verb)), -1)


def usual_role(binding):
    return "approver" if binding.method.name in BY_ANOTHER_PERSON else "admin"


def extreme_changes(binding):
    request = binding.method.descriptor.input_type
    places = {"query": binding.query_fields, "path_parameters": binding.path_fields}
    if binding.body == WHOLE_MESSAGE:
        places["body"] = {
            field.name: field for field in request.fields if field.name not in binding.path_fields
        }
    elif binding.body and not binding.method.is_transfer:
        yield from ({"body": value} for value in extreme_values(request.fields_by_name[binding.body]))
    for part, fields in places.items():
        for name, field in fields.items():
            for value in extreme_values(field):
                if part == "body":
                    yield {part: {name: value}}
                elif part == "query":
                    yield {part: {name: value if isinstance(value, str | list) else json.dumps(value)}}
                elif value:
                    yield {part: {name: quote(value, safe="")}}
    if binding.method.is_transfer and binding.method.streams:
        yield from ({"headers": {"Range": f"bytes={span}"}} for span in ("0-0", "-1", "99-", "9" * 19 + "-"))


def without_waits(binding, parts):
    """A call that was asked to wait has not hung."""
    name = "deadline_seconds" if binding.method.name == "ExecuteContext" else "wait_seconds"
    part = "body" if binding.body == WHOLE_MESSAGE else "query"
    if name in binding.method.descriptor.input_type.fields_by_name and isinstance(parts[part], dict):
        return parts | {part: parts[part] | {name: BRIEFLY}}
    return parts


@pytest.mark.timeout(200 * EXAMPLES)
def test_generated_requests_get_the_replies_that_are_described(new_database, monkeypatch):
    config = CONFIG | {
        "server": {"keepalive_seconds": 0.02},
        "webhooks": {"allow_public": False, "allowed_private_hosts": ["127.0.0.1"]},
    }
    with Upstream() as upstream, Holder() as holder, requests.Session() as session:
        session.trust_env = False
        monkeypatch.setattr(
            ForkedBroker, "prepare", staticmethod(partial(confine, [upstream.url, holder.url]))
        )
        with (
            running_broker(config=config, database_url=new_database()) as broker,
            broker.blocking_client() as admin,
        ):
            world = World(broker, upstream.url, holder, "default", "acme")
            world.ids |= {"webhook_url": holder.url, "tenant": "acme", "spare_schema": "new_schema"}
            trial = Trial(world, holder, admin, session)
            for binding in sorted(BINDINGS, key=turn):
                trial.run(binding)
    assert not trial.failures, "\n".join(trial.failures)
    assert len(trial.served) > 0.8 * len(RPCS), "too few requests got past the first checks"
