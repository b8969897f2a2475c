"""The commands that grant, and that freeze."""

import difflib
from typing import Annotated

from typer import Argument

from waypost.v1 import access_pb2 as pb
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer, print_note
from waypost_broker.cli.remote import DEFAULT_LIMIT, Limit, Reason, group, remote

grants = group("Say which tools, resources, prompts and secrets an agent or a flow may use.")
brake = group("")

_TOOL = "tool:"
_Grants = Annotated[list[str], Argument(metavar="GRANT...", help="Such as tool:erp__get_* or secret:smtp.")]
_Target = Annotated[str, Argument(help="An agent, a flow, or tool:NAME, which may end in *.")]


@remote(grants)
async def add(link: Link, out: Printer, agent_type: str, names: _Grants) -> None:
    """Add to an agent's grants."""
    out.record(await link.call(pb.UpdateGrantsRequest(agent_type=agent_type, add=names)))
    if not out.as_json:
        await _warn_of_unknown_tools(link, [name for name in names if name.startswith(_TOOL)])


@remote(grants)
async def remove(link: Link, out: Printer, agent_type: str, names: _Grants) -> None:
    """Take from an agent's grants."""
    out.record(await link.call(pb.UpdateGrantsRequest(agent_type=agent_type, remove=names)))


@remote(brake)
async def freeze(link: Link, out: Printer, target: _Target, reason: Reason = "") -> None:
    """Stop an agent, a flow or tools at once."""
    out.line(await link.call(pb.FreezeRequest(target=target, reason=reason)), f"{target} is frozen.")


@remote(brake)
async def thaw(link: Link, out: Printer, target: _Target, reason: Reason = "") -> None:
    """End a freeze."""
    out.line(
        await link.call(pb.ThawRequest(target=target, reason=reason)), f"The freeze of {target} is over."
    )


@remote(brake)
async def freezes(link: Link, out: Printer, limit: Limit = DEFAULT_LIMIT) -> None:
    """List what is frozen."""
    page = await link.collect(pb.ListFreezesRequest(), "freezes", limit)
    out.listing(page, "freezes", ("target", "changed_by", "changed_at", "reason"))


async def _warn_of_unknown_tools(link: Link, granted: list[str]) -> None:
    """The broker takes any name, because a grant may come before its server."""
    if not granted:
        return
    # It imports much of the broker.
    from waypost_broker.gate.grants import allows

    tools = [_TOOL + tool.name async for tool in link.list_tools()]
    for grant in granted:
        if not any(allows([grant], tool) for tool in tools):
            advice = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(grant, tools, 1))
            print_note(f"Warning: no registered tool matches {grant}.{advice}")
