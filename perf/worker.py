"""The SDK agents that do the benchmarks' tasks. Each runs as a child."""

import asyncio
from typing import Any

import uvloop

import waypost
from perf.child import answer, next_request
from perf.workload import AHEAD, step

_CHUNKS_IN_FLIGHT = 50


async def clerk(task: waypost.Task) -> dict[str, Any]:
    return step(task.input)


async def author(task: waypost.Task) -> waypost.Artifact | None:
    if task.metadata == AHEAD:
        await task.artifact("result", step(task.input))
        return None
    return waypost.Artifact(artifact_id="result", parts=[waypost.Part(data=step(task.input))])


async def narrator(task: waypost.Task) -> None:
    """Streams one artifact in as many chunks as it is asked for."""
    count = task.input["chunks"]
    for first in range(0, count, _CHUNKS_IN_FLIGHT):
        await asyncio.gather(
            *(
                task.artifact("story", f"word {number} ", append=number > 0, last_chunk=number == count - 1)
                for number in range(first, min(first + _CHUNKS_IN_FLIGHT, count))
            )
        )


async def serve(agent_type: str, **options: Any) -> None:
    agent = waypost.Agent(agent_type, **options)
    agent.handler({"clerk": clerk, "author": author, "narrator": narrator}[agent_type])
    async with agent:
        answer("ready")
        await asyncio.to_thread(next_request)


if __name__ == "__main__":
    uvloop.run(serve(**next_request()))
