"""What is refused at publish, and where it is said to be."""

import json
from pathlib import Path

import jsonschema_rs
import pytest

from tests.flows.support import definition, edge, node
from tests.outbound.support import one_store
from waypost import errors

pytestmark = one_store

SCHEMA_FILE = Path(__file__).parents[2] / "docs" / "flow.schema.json"


@pytest.fixture
async def agents(team):
    """`source` gives a name, a count and a secret. `target` needs a number."""
    output = await team.schema(
        ["name"], name={"type": "string"}, count={"type": "number"}, secret={"type": "number"}
    )
    takes = await team.schema(["amount"], amount={"type": "number"}, label={"type": "string"})
    return await team.agent(output_schema=output), await team.agent(supported_schemas=[takes])


async def found(team, *flow, **rest):
    return {
        (problem.code, problem.location) for problem in await team.admin.check_flow(definition(*flow, **rest))
    }


async def test_all_problems_come_back_together_with_their_places(team, agents):
    source, target = agents
    broken = definition(
        [
            node("a", source, tiemout_seconds=1),
            node("b", target, input_mapping={"amount": "$.a.output.name", "label": "$.a.output.nmae"}),
            node("c", target, input_mapping={"label": "x"}, when="$.a.output.count >"),
            node("d", source + "x", join="some"),
            node("e"),
            node("f"),
        ],
        [
            edge("a", "b", on_error="retry(0)"),
            edge("a", "c"),
            edge("a", "d"),
            edge("e", "f"),
            edge("f", "e"),
            edge("a", "z"),
        ],
    )
    with pytest.raises(errors.InvalidFlow) as refusal:
        await team.admin.publish_flow(broken)
    problems = {
        (problem["code"], problem["location"]): problem for problem in refusal.value.details["problems"]
    }
    assert problems.keys() == {
        ("unknown-key", "/nodes/0/tiemout_seconds"),
        ("type-mismatch", "/nodes/1/input_mapping/amount"),
        ("unknown-path", "/nodes/1/input_mapping/label"),
        ("unmapped-field", "/nodes/2/input_mapping/amount"),
        ("bad-expression", "/nodes/2/when"),
        ("unknown-agent", "/nodes/3/agent_type"),
        ("bad-value", "/nodes/3/join"),
        ("bad-retry", "/edges/0/on_error"),
        ("unbounded-cycle", "/edges/4"),
        ("unknown-node", "/edges/5/to"),
    }
    mismatch = problems["type-mismatch", "/nodes/1/input_mapping/amount"]
    assert (mismatch["message"], mismatch["node_id"]) == ("Type mismatch: string -> number", "b")
    assert problems["bad-expression", "/nodes/2/when"]["column"] == 18
    assert source in problems["unknown-agent", "/nodes/3/agent_type"]["message"]
    with pytest.raises(errors.NotFound):
        await team.admin.get_flow(broken["flow_id"])


@pytest.mark.parametrize(
    ("nodes", "edges", "expected"),
    [
        (
            "ab",
            [edge("a", "b", on_success=False)],
            {("dead-edge", "/edges/0"), ("unreachable-node", "/nodes/1")},
        ),
        ("abc", [edge("a", "b")], {("unreachable-node", "/nodes/2")}),
        ("ab", [edge("a", "b", max_rounds=2)], {("bad-loop", "/edges/0/max_rounds")}),
        (
            "abc",
            [edge("a", "b"), edge("b", "c"), edge("b", "a", max_rounds=2), edge("c", "b", max_rounds=2)],
            {("bad-loop", "/edges/3")},
        ),
        (
            "abc",
            [edge("a", "b"), edge("a", "c"), edge("b", "a", max_rounds=2), edge("c", "a", max_rounds=2)],
            set(),
        ),
        ("ab", [edge("a", "b", when="$.b.output.x")], {("unknown-path", "/edges/0/when")}),
        ("ab", [edge("a", "b", when="$.a.result")], {("unknown-path", "/edges/0/when")}),
        ("ab", [edge("a", "b", on_error=3)], {("bad-value", "/edges/0/on_error")}),
        (
            "abc",
            [edge("a", "b", on_error="retry(2)"), edge("a", "c", on_error="retry(3)")],
            {("bad-retry", "/edges/1/on_error")},
        ),
        ("aa", [], {("duplicate-node", "/nodes/1/node_id")}),
        (["input"], [], {("bad-value", "/nodes/0/node_id")}),
        ([], [], {("missing-value", "/nodes")}),
    ],
)
async def test_the_shape_of_a_flow(team, nodes, edges, expected):
    assert await found(team, map(node, nodes), edges) == expected


