"""The commands for tools and the ledger of their side effects."""

from typing import Annotated, Literal

from typer import Argument, Exit, Option

from waypost.v1 import tool_calls_pb2 as pb
from waypost.v1 import tools_pb2
from waypost_broker import protojson
from waypost_broker.cli import holds
from waypost_broker.cli.causes import UNDER_WAY
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer, print_document, print_json, print_note
from waypost_broker.cli.remote import (
    DEFAULT_LIMIT,
    JSON_FORMS,
    NEEDS_A_PERSON,
    IdempotencyKey,
    Limit,
    Reason,
    group,
    read_json,
    remote,
    set_word,
)
from waypost_broker.cli.waiting import POLL_SECONDS
from waypost_broker.cli.wording import describe_error

commands = group("List and call tools, set their policies, and settle unknown outcomes.")

_Server = Annotated[str, Option(help="Only this server's.")]


@remote(commands, "list")
async def list_tools(link: Link, out: Printer, server: _Server = "", limit: Limit = DEFAULT_LIMIT) -> None:
    """List the tools that you may call."""
    page = await link.collect(tools_pb2.ListToolsRequest(server=server), "tools", limit)
    out.listing(page, "tools", ("name", "frozen", "description"))


@remote(commands, "set-policy")
async def set_policy(
    link: Link,
    out: Printer,
    name: str,
    approval: holds.Approval = False,
    approval_when: Annotated[str, Option(help="Only if this holds, as in '$.arguments.amount > 100'.")] = "",
    approval_description: holds.Description = "",
    approver: holds.Approvers = None,
    approval_timeout_seconds: holds.Timeout = 0,
    business_key: Annotated[str, Option(help="An expression, such as '$.arguments.order_id'.")] = "",
    require_business_key: Annotated[
        bool, Option("--require-business-key", help="Callers must give one.")
    ] = False,
    scope: Annotated[list[str] | None, Option(help="A scope that the work must have. Repeatable.")] = None,
    timeout_seconds: Annotated[float, Option(help="How long a call may take.")] = 0,
    allow_secrets: Annotated[bool, Option("--allow-secrets", help="Turn the secret scan off.")] = False,
) -> None:
    """Replace a tool's whole policy: what is left out is turned off."""
    terms = tools_pb2.ToolPolicy(
        approval=holds.policy(
            approval, approval_description, approver, approval_timeout_seconds, approval_when
        ),
        business_key=business_key,
        require_business_key=require_business_key,
        scopes=scope,
        timeout_seconds=timeout_seconds,
        allow_secrets=allow_secrets,
    )
    tool = await link.call(tools_pb2.SetToolPolicyRequest(name=name, policy=terms))
    out.record(tool if out.as_json else tool.policy)


@remote(commands)
async def call(
    link: Link,
    out: Printer,
    name: str,
    arguments: Annotated[str, Argument(help=JSON_FORMS)] = "",
    business_key: Annotated[str, Option(help="Calls with this key take effect once.")] = "",
    idempotency_key: IdempotencyKey = "",
) -> bool:
    """Call a tool and print its result. Exits 1 if it fails, or 3 if it needs a person."""
    request = pb.CallToolRequest(
        name=name, arguments=read_json(arguments), business_key=business_key, idempotency_key=idempotency_key
    )
    made = await link.call(request, POLL_SECONDS)
    while made.state in UNDER_WAY:
        made = await link.call(pb.GetToolCallRequest(call_id=made.call_id, wait_seconds=5), 5)
    return _show(out, made)


@remote(commands, "get-call")
async def get_call(link: Link, out: Printer, call_id: str) -> bool:
    """Print a call's result, as `tools call` does."""
    return _show(out, await link.call(pb.GetToolCallRequest(call_id=call_id)))


@remote(commands)
async def effects(
    link: Link,
    out: Printer,
    name: Annotated[str, Option(help="Only this tool's.")] = "",
    business_key: Annotated[str, Option(help="Only those with this key.")] = "",
    state: Annotated[str, Option(help="open, done, unknown or not-done.")] = "",
    limit: Limit = DEFAULT_LIMIT,
) -> None:
    """List the side effects by tool and business key."""
    request = pb.ListEffectsRequest(name=name, business_key=business_key)
    set_word(request, "state", state, "--state")
    page = await link.collect(request, "effects", limit)
    out.listing(page, "effects", ("name", "business_key", "state", "call_id", "updated_at"))


@remote(commands)
async def resolve(
    link: Link,
    out: Printer,
    call_id: str,
    resolution: Literal["done", "not-done", "retry"],
    output: Annotated[str, Option(help=f"With done, what the tool would have answered: {JSON_FORMS}")] = "",
    comment: Reason = "",
) -> None:
    """Say what became of a call whose outcome is unknown. Look in the tool's own system first."""
    request = pb.ResolveToolCallRequest(call_id=call_id, output=read_json(output), comment=comment)
    set_word(request, "resolution", resolution, "RESOLUTION")
    effect = await link.call(request)
    out.line(effect, f"{effect.name} for {effect.business_key} is {protojson.to_plain(effect)['state']}.")


@remote(commands)
async def resources(link: Link, out: Printer, server: _Server = "", limit: Limit = DEFAULT_LIMIT) -> None:
    """List the resources that you may read."""
    page = await link.collect(tools_pb2.ListResourcesRequest(server=server), "resources", limit)
    out.listing(page, "resources", ("server", "uri", "is_template"))


@remote(commands)
async def read(
    link: Link, out: Printer, uri: str, server: Annotated[str, Option(help="If several have it.")] = ""
) -> None:
    """Read a resource."""
    found = await link.call(tools_pb2.ReadResourceRequest(uri=uri, server=server), POLL_SECONDS)
    (print_json if out.as_json else print_document)(found.result)


def _show(out: Printer, made: pb.ToolCall) -> bool:
    state = protojson.to_plain(made)["state"]
    if out.as_json:
        out.record(made)
    elif made.result or made.question:
        print_document(made.result or made.question)
    if made.repeat_of and not out.as_json:
        print_note(f"This repeats the call {made.repeat_of}. The tool was not called again.")
    if state == "input-required":
        wanted = f"a person: see `waypost approvals get {made.approval_id}`"
        if made.question:
            wanted = f"an answer: give it with `waypost tasks resume {made.call_id} --data JSON`"
        print_note(f"The call {made.call_id} needs {wanted}.")
        raise Exit(NEEDS_A_PERSON)
    if state != "completed":
        print_note(f"The call {made.call_id} is {state}. {describe_error(made.error)}".strip())
    return bool(state == "completed")
