import asyncio
import itertools
import time

import pytest

from tests.discovery.support import INSPECT, SUMMARISE, TRANSLATE
from waypost import Skill, errors


async def test_a_candidate_has_its_agent_skill_score_and_status(market):
    idle, busy = await market.offer(TRANSLATE), await market.offer(INSPECT, TRANSLATE)
    await market.worker(busy)
    found = await market.caller.search_skills("translating a document")
    assert {(one.agent_type, one.status) for one in found} == {(idle, "inactive"), (busy, "active")}
    assert {one.skill.description for one in found} == {TRANSLATE.description}
    assert 0 < found[0].score == found[1].score < 1


async def test_a_sentence_ranks_in_either_language(market):
    await market.offer(INSPECT, TRANSLATE, SUMMARISE)
    assert await market.found("这批产品有没有划痕") == ["quality_check"]
    assert await market.found("做个ＱＵＡＬＩＴＹ检查") == ["quality_check"]
    assert await market.found("key points of these documents") == ["summarize_report", "translate_text"]
    assert await market.found("boil an egg") == await market.found("?! the") == []


async def test_skill_and_tags_filter(market):
    await market.offer(INSPECT, TRANSLATE, SUMMARISE)
    assert await market.found() == ["quality_check", "summarize_report", "translate_text"]
    assert await market.found(tags="tEXT") == ["summarize_report", "translate_text"]
    assert await market.found(tags=["text", "reports"]) == ["summarize_report"]
    assert await market.found(tags=["ｑａ", "制造"]) == ["quality_check"]
    assert await market.found("boil an egg", skill="translate_text") == ["translate_text"]
    assert await market.found(skill="translate_text", tags="qa") == []
    assert await market.found(limit=1) == ["quality_check"]


async def test_an_agent_with_no_skills_is_one_itself(market):
    agent = await market.offer(description="Forecasts the weather")
    assert await market.found("weather forecast") == [agent]


async def test_agents_that_the_caller_may_not_call_leave_no_trace(market):
    await market.offer(TRANSLATE, SUMMARISE)
    before = await market.caller.search_skills("translate the report")
    hidden = await market.agent(skills=[Skill("spy", "Translates reports")], allowed_callers=["user:boss"])
    assert await market.caller.search_skills("translate the report") == before
    with pytest.raises(errors.NoMatchingSkill):
        await market.caller.submit_task(input={}, skill="spy")
    assert hidden in [found.agent_type for found in await market.admin.search_skills(skill="spy")]


async def test_a_changed_registration_shows_in_the_next_search(market):
    agent = await market.offer(TRANSLATE)
    assert await market.found("translate") == ["translate_text"]
    await market.admin.register_agent(agent, skills=[INSPECT])
    assert (await market.found(), await market.found(skill="translate_text")) == (["quality_check"], [])
    await market.admin.register_agent(agent, allowed_callers=["user:boss"])
    assert await market.found() == []


@pytest.mark.parametrize(
    ("search", "refusal"),
    [
        ({"query": "问" * 1001}, errors.TooLarge),
        ({"tags": list(map(str, range(101)))}, errors.TooLarge),
        ({"skill": "s" * 256}, errors.TooLarge),
        ({"tags": [""]}, errors.InvalidRequest),
        ({"query": "a\0b"}, errors.InvalidRequest),
    ],
)
async def test_search_and_routing_have_the_same_limits(market, search, refusal):
    with pytest.raises(refusal):
        await market.caller.search_skills(**search)
    with pytest.raises(refusal):
        await market.caller.submit_task(input={}, **search)


async def test_other_calls_go_on_while_ten_thousand_skills_are_searched(waypost_broker):
    def skills(agent):
        return [Skill(f"s{agent}x{n}", f"Inspects part p{agent}x{n}，检测零件表面的缺陷") for n in range(100)]

    async with waypost_broker.client() as client:
        await asyncio.gather(*(client.register_agent(f"a{n}", skills=skills(n)) for n in range(100)))
        search = asyncio.create_task(client.search_skills("inspect p42x7 的缺陷"))
        answered_at = [time.monotonic()]
        while not search.done():
            await client.get_caller()
            answered_at.append(time.monotonic())
        assert (await search)[0].skill.skill_id == "s42x7"
        # A share of the search's own time, so that a slow machine makes no difference.
        longest_wait = max(later - earlier for earlier, later in itertools.pairwise(answered_at))
        assert longest_wait < (answered_at[-1] - answered_at[0]) / 2
        assert len({found.skill.skill_id for found in await client.search_skills(limit=1500)}) == 1500


async def test_an_agents_description_counts_for_its_only_skill(market):
    await market.offer(INSPECT, description="受理售后投诉")
    await market.offer(TRANSLATE, SUMMARISE, description="整理售后记录")
    assert await market.found("售后") == ["quality_check"]
