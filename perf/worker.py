"""The SDK worker that does every node of the benchmarks' flows. It runs as a child."""

import asyncio
from typing import Any

import uvloop

import waypost
from perf.child import answer, next_request
from perf.workload import step


async def serve(agent_type: str, **options: Any) -> None:
    agent = waypost.Agent(agent_type, **options)

    @agent.handler
    async def work(task: waypost.Task) -> dict[str, Any]:
        return step(task.input)

    async with agent:
        answer("ready")
        await asyncio.to_thread(next_request)


if __name__ == "__main__":
    uvloop.run(serve(**next_request()))
