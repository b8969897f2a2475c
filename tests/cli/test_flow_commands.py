"""Flows, runs, approvals and users. The CLI is slow to start, so the SDK does what is not under test."""

import json
import re
import subprocess
import sys

import pytest

from tests.cli.support import QuickShell
from tests.conftest import running_broker
from tests.flows.support import edge, node
from tests.tasks.support import unique

PASSWORD = "correct horse battery"


@pytest.fixture(scope="module")
def broker():
    """A dev broker still checks any credential that it is given, so one broker serves both kinds of call."""
    with running_broker(dev=True) as broker:
        yield broker


@pytest.fixture(scope="module")
def cli(broker):
    return QuickShell(broker)


@pytest.fixture(scope="module")
def admin(broker):
    with broker.blocking_client() as client:
        client.register_agent("absent")
        yield client


def refund(flow_id, above=0):
    """No node has an agent, so a run needs no worker."""
    approval = {"description": "Refund it?", "when": "$.input.amount > 100"}
    return {
        "flow_id": flow_id,
        "nodes": [{"node_id": "inspect"}, {"node_id": "pay", "approval": approval}],
        "edges": [edge("inspect", "pay", when=f"$.input.amount > {above}")],
    }


def test_every_problem_of_a_flow_is_listed_with_its_place(cli):
    definition = "{flow_id: bad, nodes: [{node_id: a, agent_type: nobody, when: 1 > >}]}"
    *problems, count = cli("flows", "check", "-", stdin=definition, status=1).splitlines()
    assert sorted(problems) == [
        '/nodes/0/agent_type (node a): there is no agent "nobody" [unknown-agent]',
        '/nodes/0/when, column 5 (node a): expected a value, but found ">" [bad-expression]',
    ]
    assert count == "The flow has 2 problems."


def test_a_draft_is_tried_published_as_a_canary_released_and_rolled_back(cli, admin, tmp_path):
    flow_id = unique("refund")
    admin.publish_flow(refund(flow_id))
    run = admin.run_flow(flow_id, {"amount": 5})
    draft = tmp_path / "draft.json"
    draft.write_text(json.dumps(refund(flow_id, above=50)))

    trial = cli("flows", "simulate", draft, '{"amount": 300}', "--outcomes", '{"pay": "rejected"}', status=1)
    assert trial.startswith('inspect  completed\n  input     {"amount": 300}\n')
    assert "APPROVAL_REJECTED" in trial
    assert cli("flows", "replay", draft, status=3).splitlines() == [
        run.run_id,
        "  was       inspect > pay",
        "  would be  inspect",
        "1 of 1 run would change.",
    ]

    assert cli("flows", "publish", draft, "--canary-percent", 10, "--base-version", 1).endswith(
        "as version 2. New runs get version 1, and 10% of them version 2.\n"
    )
    assert cli("flows", "release", flow_id) == "New runs get version 2.\n"
    assert cli("flows", "rollback", flow_id) == "New runs get version 1.\n"
    assert cli.json("flows", "get", flow_id, "--version", 2, "--definition") == refund(flow_id, above=50)


def test_a_run_stops_for_a_person_who_signs_in_and_approves(cli, admin):
    flow_id = admin.publish_flow(refund(unique("refund"))).flow_id
    held = cli("runs", "start", flow_id, '{"amount": 300, "to": "a\u202eb"}', "--wait", status=3)
    run_id = re.search(r"`waypost runs explain (\w+)`", held)[1]
    approval_id = re.search(r"waypost approvals approve\|reject (\w+)", cli("runs", "explain", run_id))[1]

    cli("users", "add", "Dana", "--role", "approver", stdin=PASSWORD + "\n")
    as_dana = ("--token", cli("users", "sign-in", "dana", stdin=PASSWORD + "\r\n").strip())
    shown = cli("approvals", "get", approval_id, *as_dana)
    assert shown.endswith('input:\n{\n  "amount": 300,\n  "to": "a\\u202eb"\n}\n')

    with cli.start("runs", "watch", run_id) as watch:
        try:
            assert any("input-required" in line for line in watch.stdout)
            assert cli("approvals", "approve", approval_id, *as_dana).endswith("is approved by user:dana.\n")
            assert "node  pay  completed" in watch.stdout.read()
            assert watch.wait() == 0
        finally:
            watch.kill()


def test_a_dev_user_is_the_second_person_for_a_held_task(cli, admin):
    options = ("--approver", "bob", "--token-budget", 5, "--dev-user", "ann")
    task = cli.json("tasks", "submit", "absent", "{}", *options)
    assert (task["state"], task["submitted_by"], task["token_budget"]) == ("input-required", "user:ann", 5)
    [entry] = cli.json("approvals", "list", "--dev-user", "bob")["approvals"]
    assert (entry["task_id"], entry["approvers"]) == (task["task_id"], ["user:bob"])
    assert "is rejected by user:bob" in cli("approvals", "reject", entry["approval_id"], "--dev-user", "bob")
    assert admin.get_task(task["task_id"]).state == "rejected"


def test_a_stuck_run_is_explained_and_an_operator_steps_in(cli, admin):
    flow_id = admin.publish_flow({"flow_id": unique("stuck"), "nodes": [node("fetch", "absent")]}).flow_id
    first = admin.start_run(flow_id, {}).run_id
    assert "fetch waits for an agent that is not there" in cli("runs", "explain", first)
    assert cli("runs", "cancel-node", first, "fetch") == f"Canceled fetch. The run {first} is failed.\n"

    retried = cli("runs", "retry-node", first, "fetch")
    second = admin.get_run(first).continued_by
    assert retried.endswith(f"goes on from {first}, which stays failed. The run {second} is working.\n")
    skipped = cli.json("runs", "skip-node", second, "fetch", "--output", '{"n": 1}')
    assert (skipped["state"], skipped["result"]) == ("completed", {"n": 1})


def test_a_taken_name_is_refused_before_a_password_is_asked_for(cli, admin):
    admin.save_user("omar", roles=["approver"])
    assert cli("users", "add", "Omar", "--role", "admin", status=1).startswith("ALREADY_EXISTS")
    disabled = cli.json("users", "disable", "omar")
    assert (disabled["disabled"], disabled["roles"]) == (True, ["approver"])


def test_the_commands_do_not_import_the_broker():
    script = "import sys, waypost_broker.cli.groups; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "waypost_broker.cli.runs" in modules
    assert not {"waypost_broker.store", "waypost_broker.gate", "structlog"} & set(modules)
