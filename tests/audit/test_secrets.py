from tests.tasks.support import collect, unique
from waypost import generate_key
from waypost.audit import verify_bundle
from waypost_broker.cli.case_story import print_story


async def test_a_fetch_is_in_the_case_of_each_task_that_made_it_and_a_search_finds_them_all(team, capsys):
    name, value, key = unique("db"), unique("value"), generate_key()
    for each in (name, f"{name}_2"):
        await team.admin.put_secret(each, value)

    async def connect(task):
        return [(await task.client.fetch_secret(name)).version for _ in range(2)]

    agent = await team.agent(public_key=key.public_key, grants=[f"secret:{name}*"])
    await team.serve(agent, connect, key=key)
    tasks = [await team.ended(await team.admin.submit_task(agent, {})) for _ in range(2)]
    for each in (name, f"{name}_2"):
        await team.client(key=key).fetch_secret(each)

    _, auditor = await team.person("auditor")
    for task in tasks:
        bundle = await auditor.export_case(task.task_id, payloads=True)
        print_story(case := verify_bundle(bundle, await team.admin.get_broker_keys()))
        story, told = capsys.readouterr().out, f"{agent} fetched version 1 of the secret {name}, in #1"
        assert story.count(f"{told}, for user:admin") == 1
        assert not any(value.encode() in (record.payload or b"") for record in case.records)
        assert value not in bundle.decode() + story

    found = await collect(auditor.search_audit_events(target=f"secret:{name}"))
    assert [(event.kind, event.actor, event.detail.get("task_id")) for event in found] == [
        ("secret-fetched", agent, task_id) for task_id in (None, tasks[1].task_id, tasks[0].task_id)
    ]
    for target, expected in ((name, found[:1]), (f"{name}_2", [])):
        search = auditor.search_audit_events(subject=found[0].subject, target=f"secret:{target}")
        assert await collect(search) == expected
