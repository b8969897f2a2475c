import asyncio
import dataclasses
from collections import Counter

import pytest

from tests.discovery.support import INSPECT, SUMMARISE, TRANSLATE, Market
from tests.tasks.support import unique
from waypost import Message, Part, Skill, errors


@pytest.mark.parametrize(
    "wanted",
    [
        {"skill": "quality_check"},
        {"tags": ["qa"]},
        {"query": "检测这批产品有没有划痕"},
        {"skill": "quality_check", "query": "boil an egg"},
        {"tags": ["qa"], "query": "translate documents"},
    ],
)
async def test_the_task_records_the_agent_and_the_skill(market, wanted):
    await market.offer(TRANSLATE)
    agent = await market.offer(SUMMARISE, INSPECT)
    worker = await market.worker(agent)
    task = await market.caller.submit_task(input={"batch": 7}, **wanted)
    stored, delivery = await market.caller.get_task(task.task_id), await worker.delivery()
    assert (task.agent_type, task.skill) == (stored.agent_type, stored.skill) == (agent, "quality_check")
    assert (delivery.skill, delivery.input, stored.messages) == ("quality_check", b'{"batch":7}', ())


async def test_a_lone_query_is_the_message(market):
    async def echo(task):
        return task.messages[0].text

    await market.serve(await market.offer(TRANSLATE), echo)
    task = await market.caller.submit_task(query="Please translate this into French")
    assert (await market.ended(task)).output == "Please translate this into French"
    with pytest.raises(errors.SecretDetected):
        await market.caller.submit_task(skill="translate_text", query="postgres://ada:hunter22@db/notes")


async def test_a_close_call_is_refused_with_its_candidates(market):
    hotels = await market.offer(Skill("book_hotel", "Books a hotel"), TRANSLATE)
    flights = await market.offer(Skill("book_flight", "Books a flight"))
    with pytest.raises(errors.AmbiguousSkill, match="'book_flight', 'book_hotel'") as refusal:
        await market.caller.submit_task(query="book it")
    listed = [(one["skill_id"], one["agent_type"]) for one in refusal.value.details["candidates"]]
    assert listed == [("book_flight", flights), ("book_hotel", hotels)]
    assert [task async for task in market.caller.list_tasks()] == []
    assert (await market.caller.submit_task(query="book a flight")).agent_type == flights


async def test_tags_that_match_different_skills_need_a_query(market):
    await market.offer(TRANSLATE, SUMMARISE)
    with pytest.raises(errors.AmbiguousSkill):
        await market.caller.submit_task(input={}, tags="text")
    assert (await market.caller.submit_task(tags="text", query="the key points")).skill == "summarize_report"


async def test_what_matches_nothing_is_refused(market):
    agent = await market.offer(TRANSLATE)
    for wanted in ({"skill": "cook"}, {"tags": "food"}, {"query": "boil an egg"}, {"query": " "}):
        with pytest.raises(errors.NoMatchingSkill):
            await market.caller.submit_task(input={}, **wanted)
    with pytest.raises(errors.NoMatchingSkill) as refusal:
        await market.caller.submit_task(query="choose between boiled eggs, fried rice and cold noodles")
    assert [one["skill_id"] for one in refusal.value.details["candidates"]] == ["translate_text"]
    for wanted in ({}, {"agent_type": agent, "query": "translate"}):
        with pytest.raises(errors.InvalidRequest, match="agent_type"):
            await market.caller.submit_task(input={}, **wanted)


async def test_the_thresholds_are_settings(new_broker):
    async with Market(new_broker(config={"discovery": {"min_score": 0, "margin": 1}})) as market:
        await market.offer(TRANSLATE, SUMMARISE)
        await market.caller.submit_task(query="choose between boiled eggs, fried rice and cold noodles")
        with pytest.raises(errors.AmbiguousSkill):
            await market.caller.submit_task(query="translate documents between languages, long ones")


async def test_work_is_spread_over_the_active_agents(market):
    agents = [await market.offer(INSPECT) for _ in range(3)]
    assert Counter(await market.chosen(6)) == dict.fromkeys(agents, 2)
    for agent in agents[:2]:
        await market.worker(agent)
    burst = await asyncio.gather(*(market.caller.submit_task(query="产品质检") for _ in range(20)))
    assert Counter(task.agent_type for task in burst) == dict.fromkeys(agents[:2], 10)


async def test_tags_choose_among_the_agents_of_one_skill(market):
    await market.offer(INSPECT)
    local = await market.offer(dataclasses.replace(INSPECT, tags=["Suzhou"]))
    assert await market.chosen(2, {}, tags="suzhou") == [local] * 2


async def test_an_agent_that_takes_the_data_comes_before_an_active_one(market):
    by_photo, by_batch = await market.schema(["photo"]), await market.schema(["batch"])
    await market.worker(await market.offer(INSPECT, supported_schemas=[by_photo]))
    fitting = await market.offer(INSPECT, supported_schemas=[by_batch])
    context = await market.context({"batch": 1}, by_batch, readers=[market.name])
    assert await market.chosen(2, {"batch": 1}) == [fitting] * 2
    assert await market.chosen(2, {"batch": 1, "photo": 2}, schema_id=by_batch) == [fitting] * 2
    assert await market.chosen(2, context_id=context) == [fitting] * 2
    assert await market.chosen(2, message={"batch": 1}) == [fitting] * 2
    with pytest.raises(errors.SchemaViolation):
        await market.chosen(1, {"neither": 1})


async def test_an_agent_that_takes_the_media_type_is_preferred(market):
    await market.worker(await market.offer(INSPECT, input_modes=["image/*"]))
    reader = await market.offer(INSPECT, input_modes=["text/plain"])
    assert await market.chosen(2, message="batch 7") == [reader] * 2


async def test_an_unsigned_call_avoids_an_agent_that_needs_signatures(market):
    strict = await market.offer(INSPECT, require_signatures=True)
    await market.worker(strict)
    with pytest.raises(errors.SignatureRequired):
        await market.chosen(1)
    lenient = await market.offer(INSPECT)
    assert await market.chosen(2) == [lenient] * 2
    market.caller = market.client(key=market.broker.enrol(market.name))
    assert await market.chosen(2) == [strict] * 2


async def test_a_named_schema_exempts_its_fields_from_the_secret_scan(market):
    schema = await market.schema(password={"type": "string", "x-allow-secret": True})
    await market.offer(INSPECT, supported_schemas=[schema])
    await market.chosen(1, {"password": "hunter22"}, schema_id=schema)


@pytest.mark.parametrize("by", ["idempotency_key", "message_id"])
async def test_a_repeat_returns_the_first_task_whatever_became_of_the_registry(market, by):
    name = unique("once")
    message = Message(parts=(Part(text="batch 7"),), message_id=name)
    once = {"idempotency_key": name} if by == "idempotency_key" else {"message": message}

    async def submit(query="产品质检"):
        task = await market.caller.submit_task(query=query, **once)
        return task.task_id, task.agent_type, task.skill

    agent = await market.offer(INSPECT)
    first = await submit()
    rival = await market.offer(INSPECT, allow_repeated_message_ids=True)
    assert await submit() == first
    await market.admin.register_agent(rival, skills=[dataclasses.replace(INSPECT, skill_id="other_check")])
    assert await submit() == first
    with pytest.raises(errors.IdempotencyKeyReused):
        await submit("检测划痕")
    for gone in (agent, rival):
        await market.admin.register_agent(gone, skills=[TRANSLATE])
    assert await submit() == first
    assert len([task async for task in market.caller.list_tasks()]) == 1
