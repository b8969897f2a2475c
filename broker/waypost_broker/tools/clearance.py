"""The last checks before a call is sent. Anything may have changed while it waited."""

import msgspec

from waypost.errors import ApprovalVoid, LeaseLost, OutcomeUnknown, PermissionDenied
from waypost.v1.session_pb2 import Delivery
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker.gate import grants
from waypost_broker.gate.call import ADMIN, AGENT, Caller
from waypost_broker.gate.freezes import Freezes
from waypost_broker.hub import read_page
from waypost_broker.store.rows import ApprovalRow, TaskRow, UserRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.machine import TOOL, subject
from waypost_broker.tools.catalogue import Catalogue, Tool
from waypost_broker.tools.intake import check_access
from waypost_broker.tools.policy import MADE_UP


class Clearance:
    def __init__(self, store: Store, catalogue: Catalogue, freezes: Freezes) -> None:
        self._store = store
        self._catalogue = catalogue
        self._freezes = freezes

    async def check(self, tenant: str, delivery: Delivery, *, fresh: bool) -> tuple[TaskRow, Tool]:
        """With `fresh`, the lease, the freezes and the policy are the database's."""
        tool = await self._catalogue.tool(tenant, delivery.agent_type.removeprefix(TOOL), fresh=fresh)
        if fresh:
            await self._freezes.refresh(tenant)
        task = await (self._store.get if fresh else self._store.cached)(TaskRow, tenant, delivery.task_id)
        if not (task and task.node and task.attempt == delivery.attempt):
            raise LeaseLost("The call was stopped before it was sent.")
        await self._check_asker(task, tool)
        await self._check_policy(task, tool, delivery.input)
        if not (task.attempt == 1 or task.business_key or tool.is_safe_to_repeat) and await self._was_lost(
            task
        ):
            raise OutcomeUnknown("The broker stopped during the call, which may have taken effect.")
        return task, tool

    async def _check_asker(self, task: TaskRow, tool: Tool) -> None:
        # A person's grants came with their credential, which is not kept.
        caller = Caller(task.tenant, task.owner, ADMIN if task.owner.startswith("user:") else AGENT)
        scopes = task.scopes
        if not task.parent_id:
            scopes = grants.common(scopes, await grants.own_scopes(self._store, caller))
        await check_access(self._store, self._freezes, caller, tool, scopes)
        if task.end_user:
            user = await self._store.cached(UserRow, task.tenant, task.end_user.removeprefix("user:"))
            if user and user.disabled:
                raise PermissionDenied(f"The account of {task.end_user}, for whom the call is, is disabled.")

    async def _check_policy(self, task: TaskRow, tool: Tool, arguments: bytes) -> None:
        if task.approved:
            tool.takes.validate(msgspec.json.decode(arguments), "object of arguments")
        key = "" if task.business_key.startswith(MADE_UP) else task.business_key
        if tool.policy.business_key(arguments, key) != key:
            raise ApprovalVoid(f"{tool.name} has been given a business key since the call was made.")
        if not (asked := tool.policy.approval(arguments)):
            return
        entry = await self._store.get(ApprovalRow, task.tenant, task.approval_id) if task.approved else None
        if not entry or (asked.approvers and entry.decided_by.lower() not in map(str.lower, asked.approvers)):
            raise ApprovalVoid(f"{tool.name} has come to need another approval since the call was made.")

    async def _was_lost(self, task: TaskRow) -> bool:
        """Whether the attempt before this one ended with no word from its sender."""
        [event] = await read_page(self._store, task.tenant, subject(task.task_id), task.last_event - 2, 1)
        return TaskEvent.FromString(event.payload or b"").error.reason == "RELEASED"
