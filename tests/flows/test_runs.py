"""Runs on a real broker: branches, joins, mappings, errors, loops and the run's context."""

import asyncio

import pytest

import waypost
from tests.flows.support import crash, echo, edge, entry, hang, node, states
from tests.tasks.support import collect, unique, until
from waypost import errors


async def test_a_chain_passes_each_output_on_and_its_nodes_are_ordinary_tasks(team):
    async def add_one(task):
        return {"n": task.input["n"] + 1}

    adder = await team.hire(add_one)
    run = await team.run([node(name, adder) for name in "abc"], [edge("a", "b"), edge("b", "c")], {"n": 0})
    assert (run.state, run.result, run.input) == ("completed", {"n": 3}, {"n": 0})
    assert [(e.node_id, e.input["n"], e.output["n"]) for e in run.node_trace] == [
        ("a", 0, 1),
        ("b", 1, 2),
        ("c", 2, 3),
    ]
    task = await team.admin.get_task(entry(run, "b").task_id)
    assert (task.parent_task_id, task.node_id, task.submitted_by) == (run.run_id, "b", run.flow_id)
    assert (await team.admin.get_context(run.context_id)).data == {"n": 0}
    events = await collect(team.admin.watch_run(run.run_id))
    assert [event.number for event in events] == list(range(1, 10))
    assert [(e.node.node_id, e.node.state) for e in events if e.node][:2] == [
        ("a", "running"),
        ("a", "completed"),
    ]
    assert events[-1].output == {"n": 3}


async def test_branches_run_at_the_same_time_and_a_join_merges_them(team):
    both = asyncio.Barrier(2)

    async def meet(task):
        await both.wait()
        return {"shared": {task.node_id: 1}, "last": task.node_id}

    agent = await team.hire(meet)
    run = await team.run([node("a", agent), node("b", agent), node("j")], [edge("a", "j"), edge("b", "j")])
    assert run.result == {"shared": {"a": 1, "b": 1}, "last": "b"}


@pytest.mark.parametrize(("amount", "review"), [(50, "skipped"), (5000, "completed")])
async def test_a_branch_that_is_not_taken_is_skipped_and_blocks_no_join(team, amount, review):
    agent = await team.hire()
    run = await team.run(
        [node(name, agent) for name in ("start", "review", "more", "end")],
        [
            edge("start", "review", when="$.input.amount > 1000"),
            edge("review", "more"),
            edge("more", "end"),
            edge("start", "end", when="$.input.amount <= 1000"),
        ],
        {"amount": amount},
    )
    assert states(run) == {"start": "completed", "review": review, "more": review, "end": "completed"}


async def test_an_any_of_join_takes_the_first_success_and_cancels_the_rest(team):
    failed = asyncio.Event()

    async def answer_later(task):
        await failed.wait()
        return {"by": "good"}

    agents = {
        "slow": await team.hire(hang),
        "bad": await team.hire(crash),
        "good": await team.hire(answer_later),
    }
    flow = await team.flow(
        [*(node(*pair) for pair in agents.items()), node("j", join="any")],
        [edge(name, "j") for name in agents],
    )
    run = await team.run_when(await team.admin.start_run(flow), lambda run: states(run)["bad"] == "failed")
    failed.set()
    run = await team.settled(run)
    assert (run.result, states(run)["slow"]) == ({"by": "good"}, "canceled")
    assert (await team.admin.get_task(entry(run, "slow").task_id)).state == "canceled"


async def test_an_any_of_join_fails_the_run_when_every_branch_fails(team):
    bad = await team.hire(crash)
    run = await team.run(
        [node("a", bad), node("b", bad), node("j", join="any")], [edge("a", "j"), edge("b", "j")]
    )
    assert (run.state, run.error.reason) == ("failed", "NODE_FAILED")


async def test_conditions_are_merged_over_the_mapping_by_priority(team):
    def rule(when, priority=0, **mapping):
        return {"when": when, "priority": priority, "then": {"input_mapping": mapping}}

    mapping = {"level": "none", "share": '$.input.p * 100 + "%"', "price": {"const": "$.literal"}}
    rules = [
        rule("true", level="first", tip="a"),
        rule("true", tip="b"),
        rule("$.input.p > 0", 5, level="high"),
        rule("false", 9, level="never"),
    ]
    run = await team.run(
        [node("a", await team.hire(), input_mapping=mapping, conditions=rules)], given={"p": 0.07}
    )
    assert run.result == {"level": "high", "share": "7%", "price": "$.literal", "tip": "a"}


