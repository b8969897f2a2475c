"""The operations that read, list and cancel tasks, and the one that reads the card."""

from a2a.types import a2a_pb2 as a2a

from waypost.errors import InvalidTransition
from waypost.v1 import tasks_pb2 as pb
from waypost.v1.agents_pb2 import GetAgentRequest
from waypost_broker import checks
from waypost_broker.a2a.tasks import STATES
from waypost_broker.edges.a2a.errors import TaskNotCancelable, recast
from waypost_broker.edges.a2a.exchange import Exchange

_OUR_STATES = {theirs: ours for ours, theirs in STATES.items()}
_PAGE_SIZE, _MAX_PAGE_SIZE, _PAGE_BYTES = 50, 100, 2_000_000


def history_length(
    request: a2a.SendMessageConfiguration | a2a.GetTaskRequest | a2a.ListTasksRequest,
) -> int | None:
    if request.history_length < 0:
        raise checks.invalid("historyLength", "must not be negative")
    return request.history_length if request.HasField("history_length") else None


async def get_task(exchange: Exchange, request: a2a.GetTaskRequest) -> a2a.Task:
    length, task = history_length(request), a2a.Task()
    exchange.writer().task(await exchange.task(request.id), task, length)
    return task


async def cancel_task(exchange: Exchange, request: a2a.CancelTaskRequest) -> a2a.Task:
    await exchange.task(request.id, as_of_event=1)
    try:
        await exchange.call(pb.CancelTaskRequest(task_id=request.id))
    except InvalidTransition as error:
        raise recast(error, TaskNotCancelable) from None
    return await get_task(exchange, a2a.GetTaskRequest(id=request.id))


async def list_tasks(exchange: Exchange, request: a2a.ListTasksRequest) -> a2a.ListTasksResponse:
    length, writer = history_length(request), exchange.writer()
    size = request.page_size if request.HasField("page_size") else _PAGE_SIZE
    if not 1 <= size <= _MAX_PAGE_SIZE:
        raise checks.invalid("pageSize", f"must be from 1 to {_MAX_PAGE_SIZE}, not {size}")
    if request.status not in _OUR_STATES:
        raise checks.invalid("status", "is not a task state")
    listing = pb.ListTasksRequest(
        agent_type=exchange.agent.agent_type,
        submitted_by=exchange.proof.caller.name,
        conversation_id=request.context_id,
        state=_OUR_STATES[request.status],
        updated_since=request.status_timestamp_after,
        order=pb.TASK_ORDER_UPDATED,
        count=True,
        page_size=size,
        page_token=request.page_token,
    )
    while True:
        page: pb.ListTasksResponse = await exchange.call(listing)
        response = a2a.ListTasksResponse(
            next_page_token=page.next_page_token, page_size=size, total_size=page.total
        )
        weight = 0
        for outline in page.tasks:
            task, entry = await exchange.task(outline.task_id, outline.last_event), response.tasks.add()
            writer.task(task, entry, length, request.include_artifacts)
            if (weight := weight + entry.ByteSize()) > _PAGE_BYTES and len(response.tasks) > 1:
                # Only the gate can say where a shorter page ends.
                listing.page_size = len(response.tasks) - 1
                break
        else:
            return response


async def get_extended_agent_card(
    exchange: Exchange, request: a2a.GetExtendedAgentCardRequest
) -> a2a.AgentCard:
    # The card shows what this call does, so it takes the same permission.
    await exchange.call(GetAgentRequest(agent_type=exchange.agent.agent_type))
    return await exchange.cards.extended(exchange.agent)