async def test_an_output_that_is_passed_on_unmapped_must_fit_too(team, agents):
    nodes = [node("a", agents[0]), node("via"), node("b", agents[1])]
    assert await found(team, nodes, [edge("a", "via"), edge("via", "b")]) == {
        ("unmapped-field", "/nodes/2/input_mapping")
    }


@pytest.mark.parametrize(
    ("source", "via", "reads", "leaks"),
    [
        ({}, {}, "$.a.output.secret", True),
        ({}, {}, "$.a.output", False),
        ({}, {}, "$.via.output.secret", True),
        ({}, {}, "$.via.output", True),
        ({}, {}, "$.via.output.count", False),
        ({}, {"input_mapping": {"x": "$.a.output.secret + 1", "y": 1}}, "$.via.output.x", True),
        ({}, {"input_mapping": {"x": "$.a.output.secret + 1", "y": 1}}, "$.via.output.y", False),
        ({"context_mapping": {"kept": "$.a.output"}}, {}, "$.context", True),
        ({"context_mapping": {"kept": "$.a.output"}}, {}, "$.context.other", False),
        ({}, {"context_mapping": {"kept": "$.via.output.secret"}}, "$.context.kept", True),
    ],
)
async def test_a_filtered_field_reaches_the_target_by_no_route(team, agents, source, via, reads, leaks):
    nodes = [
        node("a", agents[0], **source),
        node("via", **via),
        node("t", await team.agent(), input_mapping={"x": reads}),
    ]
    edges = [edge("a", "t", filter={"include": ["name", "count"]}), edge("a", "via"), edge("via", "t")]
    assert await found(team, nodes, edges) == (
        {("filtered-field", "/nodes/2/input_mapping/x")} if leaks else set()
    )


async def test_a_misspelt_filter_is_refused(team, agents):
    edges = [edge("a", "t", filter={"exclude": ["secrte"]})]
    assert await found(team, [node("a", agents[0]), node("t")], edges) == {
        ("unknown-path", "/edges/0/filter/exclude/0")
    }


async def test_the_agent_after_an_approval_node_gets_only_what_was_approved(team):
    payer, gate = await team.agent(), node("gate", approval={})
    reads_context = node("pay", payer, input_mapping={"amount": "$.context.amount"})
    assert await found(
        team, [gate, node("via"), reads_context], [edge("gate", "via"), edge("via", "pay")]
    ) == {("unapproved-input", "/nodes/2/input_mapping/amount")}
    around = [edge("a", "gate"), edge("gate", "pay"), edge("a", "pay")]
    assert await found(team, [node("a"), gate, node("pay", payer)], around) == {
        ("unapproved-input", "/edges/1")
    }


async def test_yaml_as_people_save_it_and_a_bare_approval_key(team):
    head = "\ufeff# A refund\n---\nflow_id: yaml_refund\n\n"
    text = (head + "nodes:\n  - node_id: 审批\n    join: ALL\n    approval:\n").replace("\n", "\r\n")
    run = await team.admin.run_flow((await team.admin.publish_flow(text)).flow_id)
    assert run.state == "input-required"


@pytest.mark.parametrize(
    "document",
    ["[]", "7", '{"nodes": [null, 3]}', '{"flow_id": "a\\u0000", "nodes": {}, "edges": [[]], "stop": []}'],
)
async def test_a_document_of_another_shape_gets_problems_and_no_fault(team, document):
    assert await team.admin.check_flow(document)


async def test_a_flow_cannot_take_an_agents_name_or_be_too_large(team):
    assert await found(team, [node("a")], flow_id=await team.agent()) == {("name-taken", "/flow_id")}
    assert await found(team, [node(f"n{n}") for n in range(201)]) == {("bad-value", "/nodes")}


async def test_the_published_json_schema_is_current_and_agrees_with_the_broker(team):
    schema = await team.admin.get_flow_schema()
    assert schema == json.loads(SCHEMA_FILE.read_text()), "run: waypost flows schema > docs/flow.schema.json"
    good = definition([node("a", approval={}), node("b", join="any")], [edge("a", "b", on_error="retry(2)")])
    for document, valid in (
        (good, True),
        (good | {"nodez": []}, False),
        (good | {"edges": [{"from": "a"}]}, False),
    ):
        assert (
            jsonschema_rs.is_valid(schema, document) == (not await team.admin.check_flow(document)) == valid
        )