async def test_a_condition_on_a_missing_value_fails_the_run_and_names_the_place(team):
    agent = await team.hire()
    run = await team.run([node("a", agent), node("b", agent)], [edge("a", "b", when="$.input.amount > 1")])
    assert run.state == "failed"
    assert "edge to b, column" in run.error.message
    assert len(team.seen[agent]) == 1


async def test_retry_is_that_many_attempts_of_one_task_and_then_the_error_is_routed(team):
    bad, after, alert = await team.hire(crash), await team.hire(), await team.hire()
    run = await team.run(
        [node("a", bad), node("b", after), node("alert", alert)],
        [
            edge("a", "b", on_success=True, on_error="retry(max_attempts=3, delay_ms=20, backoff=2.0)"),
            edge("a", "alert", on_error=True),
        ],
    )
    assert states(run) == {"a": "failed", "b": "skipped", "alert": "completed"}
    assert [(task.task_id, task.attempt) for task in team.seen[bad]] == [
        (entry(run, "a").task_id, n) for n in (1, 2, 3)
    ]
    waits = [
        e.retry_at - e.created_at
        for e in await collect(team.admin.watch_task(entry(run, "a").task_id))
        if e.retry_at
    ]
    assert [round(wait.total_seconds(), 3) for wait in waits] == [0.02, 0.04]
    assert run.result["node_id"] == "a"
    assert run.result["error"] == {"reason": "AGENT_FAILED", "message": "RuntimeError: it broke"}
    assert [e.node.state for e in await collect(team.admin.watch_run(run.run_id)) if e.node].count(
        "retrying"
    ) == 2


async def test_an_error_with_no_edge_fails_the_run_after_one_attempt_and_cancels_the_rest(team):
    bad = await team.hire(crash)
    run = await team.run([node("a", bad), node("b", await team.hire(hang))])
    assert (run.state, run.error.details) == ("failed", {"node_id": "a", "reason": "AGENT_FAILED"})
    assert (len(team.seen[bad]), states(run)["b"]) == (1, "canceled")
    assert (await team.admin.get_task(entry(run, "b").task_id)).state == "canceled"


async def test_a_node_with_no_retry_outlives_a_lost_worker(team):
    agent = await team.agent()
    worker = await team.worker(agent)
    run = await team.admin.start_run(await team.flow([node("a", agent)]), {"n": 1})
    await worker.delivery()
    await worker.__aexit__(None, None, None)

    async def echo(task):
        return task.input

    await team.serve(agent, echo)
    assert (await team.settled(run)).result == {"n": 1}


@pytest.mark.parametrize("mended", [True, False])
async def test_a_join_goes_on_without_a_failed_branch_only_if_its_stand_in_arrives(team, mended):
    fine = await team.hire()
    edges = [edge("a", "j"), edge("b", "j"), edge("a", "other", on_error=True)]
    nodes = [node("a", await team.hire(crash)), node("b", fine), node("other", fine), node("j", fine)]
    run = await team.run(nodes, edges + [edge("other", "j")] * mended)
    assert (run.state, states(run)["j"]) == ("completed", "completed" if mended else "skipped")


async def test_a_timeout_is_retried_and_then_takes_its_own_edge(team):
    slow, fine = await team.hire(hang), await team.hire()
    run = await team.run(
        [node("a", slow, timeout_seconds=0.3), node("late", fine), node("broken", fine)],
        [edge("a", "late", on_success=False, on_timeout="retry(2)"), edge("a", "broken", on_error=True)],
    )
    assert states(run) == {"a": "failed", "late": "completed", "broken": "skipped"}
    assert (len(team.seen[slow]), run.result["error"]["reason"]) == (2, "DEADLINE_EXCEEDED")


async def test_a_custom_event_fires_its_edge_while_the_agent_goes_on(team):
    warned = asyncio.Event()

    async def forecast(task):
        for level in (1, 9, 10):
            await task.emit("rain_alert", {"level": level})
        await warned.wait()
        return "done"

    async def warn(task):
        warned.set()
        return task.input

    warner = await team.hire(warn)
    run = await team.run(
        [node("a", await team.hire(forecast)), node("warn", warner), node("snow", warner)],
        [
            edge("a", "warn", on_custom_event="rain_alert", when="$.a.events.rain_alert.level > 5"),
            edge("a", "snow", on_custom_event="snow_alert"),
        ],
    )
    assert states(run) == {"a": "completed", "warn": "completed", "snow": "skipped"}
    assert team.inputs(warner) == [{"level": 9}]


