"""The commands that check and publish flows, and choose the versions that new runs get."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from waypost.errors import PermissionDenied
from waypost.v1 import flows_pb2 as pb
from waypost_broker import protojson
from waypost_broker.cli.causes import how_to_grant
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer, print_document, print_json, print_note, print_words
from waypost_broker.cli.remote import DEFAULT_LIMIT, IdempotencyKey, Limit, group, read_file, remote
from waypost_broker.cli.wording import count_problems, describe_problem

commands = group("Check, try and publish flows.")


def _check_share(percent: float | None) -> float | None:
    # The broker reads 0 as unset, and would give the version every run.
    if percent is not None and not 0 < percent <= 100:
        raise BadParameter("it must be above 0, and at most 100.")
    return percent


_File = Annotated[str, Argument(help="A definition in YAML or JSON. - is standard input.")]
_Canary = Annotated[
    float | None,
    Option(metavar="PERCENT", callback=_check_share, help="Give it only this share of new runs."),
]


@remote(commands)
async def check(link: Link, out: Printer, file: _File) -> bool:
    """List all that would keep a definition from being published. Exits 1 if there is anything."""
    verdict = await link.call(pb.CheckFlowRequest(document=read_file(file)))
    if out.as_json:
        out.record(verdict)
    else:
        for problem in verdict.problems:
            print_words(describe_problem(protojson.to_plain(problem)))
        print_words(count_problems(verdict.problems) if verdict.problems else "No problems.")
    return bool(verdict.valid)


@remote(commands)
async def publish(
    link: Link,
    out: Printer,
    file: _File,
    canary_percent: _Canary = None,
    base_version: Annotated[
        int | None, Option(help="Fail unless this is the latest version. 0 stands for a new flow.")
    ] = None,
    idempotency_key: IdempotencyKey = "",
) -> None:
    """Make a definition the flow's next version. Runs that are under way keep theirs."""
    request = pb.PublishFlowRequest(
        document=read_file(file),
        canary_percent=canary_percent or 0,
        base_version=base_version,
        idempotency_key=idempotency_key,
    )
    flow = await link.call(request)
    out.line(flow, f"Published {flow.flow_id} as version {flow.version}. {_shares(flow)}")
    if flow.missing_grants and not out.as_json:
        print_note(
            f"Its tool nodes will fail until you run `{how_to_grant(flow.flow_id, flow.missing_grants)}`."
        )


@remote(commands, "list")
async def list_flows(link: Link, out: Printer, limit: Limit = DEFAULT_LIMIT) -> None:
    """List the flows."""
    page = await link.collect(pb.ListFlowsRequest(), "flows", limit)
    out.listing(page, "flows", ("flow_id", "live_version", "canary_version", "canary_percent", "description"))


@remote(commands)
async def get(
    link: Link,
    out: Printer,
    flow_id: str,
    version: Annotated[int, Option(help="The live one if unset.")] = 0,
    definition: Annotated[
        bool, Option("--definition", help="Print only the definition, as `flows publish` takes it.")
    ] = False,
) -> None:
    """Show one version of a flow."""
    flow = await link.call(pb.GetFlowRequest(flow_id=flow_id, version=version))
    if not definition:
        out.record(flow)
    elif flow.definition:
        (print_json if out.as_json else print_document)(flow.definition)
    else:
        raise PermissionDenied("A flow's definition needs the role author or auditor.")


@remote(commands)
async def versions(link: Link, out: Printer, flow_id: str, limit: Limit = DEFAULT_LIMIT) -> None:
    """List a flow's versions, newest first."""
    page = await link.collect(pb.ListFlowVersionsRequest(flow_id=flow_id), "versions", limit)
    out.listing(page, "versions", ("version", "published_at", "published_by", "description"))
    if page.versions and not out.as_json:
        print_words(_shares(page.versions[0]))


@remote(commands)
async def release(
    link: Link,
    out: Printer,
    flow_id: str,
    version: Annotated[int, Option(help="The canary if unset.")] = 0,
    canary_percent: _Canary = None,
    idempotency_key: IdempotencyKey = "",
) -> None:
    """Give all new runs, or a share of them, to a version that is already published."""
    request = pb.ReleaseFlowRequest(
        flow_id=flow_id, version=version, canary_percent=canary_percent or 0, idempotency_key=idempotency_key
    )
    flow = await link.call(request)
    out.line(flow, _shares(flow))


@remote(commands)
async def rollback(link: Link, out: Printer, flow_id: str, idempotency_key: IdempotencyKey = "") -> None:
    """End the canary, or else go back to the version that was live before."""
    flow = await link.call(pb.RollBackFlowRequest(flow_id=flow_id, idempotency_key=idempotency_key))
    out.line(flow, _shares(flow))


@remote(commands)
async def watch(
    link: Link,
    out: Printer,
    flow_id: str,
    after: Annotated[int | None, Option(help="Start after this event. At the latest one if unset.")] = None,
) -> None:
    """Print each publication, release and rollback as it happens."""
    request = pb.WatchFlowRequest(flow_id=flow_id, after=after)
    async for event in link.follow(request, place="number", resume_at="after"):
        when = protojson.to_plain(event).get("created_at")
        out.line(event, when, f"#{event.number}", event.cause, event.actor, _shares(event))


@remote(commands)
async def schema(link: Link, out: Printer) -> None:
    """Print the JSON Schema of a definition."""
    found = await link.call(pb.GetFlowSchemaRequest())
    (print_json if out.as_json else print_document)(found.json_schema)


def _shares(flow: pb.Flow | pb.FlowEvent) -> str:
    canary = f", and {flow.canary_percent:g}% of them version {flow.canary_version}"
    return f"New runs get version {flow.live_version}{canary if flow.canary_version else ''}."
