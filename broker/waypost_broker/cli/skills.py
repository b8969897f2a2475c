"""The command that finds skills."""

from typing import Annotated

from typer import Argument, Option

from waypost.v1 import discovery_pb2 as pb
from waypost_broker import protojson
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer, print_note, print_rows
from waypost_broker.cli.remote import Limit, group, remote

commands = group("Find agents by what they can do.")


@remote(commands)
async def search(
    link: Link,
    out: Printer,
    query: Annotated[str, Argument(help="A sentence to rank by, in Chinese or English.")] = "",
    skill: Annotated[str, Option(help="Only the skill with this id.")] = "",
    tag: Annotated[list[str] | None, Option(help="Only skills with this tag. Repeatable.")] = None,
    limit: Limit = 20,
) -> None:
    """List the skills that you may use, the best match first."""
    page = await link.collect(pb.SearchSkillsRequest(query=query, skill=skill, tags=tag), "candidates", limit)
    if out.as_json:
        out.record(page)
    else:
        rows = [
            found | found["skill"] | {"score": f"{found['score']:.3f}"}
            for found in protojson.to_plain(page)["candidates"]
        ]
        columns = ("score", "skill_id", "agent_type", "status", "tags", "description")
        print_rows(rows, columns if query else columns[1:], if_empty="No skill matches.")
    if page.next_page_token:
        print_note("There are more candidates. Raise --limit to see them.")
