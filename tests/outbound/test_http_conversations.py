"""Plain HTTP agents that take messages, ask questions, decline, and report later."""

import json
from urllib.parse import unquote

import httpx
import pytest

import waypost
from tests.tasks.endpoint import reply
from tests.tasks.support import states, until
from waypost.signing import sign_http, verify_http

WORKING = reply(202, b"", "X-Task-State: working")


async def report(stage, task, headers, key=None, **content):
    url = f"{stage.broker.url}/v1/tasks/{task.task_id}/reports"
    body = json.dumps({"attempt": 1, **content}).encode()
    headers = headers | {"Content-Type": "application/json"}
    if key:
        headers |= sign_http(key, "POST", url, headers, body)
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        first = await client.post(url, content=body, headers=headers)
        return first, await client.send(first.request)


async def test_a_conversation_with_two_questions(stage, endpoint):
    endpoint.replies = [
        reply(200, '"哪个城市?"'.encode(), "X-Task-State: input-required"),
        reply(503),
        reply(200, b'{"scope": "read"}', "X-Task-State: auth-required"),
        reply(200, b'"done"'),
    ]
    agent = await stage.agent(endpoint=endpoint.url, skills=[waypost.Skill("天气 now")])
    task = await stage.admin.submit_task(agent, message="天气", skill="天气 now", conversation_id="甲\r\n%41")
    asked = await stage.ended(task)
    assert (asked.state, asked.status_message.text) == ("input-required", "哪个城市?")
    await stage.admin.resume_task(task.task_id, "上海")
    asked = await stage.ended(task)
    assert (asked.state, asked.status_message.data) == ("auth-required", {"scope": "read"})
    await stage.admin.resume_task(task.task_id, {"granted": 9007199254740993})
    assert (await stage.ended(task)).output == "done"

    first, second, again, third = [json.loads(request.body) for request in endpoint.requests]
    assert first == {"text": "天气", "parts": [{"text": "天气"}]}
    assert (second["input"], second["answer"]["text"], again) == (first, "上海", second)
    assert (third["input"], third["answer"]) == (first, {"granted": 9007199254740993})
    assert [message["role"] for message in third["messages"]] == ["user", "agent", "user", "agent", "user"]
    sent = [request.headers for request in endpoint.requests]
    assert [headers.get("x-task-turn") for headers in sent] == [None, "2", "2", "3"]
    keys = [headers["idempotency-key"] for headers in sent]
    assert keys == [task.task_id + suffix for suffix in ("", ".2", ".2", ".3")]
    assert unquote(sent[0]["x-task-skill"]) == "天气 now"
    assert unquote(sent[0]["x-task-conversation-id"]) == "甲\r\n%41"


@pytest.mark.parametrize(
    ("state", "body", "ending", "cause"),
    [
        ("rejected", b'"not mine"', "rejected", "not mine"),
        ("rejected", b"", "rejected", "no cause"),
        ("input-required", b"<html>", "failed", "not valid JSON"),
        ("input-required", b'{"password": "hunter2"}', "failed", "credential"),
        ("paused", b"{}", "failed", "X-Task-State takes"),
    ],
)
async def test_a_state_that_ends_the_task(stage, endpoint, state, body, ending, cause):
    endpoint.replies = [reply(200, body, f"X-Task-State: {state}")]
    task = await stage.ended(await stage.admin.submit_task(await stage.agent(endpoint=endpoint.url), {}))
    assert (task.state, task.attempt) == (ending, 1)
    assert cause in task.error.message


async def test_a_later_report_needs_a_credential_and_a_nonce_and_counts_once(stage, endpoint):
    endpoint.replies = [WORKING]
    key = waypost.generate_key()
    agent = await stage.agent(endpoint=endpoint.url, public_key=key.public_key)
    bearer = {"Authorization": f"Bearer {await stage.token(agent)}"}
    task = await stage.admin.submit_task(agent, {})
    await until(lambda: endpoint.requests)
    progress = {"parts": [{"text": "half"}]}

    refused, _ = await report(stage, task, {"Idempotency-Key": "a"}, progress=progress)
    assert refused.status_code == 401
    refused, _ = await report(stage, task, bearer, progress=progress)
    assert refused.status_code == 400
    assert "Idempotency-Key" in refused.json()["error"]["message"]
    first, repeat = await report(stage, task, {}, key, progress=progress)
    assert (first.status_code, repeat.json()["error"]["reason"]) == (200, "REPLAYED")
    for name, content in {"progress": progress, "complete": {"output": 7}}.items():
        first, repeat = await report(stage, task, bearer | {"Idempotency-Key": name}, **{name: content})
        assert (first.status_code, repeat.json()) == (200, first.json())

    events = await stage.events(task)
    assert [event.kind for event in events].count("progress") == 2
    assert (states(events), events[-1].output) == (["submitted", "working", "completed"], 7)


async def test_a_report_frees_the_place_that_its_task_held(stage, endpoint):
    endpoint.replies = [WORKING]
    agent = await stage.agent(endpoint=endpoint.url)
    bearer = {"Authorization": f"Bearer {await stage.token(agent)}", "Idempotency-Key": "end"}
    tasks = [await stage.admin.submit_task(agent, number) for number in range(17)]
    await until(lambda: len(endpoint.requests) == 16)
    await report(stage, tasks[0], bearer, complete={})
    await until(lambda: len(endpoint.requests) == 17)
    for task in tasks[1:]:
        await stage.admin.cancel_task(task.task_id)


async def test_an_agent_that_never_reports_is_called_again(stage, endpoint):
    endpoint.replies = [WORKING]
    agent = await stage.agent(endpoint=endpoint.url, timeout_seconds=0.3)
    task = await stage.ended(await stage.admin.submit_task(agent, {}, max_attempts=2))
    assert (task.state, task.attempt) == ("failed", 2)
    assert "no outcome within 0.3 s" in task.error.message


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("", "/"),
        ("/a%7Eb?sp=%2Frun%2F&sig=a%3d#part", "/a%7Eb?sp=%2Frun%2F&sig=a%3d"),
        ("/读", "/%E8%AF%BB"),
    ],
)
async def test_a_call_verifies_with_the_endpoint_as_it_was_registered(stage, endpoint, written, sent):
    url = f"http://LOCALHOST:{endpoint.port}{written}"
    await stage.ended(await stage.admin.submit_task(await stage.agent(endpoint=url), {}))
    [call] = endpoint.requests
    assert verify_http(await stage.admin.get_broker_keys(), "POST", url, call.headers, call.body)
    assert call.path == sent
