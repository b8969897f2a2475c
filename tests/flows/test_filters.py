"""Spellings and routes by which a filter could hide less than it seems to."""

import pytest

from tests.flows.support import definition, edge, node
from tests.outbound.support import one_store

pytestmark = one_store


@pytest.mark.parametrize(("field", "written"), [("events", "events"), ("raw", "s.output.raw")])
async def test_a_field_is_hidden_however_it_is_named(team, field, written):
    source, target = await team.hire({field: "hidden", "kept": 1}), await team.hire()
    await team.run([node("s", source), node("t", target)], [edge("s", "t", filter={"exclude": [written]})])
    assert team.inputs(target) == [{"kept": 1}]


@pytest.mark.parametrize("hidden", [{"exclude": ["raw"]}, {"include": ["summary"]}])
async def test_a_filter_on_an_event_edge_names_the_fields_of_the_event(team, hidden):
    async def report(task):
        await task.emit("rain", {"raw": 1, "summary": 2})

    source, target = await team.hire(report), await team.hire()
    await team.run(
        [node("s", source), node("t", target)], [edge("s", "t", on_custom_event="rain", filter=hidden)]
    )
    assert team.inputs(target) == [{"summary": 2}]


async def test_an_error_edge_does_not_lift_the_filter_of_the_way_of_success(team):
    source, target = await team.hire({"raw": 1, "kept": 2}), await team.hire()
    await team.run(
        [node("s", source), node("m", await team.hire()), node("t", target, input_mapping="$.s.output")],
        [edge("s", "m", filter={"exclude": ["raw"]}), edge("m", "t"), edge("s", "t", on_error=True)],
    )
    assert team.inputs(target) == [{"kept": 2}]


async def test_what_would_leak_or_mean_nothing_is_refused(team):
    agent = await team.agent()
    mapping = {"x": "$.j.output.s.raw", "password": "hunter2", "api_key": "$.input.name"}
    nodes = [node("s", agent), node("o", agent), node("j"), node("t", agent, input_mapping=mapping)]
    edges = [edge("s", "j"), edge("o", "j", filter={"include": []}), edge("j", "t", when="")]
    edges.append(edge("s", "t", filter={"exclude": ["raw"]}))
    found = await team.admin.check_flow(definition(nodes, edges))
    assert {(problem.code, problem.location) for problem in found} == {
        ("filtered-field", "/nodes/3/input_mapping/x"),
        ("secret", "/nodes/3/input_mapping/password"),
        ("missing-value", "/edges/1/filter"),
        ("bad-value", "/edges/2/when"),
    }