@pytest.mark.parametrize(("good_from", "drafts"), [(1, 1), (2, 2), (99, 3)])
async def test_a_loop_goes_round_until_its_condition_or_its_bound(team, good_from, drafts):
    async def review(task):
        return {"ok": task.input["n"] >= good_from, "next": task.input["n"] + 1}

    drafter, logger = await team.hire(), await team.hire()
    run = await team.run(
        [
            node("draft", drafter, input_mapping={"n": {"expr": "default($.review.output.next, 1)"}}),
            node("review", await team.hire(review)),
            node("log", logger),
        ],
        [
            edge("draft", "review"),
            edge("review", "draft", when="not $.review.output.ok", max_rounds=3),
            edge("draft", "log"),
        ],
    )
    assert team.inputs(drafter) == [{"n": n + 1} for n in range(drafts)]
    assert (run.state, team.inputs(logger)) == ("completed", [{"n": drafts}])


async def test_filtered_fields_reach_neither_the_target_nor_what_follows(team):
    output = {"summary": "wet", "raw": [1, 2], "items": [{"id": 1, "cost": 5}]}
    target, later, trusted = [await team.hire() for _ in range(3)]
    run = await team.run(
        [
            node("a", await team.hire(output)),
            node("t", target),
            node("later", later, input_mapping={"all": "$.a"}),
            node("trusted", trusted),
        ],
        [
            edge("a", "t", filter={"exclude": ["output.raw", "items.cost"]}),
            edge("t", "later"),
            edge("a", "trusted"),
        ],
    )
    shown = {"summary": "wet", "items": [{"id": 1}]}
    assert (team.inputs(target), team.inputs(trusted)) == ([shown], [output])
    assert team.inputs(later) == [{"all": {"output": shown, "state": "completed", "round": 1}}]
    client = await team.client_of(target)
    for read in (
        client.get_run(run.run_id),
        client.get_task(entry(run, "a").task_id),
        client.get_context(run.context_id),
    ):
        with pytest.raises(errors.NotFound):
            await read


async def test_a_fallback_schema_fills_in_the_newer_defaults(team):
    name = {"type": "string"}
    old = await team.schema(["name"], name=name)
    new = await team.schema(["name"], name=name, tone={"enum": ["formal", "casual"], "default": "formal"})
    agent = await team.hire(supported_schemas=[old, new])
    run = await team.run([node("a", agent, fallback_schema=old)], given={"name": "张三"})
    assert (run.result, team.seen[agent][0].schema_id) == ({"name": "张三", "tone": "formal"}, new)


async def test_input_that_breaks_the_agents_schema_is_never_delivered(team):
    agent = await team.hire(supported_schemas=[await team.schema(["n"], n={"type": "number"})])
    run = await team.run([node("a", agent)], given={"n": "one"})
    assert (entry(run, "a").error.reason, team.seen[agent]) == ("SCHEMA_VIOLATION", [])


async def test_a_node_with_a_skill_is_routed_to_an_agent_that_offers_it(team):
    skill = unique("skill")
    agent = await team.hire(skills=[waypost.Skill(skill)])
    run = await team.run([node("a", skill=skill)])
    assert (entry(run, "a").agent_type, team.seen[agent][0].skill) == (agent, skill)


async def test_nodes_merge_into_the_runs_context_and_later_ones_read_it(team):
    run = await team.run(
        [
            node("first", context_mapping={"opened": True}),
            node("a", await team.hire({"score": 7}), context_mapping={"risk.score": "$.a.output.score"}),
            node("b", await team.hire(), input_mapping="$.context"),
        ],
        [edge("first", "a"), edge("a", "b")],
        {"id": 1},
        result_mapping={"seen": "$.b.output", "run": "$.run.run_id"},
    )
    assert run.result == {"seen": {"id": 1, "opened": True, "risk": {"score": 7}}, "run": run.run_id}
    versions = await collect(team.admin.list_context_versions(run.context_id))
    assert [(v.version, v.author) for v in versions] == [
        (1, "user:admin"),
        (2, run.flow_id),
        (3, run.flow_id),
    ]


async def test_a_flow_writes_a_callers_context_only_within_its_schema_and_access(team):
    caller, schema = await team.agent(), await team.schema(n={"type": "number"})
    flow = await team.flow([node("a", context_mapping={"n": "text"})])
    context = await team.context({"n": 1}, schema, readers=[caller])
    with pytest.raises(errors.PermissionDenied):
        await (await team.client_of(caller)).start_run(flow, context_id=context)
    run = await team.admin.run_flow(flow, context_id=context)
    assert (entry(run, "a").error.reason, (await team.admin.get_context(context)).version) == (
        "SCHEMA_VIOLATION",
        1,
    )


