import itertools
import random
from datetime import timedelta
from hashlib import sha256
from types import SimpleNamespace

import httpx
import pytest

from tests.audit.support import admin_of_new_tenant, subjects
from tests.tasks.support import collect
from waypost import errors
from waypost.v1 import audit_pb2 as pb
from waypost_broker import clock
from waypost_broker.audit.search import AuditSearch
from waypost_broker.store.change import Change
from waypost_broker.store.rows import Event, TaskRow
from waypost_broker.tasks.machine import Step, new_id


async def test_a_record_says_who_made_which_agent_do_what_for_whom(team, case):
    _, auditor = await team.person("auditor")
    [lookup] = await collect(auditor.search_audit(task_id=case.lookup))
    assert (lookup.caller, lookup.receiver, lookup.skill) == (case.checker, case.orders, "find")
    assert (lookup.end_user, lookup.scopes) == (case.customer, ("orders:read",))
    assert (lookup.parent_task_id, lookup.reported_tokens, lookup.problems) == (case.check, 7, ())
    assert lookup.input_hash == sha256(b'{"order":"%s"}' % case.order.encode()).hexdigest()
    assert lookup.output_hash == sha256(b'{"paid":300}').hexdigest()
    [pay] = await collect(auditor.search_audit(receiver=case.payer))
    assert [(change.state, change.actor) for change in pay.states] == [
        ("submitted", case.flow),
        ("input-required", case.flow),
        ("submitted", case.supervisor),
        ("working", case.payer),
        ("completed", case.payer),
    ]
    [decision] = await collect(auditor.search_audit_events(actor=case.supervisor, kind="approved"))
    assert decision.subject == f"approval/{pay.approval_id}"
    assert decision.detail["input_hash"] == pay.input_hash == sha256(b'{"amount":300}').hexdigest()


async def test_a_task_with_only_a_message_has_the_hash_of_its_text(team):
    task = await team.admin.submit_task(await team.agent(), message="Refund order 7")
    [record] = await collect(team.admin.search_audit(task_id=task.task_id))
    assert record.input_hash == sha256(b"Refund order 7").hexdigest()


async def test_tasks_are_found_by_each_filter(team, case):
    async def found(**filters):
        return [record.task_id for record in await collect(team.admin.search_audit(**filters))]

    records = await collect(team.admin.search_audit(end_user=case.customer))
    assert {record.task_id: record.reported_tokens for record in records} == {
        case.run: 12,
        case.check: 12,
        case.lookup: 7,
        case.pay: 0,
    }
    assert await found(caller=case.flow) == [case.pay, case.check]
    assert await found(caller=case.flow, state="failed") == []
    assert await found(caller=case.customer, state="completed") == [case.run]
    moment, tick = records[1].created_at, timedelta(microseconds=1)
    assert await found(end_user=case.customer, since=moment) == [case.pay, case.lookup]
    assert await found(end_user=case.customer, since=moment, until=moment + tick) == [case.lookup]
    assert await found(task_id=case.lookup, until=moment) == []


async def test_only_auditors_and_administrators_see_the_trail_and_only_their_tenants(broker, team, case):
    tenant, token = admin_of_new_tenant(broker)
    boss = team.client(token=token)
    await boss.register_agent("clerk")
    own = await boss.submit_task("clerk", {})
    await boss.save_user("eve", roles=["auditor"])
    eve = team.client(token=(await boss.create_token("user-token", "eve")).token)
    assert [record.task_id for record in await collect(eve.search_audit())] == [own.task_id]
    others = await collect(eve.search_audit_events())
    assert "agent/clerk" in {event.subject for event in others}
    assert not any(case.payer in event.subject or case.flow in event.actor for event in others)
    assert await collect(eve.search_audit_events(subject=f"approval/{case.approval}")) == []
    report = await eve.verify_log()
    assert (report.intact, report.events, report.tasks) == (True, len(others) + 1, 1)
    with pytest.raises(errors.NotFound):
        await eve.export_case(case.run)
    assert subjects(await eve.export_case(own.task_id)) == {f"task/{own.task_id}"}
    assert await collect(team.admin.search_audit(task_id=own.task_id)) == []
    assert tenant not in (await team.admin.export_case(case.run)).decode()
    for outsider in (await team.approver(), await team.client_of(case.payer)):
        for call in (
            collect(outsider.search_audit()),
            collect(outsider.search_audit_events()),
            outsider.checkpoint_log(),
            outsider.verify_log(),
            outsider.export_case(case.pay),
        ):
            with pytest.raises(errors.PermissionDenied):
                await call


