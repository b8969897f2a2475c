"""Simulation and replay."""

import pytest

from tests.flows.support import crash, definition, edge, entry, node, states
from tests.tasks.support import collect, unique
from waypost import errors


async def test_a_simulation_calls_no_agent_and_marks_its_samples(team):
    typed = await team.hire(
        output_schema=await team.schema(["city"], city={"type": "string", "examples": ["Oslo"]})
    )
    untyped = await team.hire()
    flow = await team.flow(
        [
            node("a", typed),
            node("b", untyped, input_mapping={"to": "$.a.output.city"}),
            node("c", untyped, input_mapping={"n": "$.b.output.scores[0] * 2"}),
        ],
        [edge("a", "b"), edge("b", "c")],
    )
    simulation = await team.admin.simulate_flow(flow, {"x": 1}, outputs={"c": "given"})
    assert [(e.input, e.output, e.sampled) for e in simulation.node_trace] == [
        ({"x": 1}, {"city": "Oslo"}, True),
        ({"to": "Oslo"}, {"scores": [1]}, True),
        ({"n": 2}, "given", False),
    ]
    assert (simulation.result, await collect(team.admin.list_tasks(agent_type=untyped))) == ("given", [])
    assert await collect(team.admin.list_runs(flow_id=flow)) == []
    assert (
        entry(await team.admin.simulate_flow(flow, outputs={"a": {}}), "a").error.reason == "SCHEMA_VIOLATION"
    )
    with pytest.raises(errors.InvalidRequest, match="names no node"):
        await team.admin.simulate_flow(flow, outputs={"d": {}})


async def test_a_draft_can_be_taken_down_each_of_its_edges(team):
    triggers = {
        "success": True,
        "error": True,
        "timeout": True,
        "rejected": True,
        "expired": True,
        "custom_event": "alarm",
    }
    draft = definition(
        [node("a", await team.agent(), approval={}), *map(node, triggers)],
        [edge("a", name, **{f"on_{name}": value}) for name, value in triggers.items()],
    )

    async def reached(**assumed):
        simulation = await team.admin.simulate_flow(draft["flow_id"], draft=draft, **assumed)
        return [name for name in triggers if states(simulation)[name] == "completed"]

    for outcome in ("error", "timeout", "rejected", "expired"):
        assert await reached(outcomes={"a": outcome}) == [outcome]
    assert await reached(events={"a": {"alarm": {}}}) == ["success", "custom_event"]


async def test_a_live_simulation_calls_agents_once_and_none_behind_an_approval(team):
    real, payer = await team.hire({"real": True}), await team.hire()
    flow = await team.flow(
        [node("a", real), node("gate", approval={}), node("pay", payer), node("after", payer)],
        [edge("a", "gate"), edge("gate", "pay"), edge("pay", "after")],
    )
    key = unique("key")
    first, second = [
        await team.admin.simulate_flow(flow, {}, live=True, idempotency_key=key) for _ in range(2)
    ]
    assert first == second
    assert (entry(first, "pay").input, entry(first, "pay").sampled) == ({"real": True}, True)
    assert (len(team.seen[real]), team.seen[payer]) == (1, [])


async def test_replay_lists_the_runs_whose_path_input_or_result_would_change(team):
    async def score(task):
        return {"risk": task.input["risk"]} if task.input["risk"] else await crash(task)

    scorer, clerk = await team.hire(score), await team.hire("handled")
    flow = unique("flow")

    def version(threshold=50, **rest):
        nodes = [node("score", scorer), node("review", clerk, **rest)]
        return definition(
            nodes, [edge("score", "review", when=f"$.score.output.risk > {threshold}")], flow_id=flow
        )

    await team.admin.publish_flow(version())
    runs = {risk: (await team.admin.run_flow(flow, {"risk": risk})).run_id for risk in (0, 10, 40, 90)}
    called = len(team.seen[scorer])
    same = await team.admin.replay_flow(flow, version())
    assert (same.replayed, same.changed_runs) == (4, ())
    [stricter] = (await team.admin.replay_flow(flow, version(30))).changed_runs
    assert (stricter.run_id, stricter.before.path, stricter.after.path) == (
        runs[40],
        ("score",),
        ("score", "review"),
    )
    assert (stricter.path_changed, stricter.result_changed, stricter.sampled_nodes) == (
        True,
        True,
        ("review",),
    )
    [remapped] = (await team.admin.replay_flow(flow, version(input_mapping={"n": 1}))).changed_runs
    assert (remapped.run_id, remapped.changed_inputs, remapped.path_changed) == (runs[90], ("review",), False)
    assert len(team.seen[scorer]) == called


async def test_a_sample_suits_a_condition_that_is_a_bare_path(team):
    agent = await team.agent()
    flow = await team.flow([node("a", agent), node("b", agent)], [edge("a", "b", when="$.a.output.faulty")])
    assert (await team.admin.simulate_flow(flow, {})).result == {"faulty": False}
