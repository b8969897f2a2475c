"""Versions, rollback, canaries and FLOW_UPDATED."""

import asyncio
import json
from collections import Counter

import grpc
import pytest

from tests.flows.support import definition, edge, entry, node
from tests.tasks.support import collect, take, unique
from waypost import errors
from waypost.v1 import flow_definition_pb2, flows_pb2, flows_pb2_grpc


def saying(flow_id, word, *nodes, **rest):
    return {"flow_id": flow_id, "nodes": list(nodes) or [node("a")], "result_mapping": word, **rest}


async def test_a_run_keeps_its_version_while_new_runs_get_the_new_one(team):
    flow, held = unique("flow"), node("a", approval={})
    await team.admin.publish_flow(saying(flow, "old", held))
    early = await team.admin.start_run(flow)
    assert (await team.admin.publish_flow(saying(flow, "new"))).version == 2
    assert (await team.admin.publish_flow(saying(flow, "new"))).latest_version == 2
    await (await team.approver()).approve(entry(early, "a").approval_id)
    runs = [await team.finished(early), await team.admin.run_flow(flow)]
    assert [(run.flow_version, run.result) for run in runs] == [(1, "old"), (2, "new")]
    assert (await team.admin.get_flow(flow, version=1)).definition == saying(flow, "old", held)
    assert (await (await team.client_of(await team.agent())).get_flow(flow)).definition is None
    logged = [json.loads(line) for line in team.broker.log_path.read_text().splitlines() if flow in line]
    assert [line["live_version"] for line in logged if line["event"] == "flow_updated"] == [1, 2]


async def test_canary_release_and_rollback_each_tell_subscribers(team):
    flow = unique("flow")

    async def results(count=1):
        return Counter(
            run.result for run in await asyncio.gather(*(team.admin.run_flow(flow) for _ in range(count)))
        )

    await team.admin.publish_flow(saying(flow, "one"))
    subscriber = (await team.client_of(await team.agent())).watch_flow(flow)
    assert (await anext(subscriber)).live_version == 1
    await team.admin.publish_flow(saying(flow, "two"), canary_percent=20)
    # Outside this range once in a billion times.
    assert 15 <= (await results(300))["two"] <= 110
    await team.admin.roll_back_flow(flow)
    assert await results(30) == {"one": 30}
    await team.admin.publish_flow(saying(flow, "three"), canary_percent=1)
    await team.admin.release_flow(flow)
    assert await results(10) == {"three": 10}
    await team.admin.roll_back_flow(flow)
    assert await results() == {"one": 1}
    with pytest.raises(errors.InvalidTransition):
        await team.admin.roll_back_flow(flow)
    assert [(e.type, e.cause, e.live_version, e.canary_version) for e in await take(subscriber, 5)] == [
        ("FLOW_UPDATED", *rest)
        for rest in (
            ("published", 1, 2),
            ("rolled-back", 1, 0),
            ("published", 1, 3),
            ("released", 3, 0),
            ("rolled-back", 1, 0),
        )
    ]
    assert [version.version for version in await collect(team.admin.list_flow_versions(flow))] == [3, 2, 1]
    assert flow in [listed.flow_id for listed in await collect(team.admin.list_flows())]


async def test_of_two_edits_on_one_base_the_second_is_refused(team):
    flow = unique("flow")
    edits = [team.admin.publish_flow(saying(flow, word), base_version=0) for word in ("mine", "yours")]
    outcomes = await asyncio.gather(*edits, return_exceptions=True)
    [refusal] = [outcome for outcome in outcomes if isinstance(outcome, errors.VersionConflict)]
    assert refusal.current_version == 1


async def test_a_flows_terms_as_an_agent_follow_the_live_version(team):
    flow, schema, caller = unique("flow"), await team.schema(["n"]), await team.client_of(await team.agent())
    await team.admin.publish_flow(saying(flow, "open"))
    strict = saying(flow, "strict", input_schema=schema, allowed_callers=["someone"])
    with pytest.raises(errors.InvalidRequest, match="canary"):
        await team.admin.publish_flow(strict, canary_percent=5)
    await team.admin.publish_flow(strict)
    with pytest.raises(errors.SchemaViolation):
        await team.admin.start_run(flow, {})
    for refused in (caller.start_run(flow, {"n": 1}), caller.publish_flow(strict)):
        with pytest.raises(errors.PermissionDenied):
            await refused
    await team.admin.roll_back_flow(flow)
    assert (await caller.run_flow(flow)).result == "open"


async def test_a_flow_does_not_turn_an_unsigned_call_into_a_signed_one(team):
    agent = await team.hire()
    flow = await team.flow([node("a", agent)])
    await team.admin.register_agent(agent, require_signatures=True)
    assert entry(await team.admin.run_flow(flow), "a").error.reason == "SIGNATURE_REQUIRED"
    assert [problem.code for problem in await team.admin.check_flow(definition([node("a", agent)]))] == [
        "not-allowed"
    ]


async def test_a_generated_stub_can_publish_the_definition_as_a_message(team):
    given = flow_definition_pb2.FlowDefinition(
        flow_id=unique("flow"),
        nodes=[node("a", input_mapping=b'{"n": 1}'), node("b")],
        edges=[edge("a", "b")],
    )
    async with grpc.aio.insecure_channel(team.broker.address) as channel:
        await flows_pb2_grpc.FlowServiceStub(channel).PublishFlow(
            flows_pb2.PublishFlowRequest(definition=given),
            metadata=[("authorization", f"Bearer {team.broker.admin_token}")],
        )
    assert (await team.admin.run_flow(given.flow_id)).result == {"n": 1}
