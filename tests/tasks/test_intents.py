"""What each intent's pipeline does to tasks."""

import itertools
from hashlib import sha256

import pytest

from tests.tasks.support import done, failure
from waypost import errors


async def counting_agent(stage):
    """Its output is the number of times that it has run."""
    runs, agent = itertools.count(1), await stage.agent()

    async def count(task):
        return {"run": next(runs)}

    await stage.serve(agent, count)
    return agent


async def test_data_enrichment_is_cached_by_agent_context_and_version(stage):
    async def enrich(agent, context, **options):
        result = await stage.admin.execute(agent, context, intent="data_enrichment", **options)
        return result.output["run"], result.cached

    def lookups():
        name = "waypost_intent_cache_lookups_total"
        return [stage.metric(name, intent="data_enrichment", result=result) for result in ("hit", "miss")]

    agent, context, (hits, misses) = await counting_agent(stage), await stage.context({}), lookups()
    assert await enrich(agent, context) == (1, False)
    assert await enrich(agent, context) == (1, True)
    assert await enrich(await counting_agent(stage), context) == (1, False)
    assert await enrich(agent, await stage.context({})) == (2, False)
    await stage.admin.replace_context(context, {}, version=1)
    assert await enrich(agent, context) == (3, False)
    await stage.admin.register_agent(agent, description="a new release")
    assert await enrich(agent, context) == (4, False)
    assert await enrich(agent, context, write_output="merge") == (5, False)
    assert lookups() == [hits + 1, misses + 5]


async def test_the_cache_serves_only_callers_who_may_read_the_context(stage):
    agent, context = await counting_agent(stage), await stage.context({})
    await stage.admin.execute(agent, context, intent="data_enrichment")
    with pytest.raises(errors.NotFound):
        await (await stage.client_of(await stage.agent())).execute(agent, context, intent="data_enrichment")


async def test_decision_approval_is_never_cached_and_keeps_hashes(stage):
    agent, context = await counting_agent(stage), await stage.context({"loan": 5})
    enriched = await stage.admin.execute(agent, context, intent="data_enrichment")
    decisions = [await stage.admin.execute(agent, context, intent="decision_approval") for _ in range(2)]
    assert [decision.output["run"] for decision in decisions] == [2, 3]

    task = await stage.ended(decisions[0])
    assert task.input_hash == sha256(b'{"loan":5}').hexdigest()
    assert task.output_hash == sha256(b'{"run":2}').hexdigest()
    assert (await stage.ended(enriched)).output_hash == ""


async def test_error_recovery_needs_a_grant_and_skips_the_context_limit(tight):
    agent, name = await tight.agent(), await tight.agent()
    caller, context = await tight.client_of(name), await tight.context({}, readers=[name])
    await caller.submit_task(agent, context_id=context)
    with pytest.raises(errors.RateLimited):
        await caller.submit_task(agent, context_id=context)
    with pytest.raises(errors.PermissionDenied):
        await caller.submit_task(agent, context_id=context, intent="error_recovery")

    await tight.admin.register_agent(name, grants=["intent:error_recovery"])
    await caller.submit_task(agent, context_id=context, intent="error_recovery")
    for outcome in ("OK", "PERMISSION_DENIED"):
        assert tight.metric("waypost_intent_requests_total", intent="error_recovery", outcome=outcome) == 1


async def test_error_recovery_goes_ahead_of_older_tasks(stage):
    agent = await stage.agent()
    routine = await stage.admin.submit_task(agent, 1)
    repair = await stage.admin.submit_task(agent, 2, intent="error_recovery")
    worker = await stage.worker(agent)
    first = await worker.delivery()
    assert (first.task_id, first.intent) == (repair.task_id, "error_recovery")
    await worker.offer(agent)
    assert (await worker.delivery()).task_id == routine.task_id


async def test_an_operator_declares_intents_from_the_same_steps(tight):
    agent, context = await counting_agent(tight), await tight.context({})
    first, second = [await tight.admin.execute(agent, context, intent="audited_lookup") for _ in range(2)]
    assert (second.cached, second.task_id) == (True, first.task_id)
    assert (await tight.ended(first)).input_hash
    assert not (await tight.admin.execute(agent, context, intent="fleeting_lookup")).cached

    await tight.admin.submit_task(agent, {}, intent="scarce")
    with pytest.raises(errors.RateLimited) as refusal:
        await tight.admin.submit_task(agent, {}, intent="scarce")
    assert refusal.value.details["limit"] == "quota_per_second"
    assert tight.metric("waypost_intent_requests_total", intent="audited_lookup", outcome="OK") == 2
    assert tight.metric("waypost_intent_requests_total", intent="scarce", outcome="RATE_LIMITED") == 1


async def test_an_unknown_intent_is_refused_with_the_known_ones(tight):
    with pytest.raises(errors.UnknownIntent) as refusal:
        await tight.admin.submit_task(await tight.agent(), {}, intent="whim")
    assert {"data_enrichment", "audited_lookup"} <= set(refusal.value.details["intents"])


async def test_transitions_are_counted_by_agent_and_state(stage):
    worker, delivery = await stage.working(credit=2)
    await worker.report(delivery, fail=failure())
    await worker.report(await worker.delivery(), complete=done())
    assert [
        stage.metric("waypost_task_transitions_total", agent_type=delivery.agent_type, state=state)
        for state in ("submitted", "working", "completed", "failed")
    ] == [2, 2, 1, 0]
