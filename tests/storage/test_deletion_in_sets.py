"""Erasure and deletion take many tasks in each statement, spare what is needed, and can be cut short."""

import asyncio
import contextlib
import itertools

from tests.flows.support import edge, node
from tests.storage.support import contents
from tests.tools.support import Desk
from waypost.errors import Unavailable
from waypost.keys import load_key
from waypost_broker.audit import deletion, retention, trees
from waypost_broker.audit.notary import Notary
from waypost_broker.audit.verification import Verification
from waypost_broker.audit.witness import Witness
from waypost_broker.config import Audit, Config
from waypost_broker.contexts.settings import ContextSettings

AT_ONCE = 1e-6
CONFIG = Config(audit=Audit(business_key_seconds=AT_ONCE))


class Chores:
    """One node's, in this process. Its database fails after `writes_left` statements and commits."""

    def __init__(self, store, data_dir, monkeypatch):
        self.store, self.writes_left = store, float("inf")
        self.notary = Notary(store, Witness(store, data_dir), load_key(data_dir / "broker.key"), AT_ONCE)
        for name in ("execute", "commit"):
            monkeypatch.setattr(store, name, self._counted(getattr(store, name)))

    def _counted(self, write):
        async def counted(*arguments, **parameters):
            self.writes_left -= 1
            if self.writes_left < 0:
                raise Unavailable("cut short")
            return await write(*arguments, **parameters)

        return counted

    async def run(self):
        await retention.Retention(self.store, AT_ONCE).erase_due()
        await ContextSettings(self.store, CONFIG.limits).erase_expired()
        await self.notary.sign_due()
        await deletion.Deletion(self.store, self.notary, CONFIG, AT_ONCE).delete_due()

    async def problems(self):
        keys = await self.notary.known_keys()
        return list((await Verification(self.store, keys=keys, keep_seconds=AT_ONCE).run()).problems)


async def fill(broker, upstream):
    """Returns the ids of the tasks that must stay, with their content."""
    async with Desk(broker, upstream) as desk:
        admin, worker = desk.admin, await desk.hire()
        await desk.register()
        await desk.policy()
        await admin.call_tool(desk.refund, desk.arguments)
        flow = await desk.flow([node("a", worker), node("b", worker)], [edge("a", "b")])
        await asyncio.gather(*(admin.run_flow(flow, {"n": n}) for n in range(6)))
        # More tasks than go in one set.
        await desk.run([node(f"n{n}", worker) for n in range(9)])
        held = await desk.flow([node("a", worker), node("b", await desk.agent())], [edge("a", "b")])
        run = await admin.start_run(held, {"still": "wanted"})
        run = await desk.run_when(run, lambda run: len([e for e in run.node_trace if e.task_id]) == 2)

        await admin.create_tenant("other")
        other = desk.client(token=(await admin.create_tenant_token("other", "user:boss")).token)
        await other.register_agent("clerk")
        for _ in range(3):
            await other.cancel_task((await other.submit_task("clerk", {})).task_id)
    broker.stop()
    return {run.run_id, *(entry.task_id for entry in run.node_trace)}


async def test_passes_that_are_cut_short_end_like_a_whole_one(
    new_broker, upstream, open_store, tmp_path, monkeypatch
):
    for module, name in (
        (retention, "_TASKS_AT_ONCE"),
        (deletion, "_ROOTS_AT_ONCE"),
        (deletion, "_ROWS_AT_ONCE"),
    ):
        monkeypatch.setattr(module, name, 5)
    monkeypatch.setattr(trees, "_TASKS_AT_ONCE", 8)
    broker = new_broker(config={"storage": {"sqlite": {"path": str(tmp_path / "waypost.db")}}})
    kept = await fill(broker, upstream)
    chores = Chores(await open_store(broker.database_url), broker.data_dir, monkeypatch)

    for writes in itertools.count(1):
        chores.writes_left = writes
        with contextlib.suppress(Unavailable):
            await chores.run()
        assert not await chores.problems()
        if chores.writes_left >= 0:
            break
    assert writes > 10

    rows = await contents(tmp_path, broker.database_url)
    assert {row[1] for row in rows["tasks"]} == kept
    assert (len(rows["contexts"]), len(rows["effects"])) == (1, 0)
    of_tasks = [event for event in rows["events"] if event[1].startswith("task")]
    assert {subject for _, subject, *_ in of_tasks} == {f"task/{task_id}" for task_id in kept}
    assert all(payload is not None for *_, payload in (event[:7] for event in of_tasks))
