"""The commands that try a flow without making a run."""

from pathlib import PurePath
from typing import Annotated

import msgspec
from typer import Argument, Exit, Option, Typer

from waypost.errors import InvalidRequest
from waypost.v1 import flows_pb2 as pb
from waypost_broker import protojson
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer, print_detail, print_words
from waypost_broker.cli.remote import JSON_FORMS, NEEDS_A_PERSON, IdempotencyKey, read_file, read_json, remote
from waypost_broker.cli.traces import print_traced
from waypost_broker.cli.wording import counted, describe_error
from waypost_broker.documents import parse_document

commands = Typer()

_LONGEST_TRIAL_SECONDS = 1800
_DRAFT_SUFFIXES = (".yaml", ".yml", ".json")

_Flow = Annotated[
    str, Argument(help="A flow's id, or a draft: a path with a / or a YAML or JSON suffix, @FILE, or -.")
]
_Version = Annotated[int, Option(help="With an id. The live one if unset.")]


@remote(commands)
async def simulate(
    link: Link,
    out: Printer,
    flow: _Flow,
    input: Annotated[str, Argument(help=f"{JSON_FORMS} A sample if left out.")] = "",
    version: _Version = 0,
    outputs: Annotated[str, Option(help=f"Outputs by node id. The others are samples. {JSON_FORMS}")] = "",
    outcomes: Annotated[
        str, Option(help=f'"error", "timeout", "rejected" or "expired" by node id. {JSON_FORMS}')
    ] = "",
    events: Annotated[str, Option(help=f"By node id, custom events' data by name. {JSON_FORMS}")] = "",
    live: Annotated[
        bool, Option("--live", help="Call agents in place of samples, but none at or after an approval.")
    ] = False,
    idempotency_key: IdempotencyKey = "",
) -> bool:
    """Show how a run would go, calling no agent. Exits 1 if it would fail."""
    flow_id, draft = _id_and_draft(flow, version)
    request = pb.SimulateFlowRequest(
        flow_id=flow_id or "draft",
        draft=draft,
        version=version,
        input=read_json(input),
        outputs=read_json(outputs),
        outcomes=read_json(outcomes),
        events=read_json(events),
        live=live,
        idempotency_key=idempotency_key,
    )
    simulation = await link.call(request, _LONGEST_TRIAL_SECONDS)
    print_traced(out, simulation)
    return not simulation.HasField("error")


@remote(commands)
async def replay(
    link: Link,
    out: Printer,
    flow: _Flow,
    version: _Version = 0,
    limit: Annotated[int, Option(min=1, help="How many of the latest ended runs to look at.")] = 100,
) -> None:
    """List the past runs that a draft or a version would have changed. Exits 3 if there are any."""
    flow_id, draft = _id_and_draft(flow, version)
    if not flow_id:
        raise InvalidRequest("The draft needs the flow_id of the flow whose runs it is to replay.")
    request = pb.ReplayFlowRequest(flow_id=flow_id, draft=draft, version=version, limit=limit)
    report = await link.call(request, _LONGEST_TRIAL_SECONDS)
    if not out.as_json:
        for run in report.changed_runs:
            _print_change(run)
    verdict = f"{len(report.changed_runs)} of {counted(report.replayed, 'run')} would change."
    left_out = f" Left out as cancelled, or out of time or tokens: {report.left_out}."
    erased = f" Left out as erased by retention: {report.erased}." if report.erased else ""
    out.line(report, verdict + (left_out if report.left_out else "") + erased)
    if report.changed_runs:
        raise Exit(NEEDS_A_PERSON)


def _id_and_draft(argument: str, version: int) -> tuple[str, bytes]:
    """The form decides, so that a stray file with a flow's name is never tried in its place."""
    path = PurePath(argument)
    is_path = argument == "-" or argument.startswith("@") or (argument and path.name != argument)
    if not is_path and (version or path.suffix.lower() not in _DRAFT_SUFFIXES):
        return argument, b""
    if version:
        raise InvalidRequest("--version goes with a flow's id, and not with a draft.")
    source = read_file(argument.removeprefix("@"))
    # The limit on its size is the broker's to apply. This one only bounds what aliases expand to.
    document = parse_document(source, what="flow", max_bytes=len(source) + 2**24)
    flow_id = document.get("flow_id") if isinstance(document, dict) else None
    return flow_id if isinstance(flow_id, str) else "", msgspec.json.encode(source.decode("utf-8-sig"))


def _print_change(run: pb.ChangedRun) -> None:
    print_words(run.run_id)
    for label, outcome in (("was", run.before), ("would be", run.after)):
        if run.path_changed:
            print_detail(label, " > ".join(outcome.path) or "(no nodes)")
        if run.result_changed:
            result = protojson.to_plain(outcome).get("result", "(a result too large to show)")
            print_detail("" if run.path_changed else label, describe_error(outcome.error) or result)
    if run.changed_inputs:
        print_detail("inputs", f"would differ at {', '.join(run.changed_inputs)}")
    if run.changed_handling:
        print_detail("handling", f"would have another agent or approval at {', '.join(run.changed_handling)}")
    if run.sampled_nodes:
        print_detail("samples", f"stand in for {', '.join(run.sampled_nodes)}")
