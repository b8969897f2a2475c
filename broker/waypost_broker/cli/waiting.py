"""Waits for a task or a run, and says on standard error why it stalls or has failed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Annotated, Any

from typer import Exit, Option

from waypost.errors import InvalidRequest, WaypostError
from waypost.v1 import tasks_pb2 as pb
from waypost_broker.cli.causes import PAUSED, UNDER_WAY, absences, failures_under
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer, print_note
from waypost_broker.cli.remote import NEEDS_A_PERSON

POLL_SECONDS = 60
"""The longest that the broker holds a reply back."""
_FIRST_LOOK_SECONDS = 2

Wait = Annotated[
    bool, Option("--wait", help="Wait for its end. Exits 1 unless it completes, or 3 once it needs a person.")
]
Watch = Annotated[bool, Option("--watch", help="Print its events until it ends, as `watch` does.")]


def check_either(wait: bool, watch: bool) -> None:
    if wait and watch:
        raise InvalidRequest("--wait does not go with --watch.")


async def settled(link: Link, out: Printer, task_id: str, request: Any) -> Any:
    """The reply to a GetTask or GetRun, once the work has ended or needs a person."""
    request.wait_seconds = POLL_SECONDS
    async with noting_absences(link, out, task_id):
        while (work := await link.call(request, POLL_SECONDS)).state in UNDER_WAY:
            pass
    return work


async def conclude(link: Link, out: Printer, task_id: str, state: int, group: str) -> bool:
    """True if it completed. `group` is that of its `explain` command."""
    if state in PAUSED:
        print_note(f"It needs a person. See `waypost {group} explain {task_id}`.")
        raise Exit(NEEDS_A_PERSON)
    if state == pb.TASK_STATE_FAILED and not out.as_json:
        for failure in await failures_under(link, await link.call(pb.GetTaskRequest(task_id=task_id))):
            print_note(f"Under it, {failure}")
    return state == pb.TASK_STATE_COMPLETED


@contextlib.asynccontextmanager
async def noting_absences(link: Link, out: Printer, task_id: str) -> AsyncIterator[None]:
    """With --json nothing is noted, because standard error is then for a refusal's body."""
    looking = asyncio.create_task(asyncio.sleep(0) if out.as_json else _note_absences(link, task_id))
    try:
        yield
    finally:
        looking.cancel()


async def _note_absences(link: Link, task_id: str) -> None:
    noted, pause = set(), _FIRST_LOOK_SECONDS
    while True:
        await asyncio.sleep(pause)
        pause = min(2 * pause, POLL_SECONDS)
        # The wait itself reports a broker that has gone.
        with contextlib.suppress(WaypostError):
            async for absence in absences(link, await link.call(pb.GetTaskRequest(task_id=task_id))):
                if absence not in noted:
                    noted.add(absence)
                    print_note(f"{task_id} is held up. {absence}")
