"""Every RPC, on every edge, with no credential, each role, and another tenant's credentials."""

import pytest

from tests.access.edges import Edges
from tests.access.rules import RPCS
from tests.access.world import World
from tests.outbound.support import one_store
from tests.trust.wire import Wire, unique

each_rpc = pytest.mark.parametrize("name", RPCS)


def outcomes(answers):
    return {answer.outcome for answer in answers.values()}


@each_rpc
def test_each_rpc(world, edges, name):
    rule, owner, outsider = RPCS[name], world.owner, world.outsider
    request, before = world.request(name, rule.fields), world.owners_history()

    assert outcomes(edges.answers(name, request, None)) == {"UNAUTHENTICATED"}
    for role in world.wrong_roles(rule.roles):
        expected = "PERMISSION_DENIED" if role == rule.with_grant else "WRONG_ROLE"
        assert outcomes(edges.answers(name, request, owner.tokens[role])) == {expected}, role

    is_operator = rule.broker_wide and outsider.tenant == "default"
    for role in () if is_operator else rule.roles:
        answer = edges.grpc(name, request, outsider.tokens[role])
        assert answer.outcome != "WRONG_ROLE", role
        assert not world.leaks(answer.content, request.SerializeToString())
    if not is_operator:
        answers = edges.answers(name, request, outsider.key if rule.signed else outsider.tokens["admin"])
        assert outcomes(answers) == {rule.foreign}, answers
        for answer in (*answers.values(), edges.grpc(name, request, outsider.key)):
            assert not world.leaks(answer.content, request.SerializeToString())
    assert world.owners_history() == before


def test_a_tasks_token_finds_no_other_work_of_its_own_tenant(world, edges):
    work = {world.ids[name] for name in ("task_id", "run_id", "call_id", "context_id", "artifact_id")}
    tried = set()
    for name, rule in RPCS.items():
        request = world.request(name, rule.fields)
        if "task" in rule.roles and any(found.encode() in request.SerializeToString() for found in work):
            assert outcomes(edges.answers(name, request, world.owner.tokens["task"])) == {"NOT_FOUND"}, name
            tried.add(name)
    assert tried > {"GetTask", "ReportTask", "GetRun", "GetToolCall", "SubmitTask", "DownloadArtifact"}


@pytest.mark.parametrize("name", ["SearchAudit", "SearchAuditEvents", "ExportCase", "ListArtifacts"])
def test_the_owners_auditor_is_shown_what_the_outsiders_is_not(world, edges, name):
    request = world.request(name, RPCS[name].fields)
    own, other = (edges.grpc(name, request, side.tokens["auditor"]) for side in (world.owner, world.outsider))
    assert world.leaks(own.content, request.SerializeToString())
    assert not world.leaks(other.content, request.SerializeToString())


@one_store
def test_the_requests_name_what_their_owner_does_find(broker, tool_url, holder):
    """Otherwise NOT_FOUND for an outsider would prove nothing."""
    world = World(broker, tool_url, holder, unique("owner"), unique("outsider"))
    with Wire(broker) as wire, Edges(wire) as edges:
        for name, rule in sorted(RPCS.items(), key=lambda entry: entry[1].destroys):
            if not rule.broker_wide:
                credential = world.owner.key if rule.signed else world.owner.tokens["admin"]
                answer = edges.grpc(name, world.request(name, rule.fields), credential)
                assert answer.outcome != rule.foreign or answer.outcome == "OK", (name, answer)
