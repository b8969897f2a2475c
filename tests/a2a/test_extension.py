"""Context version, schema and intent, as A2A metadata."""

import pytest
from a2a.client import A2AClientError
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from google.protobuf.json_format import MessageToDict

from tests.a2a.support import (
    EXTENSION,
    each_binding,
    each_version,
    handoff,
    message,
    reasons,
    sending,
    state,
    text,
)
from tests.outbound.support import one_store

pytestmark = one_store


@each_binding
@each_version
async def test_a_context_is_handed_over_at_its_version(lobby, binding, version):
    seen = []

    async def count(task):
        seen.append((task.input, task.context_version, task.intent, task.metadata))
        return {"n": task.input["n"] + 1}

    schema = await lobby.schema(["n"], n={"type": "integer"})
    context_id = await lobby.context({"n": 1}, schema)
    agent = await lobby.reachable(binding, version, count)
    caller = await lobby.dial(agent, binding, version, lobby.broker.admin_token)
    terms = {"contextId": context_id, "contextVersion": 1, "intent": "decision_approval", "schemaId": schema}

    task = await caller.send("count", metadata={EXTENSION: terms | {"writeOutput": "merge"}, "mine": 1})

    assert seen == [({"n": 1}, 1, "decision_approval", {"mine": 1})]
    assert (terms | {"outputVersion": 2}).items() <= handoff(task).items()
    assert (await lobby.admin.get_context(context_id)).data == {"n": 2}
    with pytest.raises(A2AClientError, match=r"version|412"):
        await caller.send(message("stale", metadata={EXTENSION: terms}))
    assert len(seen) == 1


async def test_a_context_needs_the_callers_access(lobby):
    terms = {EXTENSION: {"contextId": await lobby.context({})}}
    http = lobby.http(await lobby.echoing(), await lobby.stranger())
    assert reasons(await http.post("/message:send", json=sending(metadata=terms))) == ["NOT_FOUND"]


@each_binding
async def test_a_data_part_is_checked_against_the_agents_schema(lobby, binding):
    schema = await lobby.schema(["size"], size={"type": "integer", "enum": [1, 2]})
    caller = await lobby.dial(await lobby.echoing(supported_schemas=[schema]), binding)

    task = await caller.send({"size": 2}, metadata={EXTENSION: {"schemaId": schema}})

    assert repr((await lobby.admin.get_task(task.id)).output) == "{'size': 2}"
    with pytest.raises(InvalidParamsError, match="size"):
        await caller.send({"size": 3})
    with pytest.raises(ContentTypeNotSupportedError, match="one data part"):
        await caller.send("two")


async def test_only_a_caller_that_asks_gets_the_extension(lobby):
    agent, token = await lobby.echoing(), await lobby.stranger()
    task = await (await lobby.dial(agent, token=token)).send("hello", metadata={"mine": "x"})
    assert MessageToDict(task.metadata) == {"mine": "x"}

    asked = {"A2A-Extensions": f"urn:other, {EXTENSION}"}
    read = await lobby.http(agent, token).get(f"/tasks/{task.id}", headers=asked)
    assert read.headers["a2a-extensions"] == EXTENSION
    assert read.json()["metadata"] == {"mine": "x", EXTENSION: {"attempt": 1, "event": 4}}


async def test_a_failed_task_says_why(lobby):
    async def broken(task):
        raise ValueError("no such order")

    caller = await lobby.dial(await lobby.echoing(handler=broken))
    task = await caller.send("hello", metadata={EXTENSION: {"maxAttempts": 2}})
    assert (state(task), handoff(task)["reason"], handoff(task)["attempt"]) == ("failed", "AGENT_FAILED", 2)
    assert "no such order" in text(task.status.message)


@pytest.mark.parametrize(
    ("terms", "named"),
    [
        ({"contextVerison": 1}, "contextVerison"),
        ({"contextVersion": "one"}, "contextVersion"),
        ({"intent": "unheard_of"}, "unheard_of"),
        ({"deadlineSeconds": -1}, "deadline"),
        ([], "object"),
    ],
)
async def test_wrong_terms_are_named(lobby, terms, named):
    http = lobby.http(await lobby.agent())
    refused = await http.post("/message:send", json=sending() | {"metadata": {EXTENSION: terms}})
    assert refused.status_code == 400
    assert named in refused.json()["error"]["message"]
