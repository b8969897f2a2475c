import asyncio
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.audit.support import subjects
from tests.audit.test_tampering import rebuild
from tests.conftest import running_broker
from tests.store.changes import agent_change
from tests.tasks.support import until
from tests.trust.wire import sql
from waypost import errors, generate_key
from waypost.audit import verify_bundle
from waypost.v1.audit_pb2 import ExportCaseRequest, VerifyLogRequest
from waypost_broker import clock
from waypost_broker.agents import keys
from waypost_broker.audit.export import CaseExport
from waypost_broker.audit.notary import CHECKPOINT_RECORDS, Notary
from waypost_broker.audit.service import AuditService
from waypost_broker.audit.verification import Verification
from waypost_broker.audit.witness import Witness
from waypost_broker.gate.call import ADMIN, BROKER, Caller
from waypost_broker.store.change import Change
from waypost_broker.store.rows import Event, TaskRow
from waypost_broker.tasks.machine import Step, new_id

KEY = generate_key()


def notary_of(store, folder):
    folder.mkdir(exist_ok=True)
    return Notary(store, Witness(store, folder), KEY)


async def verified(store):
    return await Verification(store, keys=[KEY.public_key]).run()


@pytest.fixture
async def node(open_store, new_database, tmp_path):
    url = new_database()
    store = await open_store(url)
    return SimpleNamespace(
        store=store,
        notary=notary_of(store, tmp_path),
        database_url=url,
        data_dir=tmp_path,
        reopen=lambda: open_store(url),
    )


async def test_an_idle_node_neither_reads_nor_writes(node, monkeypatch):
    await node.store.commit(agent_change("a"))
    assert (await verified(node.store)).unsigned_events == 1
    await node.notary.sign_due()
    assert (await verified(node.store)).unsigned_events == 0
    with monkeypatch.context() as patch:
        for method in ("fetch", "write"):
            patch.delattr(type(node.store._backend), method)
        await node.notary.sign_due()


async def test_a_node_signs_what_it_wrote_and_not_what_the_database_now_holds(node):
    await node.store.commit(agent_change("a"))
    sql(node, "UPDATE events SET actor = 'other'")
    rebuild(node)
    assert (await verified(node.store)).intact
    await node.notary.sign_due()
    assert "is not what was signed" in (await verified(node.store)).problems[0]


async def test_a_restarted_node_still_refuses_to_sign_a_rebuilt_chain(node):
    await node.store.commit(agent_change("a"))
    await node.notary.sign_due()
    sql(node, "UPDATE events SET actor = 'other'")
    rebuild(node)
    with pytest.raises(errors.LogDamaged):
        await notary_of(node.store, node.data_dir).sign_now([1])


async def test_a_node_that_remembers_nothing_needs_a_saved_checkpoint_or_a_pinned_key(node):
    call, forged = SimpleNamespace(caller=Caller("default", "user:a", ADMIN)), generate_key()

    def fresh_service():
        witness = Witness(node.store, Path(tempfile.mkdtemp(dir=node.data_dir)))
        return AuditService(node.store, Notary(node.store, witness, KEY), witness)

    async def problems(**given):
        return list((await fresh_service().verify_log(call, VerifyLogRequest(**given))).problems)

    for key in (KEY, forged):
        row = keys.key_row(key.public_key, "default", "broker_key", BROKER)
        await node.store.commit(keys.recorded(row, "added", BROKER))
    await node.notary.sign_due()
    await node.store.commit(agent_change("last"))
    saved = (await fresh_service().checkpoint_log(call, None)).checkpoints
    await node.store.close()
    sql(node, "UPDATE events SET actor = 'user:scapegoat' WHERE position = 1")
    sql(node, "DELETE FROM events WHERE position = 3")
    sql(node, "DELETE FROM log_checkpoints WHERE through = 3")
    rebuild(node, forged)
    node.store = await node.reopen()
    assert await problems() == []
    [problem] = await problems(public_keys=[KEY.public_key.pem])
    assert f"the key {forged.key_id} signed for it, and is not trusted" in problem
    [problem] = await problems(checkpoints=saved)
    assert "the log was cut here" in problem
    await node.store.commit(agent_change("filler"))
    [problem] = await problems(checkpoints=saved)
    assert "is not what was signed" in problem


async def test_a_case_is_proved_across_checkpoints_with_what_its_tasks_touched(node):
    task = Step(TaskRow("t", task_id := new_id("task", clock.now()), 0, "agent", "caller", 1, 1, 1), "caller")
    task.submit(b"{}", None)
    related = [f"task-access/{task_id}/1", f"task-effect/{task_id}/erp/退款\x7f\x01"]
    events = [Event("t", subject, 1, "read", "agent", 1, detail='{"uri":"a\\"b"}') for subject in related]
    events += [
        Event("u", related[0], 1, "read", "agent", 1),
        Event("t", f"task-access/{task_id}0/1", 1, "x", "a", 1),
    ]
    filler = [Event("u", "s", number, "k", "a", 1) for number in range(1, 2 * CHECKPOINT_RECORDS)]
    for change in (task.change, Change(events=filler), Change(events=events)):
        await node.store.commit(change)
    call = SimpleNamespace(caller=Caller("t", "user:a", ADMIN))
    export = await CaseExport(node.store, node.notary).export_case(call, ExportCaseRequest(task_id=task_id))
    assert subjects(export.bundle) == {f"task/{task_id}", *related}
    assert len(verify_bundle(export.bundle, [KEY.public_key]).records) == 3
    report = await verified(node.store)
    assert (report.intact, report.unsigned_events) == (True, 1), "all but the record of the export"


async def test_a_live_nodes_log_is_left_to_it_unless_asked_for(open_store, postgres, tmp_path):
    stores = [await open_store(url := postgres.new_database()), await open_store(url)]
    notaries = [notary_of(store, tmp_path / name) for store, name in zip(stores, "ab", strict=True)]
    await stores[0].commit(agent_change("a"))
    await notaries[1].sign_due()
    assert (await verified(stores[1])).unsigned_events == 1
    await notaries[1].sign_now([1])
    assert (await verified(stores[1])).unwitnessed_events == 1
    for name in "bcdefgh":
        await stores[0].commit(agent_change(name))
        await asyncio.gather(notaries[0].sign_due(), notaries[1].sign_now([1]))
    report = await verified(stores[1])
    assert (report.intact, report.events, report.unsigned_events) == (True, 8, 0)


async def test_the_log_of_a_node_that_died_is_signed_by_another(postgres):
    def start(seconds):
        config = {"audit": {"checkpoint_seconds": seconds}, "server": {"node_lease_seconds": 0.5}}
        return running_broker(config=config, database_url=url)

    url = postgres.new_database()
    with start(0.05) as survivor, start(3600) as victim:
        async with victim.client() as admin:
            await admin.register_agent("clerk")
            task = await admin.submit_task("clerk", {})
        victim.kill()
        signed = "SELECT through FROM log_checkpoints WHERE writer = events.writer"
        unsigned = f"SELECT 1 FROM events WHERE position > ALL ({signed})"
        await until(lambda: not sql(survivor, unsigned))
        async with survivor.client() as admin:
            report = await admin.verify_log()
            assert (report.intact, report.unwitnessed_events) == (True, 2)
            case = verify_bundle(await admin.export_case(task.task_id), await admin.get_broker_keys())
            assert [record.witnessed for record in case.records] == [False]
