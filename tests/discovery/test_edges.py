"""Search and routing over REST, from the command line and with the blocking client."""

import httpx
import pytest

from tests.cli.support import QuickShell
from tests.conftest import running_broker
from tests.discovery.support import INSPECT, SUMMARISE, TRANSLATE


@pytest.fixture(scope="module")
def broker():
    with running_broker(dev=True) as started:
        started.enrol("inspector", skills=[INSPECT])
        started.enrol("linguist", skills=[TRANSLATE, SUMMARISE])
        yield started


@pytest.fixture
def http(broker):
    with httpx.Client(base_url=broker.url, trust_env=False) as client:
        yield client


def test_rest_searches_in_pages(http):
    [found] = http.get("/v1/skills?query=产品划痕&tags=qa&tags=制造&skill=").json()["candidates"]
    assert (found["agent_type"], found["status"]) == ("inspector", "inactive")
    assert found["skill"]["name"] == "产品质检"
    first = http.get("/v1/skills?page_size=2").json()
    rest = http.get(f"/v1/skills?page_token={first['next_page_token']}").json()
    assert (len(first["candidates"]), len(rest["candidates"]), "next_page_token" in rest) == (2, 1, False)
    assert http.get("/v1/skills?page_token=-1").status_code == 400


def test_rest_routes_and_refuses(http):
    task = http.post("/v1/tasks", json={"skill": "quality_check", "input": {"batch": 7}}).json()
    assert (task["agent_type"], task["skill"], task["state"]) == ("inspector", "quality_check", "submitted")
    close = http.post("/v1/tasks", json={"tags": ["text"], "input": {}})
    assert (close.status_code, close.json()["error"]["reason"]) == (409, "AMBIGUOUS_SKILL")
    assert len(close.json()["error"]["details"]["candidates"]) == 2
    nothing = http.post("/v1/tasks", json={"query": "boil an egg"})
    assert (nothing.status_code, nothing.json()["error"]["reason"]) == (404, "NO_MATCHING_SKILL")


def test_the_blocking_client(broker):
    with broker.blocking_client() as client:
        assert client.search_skills("translation")[0].agent_type == "linguist"
        assert client.submit_task(query="translation").skill == "translate_text"


def test_the_command_line(broker, http):
    shell = QuickShell(broker)
    header, row = shell("skills", "search", "划痕", "--tag", "qa").splitlines()
    assert (header.split()[0], row.split()[1:3]) == ("SCORE", ["quality_check", "inspector"])
    task = shell.json("tasks", "submit", "--skill", "quality_check", '{"batch": 7}')
    assert http.get(f"/v1/tasks/{task['task_id']}").json()["input"] == {"batch": 7}
    assert "'summarize_report', 'translate_text'" in shell("tasks", "submit", "--tag", "text", "{}", status=1)
    assert shell.json("tasks", "submit", "--query", "translate this")["agent_type"] == "linguist"