async def test_a_flow_is_an_agent_for_tasks_execute_and_other_flows(team):
    inner = await team.flow([node("a", await team.hire({"done": True}))])
    assert ((agent := await team.admin.get_agent(inner)).status, agent.is_flow) == ("active", True)
    assert (await team.ended(await team.admin.submit_task(inner, {}))).output == {"done": True}
    context = await team.context({"id": 1})
    await team.admin.execute(inner, context, write_output="merge")
    assert (await team.admin.get_context(context)).data == {"id": 1, "done": True}
    outer = await team.run([node("x", inner), node("y", inner)], [edge("x", "y")])
    assert (outer.result, (await team.admin.get_run(entry(outer, "y").task_id)).input) == (
        {"done": True},
        {"done": True},
    )
    with pytest.raises(errors.AlreadyExists):
        await team.admin.register_agent(inner, description="taken over")


async def test_flows_that_call_each_other_end_at_the_depth_limit(team):
    first = await team.flow([node("a")])
    second = await team.flow([node("a", first)])
    await team.admin.publish_flow({"flow_id": first, "nodes": [node("a", second)]})
    run = await team.admin.run_flow(first)
    assert run.state == "failed"
    assert "16 levels deep" in run.error.message


async def test_an_agents_question_pauses_the_run_and_its_answer_reaches_the_node(team):
    async def ask(task):
        if not task.answer:
            raise waypost.InputRequired("Which city?")
        return {"city": task.answer.text}

    inner = await team.flow([node("a", await team.hire(ask))])
    run = await team.run([node("outer", inner)])
    assert (run.state, (await team.admin.get_task(run.run_id)).status_message.text) == (
        "input-required",
        "Which city?",
    )
    await team.admin.resume_task(run.run_id, "Oslo")
    assert (await team.finished(run)).result == {"city": "Oslo"}


async def test_cancel_reaches_nodes_inner_flows_and_work_started_on_their_behalf(team):
    helper, started = await team.hire(hang), []

    async def delegate(task):
        started.append(await task.client.submit_task(helper, {}))
        return {} if task.node_id == "done" else await hang(task)

    boss = await team.hire(delegate)
    inner = await team.flow([node("busy", boss)])
    run = await team.admin.start_run(await team.flow([node("done", boss), node("inner", inner)]))
    await until(lambda: len(started) == 2)
    await team.run_when(run, lambda run: states(run)["done"] == "completed")
    assert (await team.admin.cancel_run(run.run_id, "no longer needed")).state == "canceled"
    for task in (*started, *(task for task in team.seen[boss] if task.node_id == "busy")):
        await team.task_becomes(task.task_id, "canceled")
    await until(lambda: all(task.canceled for task in team.seen[helper]))


async def test_a_repeated_start_is_one_run_and_others_cannot_see_it(team):
    agent, stranger = await team.hire(), await team.client_of(await team.agent())
    flow, key = await team.flow([node("a", agent)]), unique("key")
    first, second = [await team.admin.run_flow(flow, {"n": 1}, idempotency_key=key) for _ in range(2)]
    assert (first, len(team.seen[agent])) == (second, 1)
    assert [run.run_id for run in await collect(team.admin.list_runs(flow_id=flow))] == [first.run_id]
    assert await collect(stranger.list_runs(flow_id=flow)) == []


async def test_the_default_result_is_the_last_output_when_the_node_after_it_is_skipped(team):
    nodes = [node("a", await team.hire({"n": 1})), node("b", await team.agent(), when="false")]
    assert (await team.run(nodes, [edge("a", "b")])).result == {"n": 1}


async def test_a_wait_for_a_run_times_out_and_a_repeat_finds_the_same_run(team):
    agent = await team.agent()
    flow, options = await team.flow([node("only", agent)]), {"token_budget": 9, "idempotency_key": agent}
    with pytest.raises(TimeoutError, match=r"is still working after 0\.05 s") as late:
        await team.admin.run_flow(flow, {"n": 1}, timeout=0.05, **options)
    await team.serve(agent, echo)
    run = await team.admin.run_flow(flow, {"n": 1}, **options)
    assert (run.result, run.token_budget, run.run_id in str(late.value)) == ({"n": 1}, 9, True)
    assert await team.admin.run_flow(flow, {"n": 1}, timeout=0, **options) == run


async def test_tasks_are_listed_by_their_parent(team):
    helper = await team.hire()

    async def delegate(task):
        return (await task.client.run_task(helper, {})).task_id

    run = await team.run([node("only", await team.hire(delegate))])
    await team.admin.run_task(helper, {})
    [step] = await collect(team.admin.list_tasks(parent_task_id=run.run_id))
    [child] = await collect(team.admin.list_tasks(parent_task_id=step.task_id))
    assert (step.node_id, child.task_id) == ("only", run.result)
