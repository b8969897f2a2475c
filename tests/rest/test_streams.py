import json

import httpx

from waypost.testing import Broker


def events(lines):
    """Each event as a dict of its fields, with its data parsed. Comments are skipped."""
    fields = {}
    for line in lines:
        if line and not line.startswith(":"):
            name, _, value = line.partition(": ")
            fields[name] = json.loads(value) if name == "data" else value
        elif not line and fields:
            yield fields
            fields = {}


def submit(http, agent_type, body=b"{}"):
    reply = http.post("/v1/tasks", content=b'{"agent_type": "%b", "input": %b}' % (agent_type.encode(), body))
    return reply.raise_for_status().json()["task_id"]


def test_a_task_stream_idles_with_keep_alives_then_ends_after_the_terminal_event(http, idle_agent):
    task_id = submit(http, idle_agent, b'{\r\n"a":\r"x\\ny"\n\n}')
    with http.stream("GET", f"/v1/tasks/{task_id}/events") as reply:
        assert reply.headers["Content-Type"].startswith("text/event-stream")
        assert reply.headers["X-Trace-ID"]
        lines = reply.iter_lines()
        first = next(events(lines))
        assert (first["id"], first["data"]["input"]) == ("1", {"a": "x\ny"})
        assert [next(lines) for _ in range(4)] == [": keep-alive", ""] * 2
        http.post(f"/v1/tasks/{task_id}/cancel")
        assert [(event["id"], event["data"]["state"]) for event in events(lines)] == [("2", "canceled")]


def test_last_event_id_beats_the_query(http, idle_agent):
    task_id = submit(http, idle_agent)
    http.post(f"/v1/tasks/{task_id}/cancel")
    reply = http.get(f"/v1/tasks/{task_id}/events?after=0", headers={"Last-Event-ID": "1"})
    assert [event["id"] for event in events(reply.iter_lines())] == ["2"]


def test_a_watch_of_many_tasks_resumes_from_its_cursor(http, idle_agent):
    url = f"/v1/tasks/events?agent_type={idle_agent}"
    with http.stream("GET", url) as reply:
        cursor = next(events(reply.iter_lines()))["id"]
    task_id = submit(http, idle_agent)
    with http.stream("GET", url, headers={"Last-Event-ID": cursor}) as reply:
        missed = next(event for event in events(reply.iter_lines()) if "event" in event["data"])
    assert missed["data"]["event"]["task_id"] == task_id


def test_a_refusal_is_an_http_error_before_the_stream_and_an_event_after(http, context_id):
    url = f"/v1/contexts/{context_id}"
    with http.stream("GET", f"{url}/events") as reply:
        stream = events(reply.iter_lines())
        assert next(stream)["data"]["data"] == {"n": 1}
        http.delete(url).raise_for_status()
        [last] = stream
    assert (last["event"], last["data"]["error"]["reason"]) == ("error", "NOT_FOUND")
    assert http.get(f"{url}/events").status_code == 404


def test_a_stopping_broker_tells_its_streams_to_resume():
    with (
        Broker(dev=True, config={"server": {"shutdown_seconds": 3600}}) as broker,
        httpx.stream("GET", f"{broker.url}/v1/tasks/events", trust_env=False) as reply,
    ):
        stream = events(reply.iter_lines())
        next(stream)
        broker.stop()
        assert [event["data"]["error"]["reason"] for event in stream] == ["UNAVAILABLE"]
