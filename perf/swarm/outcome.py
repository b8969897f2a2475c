"""Adds up the generators' journals, and holds the broker to what it acknowledged."""

import asyncio
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import waypost
from perf.swarm.journal import Accepted, Started, Stopped, Written, read_journal
from perf.swarm.plan import Plan
from perf.workload import document
from waypost.errors import NotFound, WaypostError

_READERS = 16
_EXAMPLES = 5
_TOLERABLE_LAG_MS = 5


@dataclass
class Outcome:
    counts: dict[str, Counter[str]] = field(
        default_factory=lambda: {name: Counter() for name in ("succeeded", "delivered", "refused", "failed")}
    )
    writes: dict[str, list[Written]] = field(default_factory=lambda: defaultdict(list))
    tasks: dict[str, bool] = field(default_factory=dict)
    """Whether each was seen completed."""
    session: Counter[str] = field(default_factory=Counter)
    runs: int = 0
    cut_short: bool = False
    lag_ms: float = 0
    problems: list[str] = field(default_factory=list)
    checked: bool = False

    def add_journals(self, plan: Plan) -> None:
        for process in range(plan.processes):
            started = stopped = 0
            for entry in read_journal(plan.journal_file(process)):
                match entry:
                    case Started():
                        started += 1
                    case Written():
                        self.writes[entry.context_id].append(entry)
                    case Accepted():
                        self.tasks[entry.task_id] = entry.completed
                    case Stopped():
                        stopped += 1
                        self.cut_short |= entry.spent
                        self.lag_ms = max(self.lag_ms, entry.lag_ms)
                        self.session.update(calls=entry.session_calls, frames=entry.session_frames)
                        for outcome, row, reason, count in entry.counts:
                            self.counts[outcome][f"{row}: {reason}" if reason else row] += count
            self.runs = max(self.runs, started)
            if started > stopped:
                self.problems.append(f"generator {process} ended in the middle of a run")
        if failed := self.counts["failed"].total():
            self.problems.append(f"{failed} calls or watches failed")
        if not self.counts["succeeded"]:
            self.problems.append("no call succeeded")

    async def check_stored(self, worker: str, admin: waypost.Client) -> None:
        """Every acknowledged version holds that very write, and every task is there as it was last seen."""
        lost: list[str] = []
        contexts = iter(self.writes.items())

        async def check_contexts() -> None:
            for context_id, writes in contexts:
                try:
                    stored = {v.version: v.data async for v in admin.list_context_versions(context_id)}
                except NotFound:
                    stored = {}
                lost.extend(
                    f"{context_id} version {write.version}"
                    for write in writes
                    if stored.get(write.version) != document(write.stamp, write.version - 1)
                )

        try:
            async with asyncio.TaskGroup() as readers:
                for _ in range(_READERS):
                    readers.create_task(check_contexts())
            states = {task.task_id: task.state async for task in admin.list_tasks(agent_type=worker)}
        except* WaypostError as errors:
            self.problems.append(f"what was stored could not be read back: {errors.exceptions[0]}")
        else:
            self.checked = True
            lost.extend(
                f"task {task_id}"
                for task_id, completed in self.tasks.items()
                if task_id not in states or (completed and states[task_id] != "completed")
            )
        if lost:
            examples = ", ".join(lost[:_EXAMPLES])
            self.problems.append(f"{len(lost)} acknowledged changes are not stored, such as {examples}")

    def summary(self) -> dict[str, Any]:
        read_back = {
            "writes": sum(map(len, self.writes.values())),
            "contexts": len(self.writes),
            "tasks": len(self.tasks),
        }
        return {
            **{outcome: dict(sorted(rows.items())) for outcome, rows in self.counts.items()},
            "session": dict(self.session),
            "read_back": read_back if self.checked else None,
            "generator_lag_ms": round(self.lag_ms, 1),
            "reached_max_calls": self.cut_short,
            "problems": self.problems,
        }


def describe(summary: dict[str, Any]) -> str:
    lines = []
    for outcome in ("succeeded", "delivered", "refused", "failed"):
        lines.append(f"{outcome.capitalize():<10} {sum(summary[outcome].values()):,}")
        if outcome in ("refused", "failed"):
            lines += [f"{'':<10} {count:>7,}  {row}" for row, count in summary[outcome].items()]
    if frames := summary["session"].get("frames"):
        lines.append(f"Session    {summary['session']['calls'] / frames:.1f} calls in a frame")
    if stored := summary["read_back"]:
        lines.append(
            "Read back  {writes:,} writes to {contexts:,} contexts, and {tasks:,} tasks".format(**stored)
        )
    if memory := summary["broker_megabytes"]:
        first, middle, last = memory[0], memory[len(memory) // 2], memory[-1]
        lines.append(
            f"Broker     {first} MB at first, {middle} halfway, {last} at last, {max(memory)} at most"
        )
    if (lag := summary["generator_lag_ms"]) > _TOLERABLE_LAG_MS:
        lines.append(f"A generator ran {lag} ms late, which is in the latencies. Add --processes or cores")
    if summary["reached_max_calls"]:
        lines.append("The run ended early, at --max-calls")
    return "\n".join([*lines, *([f"FAILED: {problem}" for problem in summary["problems"]] or ["PASSED"])])
