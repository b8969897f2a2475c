"""The commands for the runs of flows."""

from typing import Annotated

from typer import Argument, Option

from waypost._calls import scope_text
from waypost.v1 import runs_pb2 as pb
from waypost.v1 import tasks_pb2
from waypost_broker import protojson
from waypost_broker.cli.events import watch_task
from waypost_broker.cli.explanations import print_explanation
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer, print_note
from waypost_broker.cli.remote import (
    DEFAULT_LIMIT,
    JSON_FORMS,
    IdempotencyKey,
    Intent,
    Limit,
    Metadata,
    Reason,
    Scopes,
    group,
    read_json,
    remote,
    set_word,
)
from waypost_broker.cli.traces import print_traced
from waypost_broker.cli.waiting import Wait, Watch, check_either, conclude, settled

commands = group("Start runs of flows, follow them, and step in.")


@remote(commands)
async def start(
    link: Link,
    out: Printer,
    flow_id: str,
    input: Annotated[str, Argument(help=JSON_FORMS)] = "",
    context_id: Annotated[str, Option(help="A context to be the run's, whose data is the input.")] = "",
    deadline_seconds: Annotated[float, Option(help="Less time than the flow allows.")] = 0,
    token_budget: Annotated[int, Option(help="Fewer tokens than the flow allows.")] = 0,
    scopes: Scopes = None,
    metadata: Metadata = "",
    intent: Intent = "",
    idempotency_key: IdempotencyKey = "",
    wait: Wait = False,
    watch: Watch = False,
) -> bool:
    """Start a run with an input or a context."""
    check_either(wait, watch)
    request = pb.StartRunRequest(
        flow_id=flow_id,
        input=read_json(input),
        context_id=context_id,
        deadline_seconds=deadline_seconds,
        token_budget=token_budget,
        scope=scope_text(scopes),
        metadata=read_json(metadata),
        intent=intent,
        idempotency_key=idempotency_key,
    )
    run = await link.call(request)
    if watch:
        return await watch_task(link, out, run.run_id, after=0)
    if wait:
        return await _wait(link, out, run.run_id)
    print_traced(out, run)
    return True


@remote(commands)
async def get(link: Link, out: Printer, run_id: str, wait: Wait = False) -> bool:
    """Show a run, and what each node was given and made."""
    if wait:
        return await _wait(link, out, run_id)
    print_traced(out, await link.call(pb.GetRunRequest(run_id=run_id)))
    return True


@remote(commands, "list")
async def list_runs(
    link: Link,
    out: Printer,
    flow_id: Annotated[str, Option(help="Only this flow's runs.")] = "",
    state: Annotated[str, Option(help="Only the runs in this state, such as input-required.")] = "",
    limit: Limit = DEFAULT_LIMIT,
) -> None:
    """List runs, newest first."""
    request = pb.ListRunsRequest(flow_id=flow_id)
    set_word(request, "state", state, "--state")
    page = await link.collect(request, "runs", limit)
    out.listing(page, "runs", ("run_id", "state", "flow_id", "flow_version", "submitted_by", "updated_at"))


@remote(commands)
async def watch(
    link: Link, out: Printer, run_id: str, after: Annotated[int, Option(help="Start after this event.")] = 0
) -> bool:
    """Print a run's events until it ends. Exits 1 unless it completed."""
    return await watch_task(link, out, run_id, after)


@remote(commands)
async def cancel(link: Link, out: Printer, run_id: str, reason: Reason = "") -> None:
    """Cancel a run and all the work under it."""
    run = await link.call(pb.CancelRunRequest(run_id=run_id, reason=reason))
    out.line(run, _standing(run))


@remote(commands)
async def explain(link: Link, out: Printer, run_id: str) -> None:
    """Say what a run waits for, why, since when and what to do, or how it ended."""
    explanation = await link.call(pb.ExplainRunRequest(run_id=run_id))
    if out.as_json:
        out.record(explanation)
    else:
        await print_explanation(link, explanation)


@remote(commands, "retry-node")
async def retry_node(
    link: Link,
    out: Printer,
    run_id: str,
    node_id: str,
    reason: Reason = "",
    idempotency_key: IdempotencyKey = "",
) -> None:
    """Start a node again. If the run has failed, a new run goes on from there."""
    order = pb.RetryNodeRequest(
        run_id=run_id, node_id=node_id, reason=reason, idempotency_key=idempotency_key
    )
    _report(out, await link.call(order), run_id, f"Started {node_id} again.")


@remote(commands, "skip-node")
async def skip_node(
    link: Link,
    out: Printer,
    run_id: str,
    node_id: str,
    output: Annotated[str, Option(help=f"What later nodes get as its output: {JSON_FORMS}")] = "",
    reason: Reason = "",
    idempotency_key: IdempotencyKey = "",
) -> None:
    """Go on as if a node had completed, in a new run if this one has failed. Never for an approval."""
    order = pb.SkipNodeRequest(
        run_id=run_id,
        node_id=node_id,
        output=read_json(output),
        reason=reason,
        idempotency_key=idempotency_key,
    )
    _report(out, await link.call(order), run_id, f"Skipped {node_id}.")


@remote(commands, "cancel-node")
async def cancel_node(
    link: Link,
    out: Printer,
    run_id: str,
    node_id: str,
    reason: Reason = "",
    idempotency_key: IdempotencyKey = "",
) -> None:
    """Cancel a node's task, which counts as the node's error."""
    order = pb.CancelNodeRequest(
        run_id=run_id, node_id=node_id, reason=reason, idempotency_key=idempotency_key
    )
    _report(out, await link.call(order), run_id, f"Canceled {node_id}.")


async def _wait(link: Link, out: Printer, run_id: str) -> bool:
    run = await settled(link, out, run_id, pb.GetRunRequest(run_id=run_id))
    print_traced(out, run)
    if run.state == tasks_pb2.TASK_STATE_FAILED and not out.as_json:
        print_note(f"`waypost runs explain {run_id}` says how to go on.")
    return await conclude(link, out, run_id, run.state, "runs")


def _report(out: Printer, run: pb.Run, asked_of: str, done: str) -> None:
    if run.run_id != asked_of:
        done += f" A new run goes on from {asked_of}, which stays failed."
        if out.as_json:
            print_note(done)
    out.line(run, f"{done} {_standing(run)}")


def _standing(run: pb.Run) -> str:
    return f"The run {run.run_id} is {protojson.to_plain(run)['state']}."
