"""The commands that grant, and that freeze."""

from typing import Annotated

from typer import Argument

from waypost.v1 import access_pb2 as pb
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer
from waypost_broker.cli.remote import DEFAULT_LIMIT, Limit, Reason, group, remote

grants = group("Say which tools, resources, prompts and secrets an agent or a flow may use.")
brake = group("")

_Grants = Annotated[list[str], Argument(metavar="GRANT...", help="Such as tool:erp__get_* or secret:smtp.")]
_Target = Annotated[str, Argument(help="An agent, a flow, or tool:NAME, which may end in *.")]


@remote(grants)
async def add(link: Link, out: Printer, agent_type: str, names: _Grants) -> None:
    """Add to an agent's grants."""
    out.record(await link.call(pb.UpdateGrantsRequest(agent_type=agent_type, add=names)))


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
