"""Agents, flows and people for a test, and short ways to read a run."""

import asyncio
import inspect
from collections import defaultdict

from tests.tasks.raw_session import PATIENCE_SECONDS
from tests.tasks.support import TERMINAL, Stage, collect, unique, until


def node(node_id, agent_type=None, **rest):
    return {"node_id": node_id, **({"agent_type": agent_type} if agent_type else {}), **rest}


def edge(source, target, **rest):
    return {"from": source, "to": target, **rest}


def definition(nodes, edges=(), **rest):
    return {"flow_id": unique("flow"), "nodes": list(nodes), "edges": list(edges), **rest}


def states(run):
    """Each node's last state."""
    return {entry.node_id: entry.state for entry in run.node_trace}


def entry(run, node_id):
    return [found for found in run.node_trace if found.node_id == node_id][-1]


async def echo(task):
    return task.input


async def hang(task):
    await asyncio.Event().wait()


async def crash(task):
    raise RuntimeError("it broke")


class Team(Stage):
    def __init__(self, broker):
        super().__init__(broker)
        self.seen = defaultdict(list)
        """The deliveries of each agent that `hire` started."""

    async def hire(self, work=echo, **registration):
        """The name of a running agent. `work` is its async handler, or the output that it always gives."""
        name = await self.agent(**registration)

        async def handle(task):
            self.seen[name].append(task)
            return await work(task) if inspect.iscoroutinefunction(work) else work

        await self.serve(name, handle, concurrency=32)
        return name

    def inputs(self, agent):
        return [task.input for task in self.seen[agent]]

    async def flow(self, nodes, edges=(), **rest):
        return (await self.admin.publish_flow(definition(nodes, edges, **rest))).flow_id

    async def run(self, nodes, edges=(), given=None, **rest):
        """Publish a flow and run it until it ends or pauses."""
        return await self.settled(await self.admin.start_run(await self.flow(nodes, edges, **rest), given))

    async def settled(self, run):
        return await self.admin.wait_run(run.run_id, timeout=PATIENCE_SECONDS)

    async def finished(self, run):
        return await self.run_when(run, lambda now: now.state in TERMINAL)

    async def run_when(self, run, condition):
        async def holds():
            nonlocal run
            run = await self.admin.get_run(run.run_id)
            return condition(run)

        await until(holds)
        return run

    async def task_becomes(self, task_id, state):
        async def holds():
            return (await self.admin.get_task(task_id)).state == state

        await until(holds)

    async def person(self, *roles):
        """A new user's name and client. An approver, unless other roles are given."""
        user = await self.admin.save_user(unique("user"), roles=roles or ["approver"])
        return f"user:{user.name}", self.client(
            token=(await self.admin.create_token("user-token", user.name)).token
        )

    async def approver(self):
        return (await self.person())[1]

    async def inbox(self, run, state="pending"):
        return await collect(self.admin.list_approvals(run_id=run.run_id, state=state))