def test_rest_serves_the_trail_and_names_what_is_wrong_with_a_request(broker, case):
    headers = {"Authorization": f"Bearer {broker.admin_token}"}
    with httpx.Client(base_url=f"{broker.url}/v1", headers=headers, trust_env=False) as http:
        page = http.get("/audit", params={"end_user": case.customer, "page_size": 1}).json()
        assert [(each["task_id"], each["state"]) for each in page["records"]] == [(case.pay, "completed")]
        assert page["next_page_token"]
        assert http.get("/audit", params={"since": "9999-01-01T00:00:00Z"}).json()["records"] == []
        verdict = http.post("/audit/verify", content=http.post("/audit/checkpoint").content).json()
        assert (verdict["intact"], verdict["keys_pinned"]) == (True, True)
        assert subjects(http.post("/audit/export", json={"task_id": case.pay}).content) > {f"task/{case.pay}"}
        for path, field, value in (
            ("/audit", "page_token", "1-2-3"),
            ("/audit", "since", "yesterday"),
            ("/audit/events", "page_token", "-1"),
            ("/audit/events", "subject", "credential"),
            ("/audit/events", "subject", "task/"),
        ):
            refusal = http.get(path, params={field: value})
            assert (refusal.status_code, refusal.json()["error"]["details"]["field"]) == (400, field)


async def all_pages(search, request, field):
    call, pages = SimpleNamespace(caller=SimpleNamespace(tenant="t")), []
    while not pages or request.page_token:
        page = await search(call, request)
        pages.append(list(getattr(page, field)))
        request.page_token = page.next_page_token
    return pages


async def test_paging_through_small_windows_finds_each_event_once_in_order(store):
    chance, numbers = random.Random(1), itertools.count(1)
    kinds = {"context/a": "written", "context/b": "written", "agent/a": "saved", "credential/a": "revoked"}
    events = [
        Event(chance.choice("tu"), subject, next(numbers), kinds[subject], chance.choice("xy"), at)
        for at in sorted(chance.choices(range(1, 40), k=120))
        for subject in [chance.choice(list(kinds))]
    ]
    await store.commit(Change(events=events))
    for _ in range(60):
        subject = chance.choice(["", "", "context/", "agent/", "context/a", "credential/a"])
        actor, kind = chance.choice(["", "x"]), chance.choice(["", "", "written", "revoked"])
        since, until = chance.randint(1, 15), chance.randint(15, 45)
        request = pb.SearchAuditEventsRequest(subject=subject, actor=actor, kind=kind)
        request.MergeFrom(type(request)(since=clock.timestamp(since), until=clock.timestamp(until)))
        request.page_size = chance.randint(1, 9)
        search = AuditSearch(store, window=chance.randint(0, 12)).search_audit_events
        assert [event.number for page in await all_pages(search, request, "events") for event in page] == [
            event.number
            for event in reversed(events)
            if event.tenant == "t"
            and event.subject.startswith(subject)
            and actor in ("", event.actor)
            and kind in ("", event.kind)
            and since <= event.at < until
        ]


async def test_a_page_of_tasks_looks_at_no_more_than_its_window(store):
    change, ids = Change(), [new_id("task", moment) for moment in range(1, 21)]
    for task_id in ids:
        step = Step(TaskRow("t", task_id, 0, "rare" if task_id in ids[1:3] else "usual", "a", 1, 1, 1), "a")
        step.submit(b"{}", None)
        change.extend(step.change)
    await store.commit(change)
    search = AuditSearch(store, window=5).search_audit
    pages = await all_pages(search, pb.SearchAuditRequest(receiver="rare"), "records")
    assert [[record.task_id for record in page] for page in pages] == [[], [], [ids[2]], [ids[1]]]
    pages = await all_pages(search, pb.SearchAuditRequest(page_size=4), "records")
    assert [record.task_id for page in pages for record in page] == ids[::-1]
