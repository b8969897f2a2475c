"""The engine on random flows, with random endings in a random order, and no store."""

import json
import random

import pytest

from tests.flows.support import edge, node
from waypost.v1 import nodes_pb2 as pb
from waypost.v1.errors_pb2 import Error
from waypost_broker.config import Limits
from waypost_broker.flows.compiler import compile_plan
from waypost_broker.flows.engine import Engine
from waypost_broker.flows.problems import Problems
from waypost_broker.flows.reading import read_definition

TRIGGERS = [{}] * 4 + [
    {"on_error": True},
    {"on_success": True, "on_error": True},
    {"on_custom_event": "ping"},
]


def random_plan(chance):
    while True:
        names = [f"n{number}" for number in range(chance.randint(2, 8))]
        nodes = [
            node(name, chance.choice(["agent"] * 4 + [None]), join=chance.choice(["all", "all", "any"]))
            for name in names
        ]
        edges = []
        for _ in range(chance.randint(1, 12)):
            source, target = sorted(chance.sample(names, 2))
            when = chance.choice([{}, {"when": f"default($.{source}.output.flag, false)"}])
            edges.append(edge(source, target, **chance.choice(TRIGGERS), **when))
            if chance.random() < 0.2:
                again = f"default($.{target}.output.again, false)"
                edges.append(edge(target, source, max_rounds=3, when=again, **chance.choice(TRIGGERS)))
        problems = Problems()
        plan = compile_plan(
            read_definition({"flow_id": "f", "nodes": nodes, "edges": edges}, problems), problems
        )
        if not problems.found:
            return plan


def play(plan, seed, forgets):
    """The engine at the end, and all facts. With `forgets`, it is rebuilt from them before each step."""
    chance, facts, starts = random.Random(seed), [], []
    engine = Engine(plan, {}, b"{}", Limits())
    engine.begin()
    for _ in range(1000):
        while start := engine.next_start():
            starts.append((start.node.node_id, start.round))
            if not (start.node.any_of or start.node.loop):
                assert all(e.source.node_id not in engine.trace.live or e.event for e in start.node.incoming)
            engine.started(start, task_id=f"task{len(starts)}", input=start.data)
        facts += [fact.SerializeToString() for fact in engine.facts]
        engine.facts.clear()
        if engine.has_ended:
            assert len(starts) == len(set(starts))
            return engine, facts
        if forgets:
            engine = Engine(plan, {}, b"{}", Limits())
            for fact in facts:
                engine.trace.apply(pb.NodeTrace.FromString(fact))
        chosen, roll = plan.nodes[chance.choice(sorted(engine.trace.live))], chance.random()
        if roll < 0.12:
            engine.fail(chosen, Error(reason="AGENT_FAILED"))
        elif roll < 0.3:
            engine.custom_event(chosen, "ping", b"{}")
        elif roll < 0.35:
            engine.restart(chosen, "again")
        else:
            output = {"flag": chance.random() < 0.7, "again": chance.random() < 0.6}
            engine.complete(chosen, json.dumps(output).encode())
    raise AssertionError("the run does not end")


@pytest.mark.parametrize("batch", range(4))
def test_every_run_ends_leaves_no_node_behind_and_needs_nothing_but_its_facts(batch):
    completed = 0
    for seed in range(batch * 400, (batch + 1) * 400):
        plan = random_plan(random.Random(seed))
        engine, facts = play(plan, seed, forgets=False)
        assert facts == play(plan, seed, forgets=True)[1], seed
        if not engine.error:
            completed += 1
            last = [engine.trace.current(node_id) for node_id in plan.nodes]
            assert not engine.trace.live
            assert all(entry.state != pb.NODE_STATE_PENDING for entry in last), seed
            unmended = [
                entry for entry in last if entry.state == pb.NODE_STATE_FAILED and not entry.fired_edges
            ]
            assert all(plan.nodes[entry.node_id].is_contender for entry in unmended), seed
    assert completed > 200
