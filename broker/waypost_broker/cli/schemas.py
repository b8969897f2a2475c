"""The commands for the registry of schemas."""

from typing import Annotated

from typer import Argument, Option

from waypost.v1 import schemas_pb2 as pb
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer, print_words
from waypost_broker.cli.remote import DEFAULT_LIMIT, JSON_FORMS, Limit, group, read_file, read_json, remote

commands = group("Publish schemas, and check data against them. A type name works wherever an id does.")


@remote(commands)
async def register(
    link: Link,
    out: Printer,
    file: Annotated[str, Argument(help="The field format or JSON Schema, in YAML or JSON. - is stdin.")],
    type_name: Annotated[str, Option("--type", help="The type name, if the document has none.")] = "",
) -> None:
    """Publish a schema for good."""
    out.record(await link.call(pb.RegisterSchemaRequest(document=read_file(file), type=type_name)))


@remote(commands, "list")
async def list_schemas(link: Link, out: Printer, limit: Limit = DEFAULT_LIMIT) -> None:
    """List the schemas."""
    page = await link.collect(pb.ListSchemasRequest(), "schemas", limit)
    out.listing(page, "schemas", ("schema_id", "type", "description"))


@remote(commands)
async def get(link: Link, out: Printer, schema: str) -> None:
    """Show one schema, as JSON Schema."""
    out.record(await link.call(pb.GetSchemaRequest(schema_id=schema)))


@remote(commands)
async def validate(
    link: Link,
    out: Printer,
    schema: str,
    data: Annotated[str, Argument(help=JSON_FORMS)],
    source_schema_id: Annotated[str, Option(help="DATA is a mapping that reads this source schema.")] = "",
) -> bool:
    """Check data, or a mapping, against a schema. Exits 1 if it does not fit."""
    request = pb.ValidateSchemaRequest(schema_id=schema, source_schema_id=source_schema_id)
    setattr(request, "mapping" if source_schema_id else "data", read_json(data))
    verdict = await link.call(request)
    out.listing(verdict, "violations", ("field", "message"))
    return bool(verdict.valid)


@remote(commands)
async def compare(link: Link, out: Printer, old: str, new: str) -> None:
    """Say whether each schema's data fits the other, and why not."""
    verdict = await link.call(pb.CompareSchemasRequest(old_schema_id=old, new_schema_id=new))
    if out.as_json:
        out.record(verdict)
    else:
        _explain(verdict.backward, f"backward ({old} data, {new} reader):")
        _explain(verdict.forward, f"forward ({new} data, {old} reader):")


def _explain(direction: pb.Compatibility, title: str) -> None:
    if direction.compatible:
        print_words(title, "compatible")
    elif direction.compatible_with_defaults:
        print_words(title, "compatible once defaults are filled in")
    else:
        print_words(title, "not compatible")
    for reason in direction.reasons:
        print_words(f"  {reason.field}:", reason.message)
