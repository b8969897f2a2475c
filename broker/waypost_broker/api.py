"""The RPCs that the protos declare. Edges and the gate learn of a method only from here."""

from dataclasses import dataclass
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from waypost.v1 import (
    access_pb2,
    activity_pb2,
    agents_pb2,
    approvals_pb2,
    artifacts_pb2,
    audit_pb2,
    contexts_pb2,
    credentials_pb2,
    discovery_pb2,
    flows_pb2,
    intents_pb2,
    options_pb2,
    runs_pb2,
    schemas_pb2,
    secrets_pb2,
    tasks_pb2,
    tenants_pb2,
    tool_calls_pb2,
    tools_pb2,
    users_pb2,
    webhooks_pb2,
)
from waypost_broker.secret_fields import secret_fields

_FILES = (
    contexts_pb2,
    intents_pb2,
    schemas_pb2,
    agents_pb2,
    credentials_pb2,
    users_pb2,
    secrets_pb2,
    tenants_pb2,
    tasks_pb2,
    webhooks_pb2,
    artifacts_pb2,
    flows_pb2,
    runs_pb2,
    approvals_pb2,
    tools_pb2,
    tool_calls_pb2,
    access_pb2,
    discovery_pb2,
    audit_pb2,
    activity_pb2,
)


@dataclass(frozen=True, slots=True, eq=False)
class Method:
    path: str
    name: str
    descriptor: MethodDescriptor
    request_type: Any
    response_type: Any
    streams: bool
    roles: frozenset[str]
    """Who may call it, administrators included."""
    broker_wide: bool
    secret_fields: tuple[str, ...]
    mutates: bool
    takes_intent: bool
    takes_message: bool
    waits_if_asked: bool
    """Whether it has a `wait_seconds` that is 0 if unset."""

    @property
    def is_public(self) -> bool:
        return "anyone" in self.roles

    @property
    def is_transfer(self) -> bool:
        """Whether it streams an artifact's content, in or out."""
        return self.name in ("UploadArtifact", "DownloadArtifact")


def _method(descriptor: MethodDescriptor) -> Method:
    fields = descriptor.input_type.fields_by_name
    options: Any = descriptor.GetOptions()
    return Method(
        path=f"/{descriptor.containing_service.full_name}/{descriptor.name}",
        name=descriptor.name,
        descriptor=descriptor,
        request_type=GetMessageClass(descriptor.input_type),
        response_type=GetMessageClass(descriptor.output_type),
        streams=descriptor.server_streaming,
        roles=frozenset({"admin", *options.Extensions[options_pb2.roles]}),
        broker_wide=options.Extensions[options_pb2.broker_wide],
        secret_fields=secret_fields(descriptor.input_type),
        mutates="idempotency_key" in fields,
        takes_intent="intent" in fields,
        takes_message="message" in fields,
        waits_if_asked="wait_seconds" in fields and not fields["wait_seconds"].has_presence,
    )


METHODS: dict[str, Method] = {
    method.path: method
    for file in _FILES
    for service in file.DESCRIPTOR.services_by_name.values()
    for method in map(_method, service.methods)
}
"""By gRPC path, in the protos' order. The session is a transport, so it is not among them."""
BY_REQUEST = {method.request_type: method for method in METHODS.values()}
TOOL_CALLERS = BY_REQUEST[tool_calls_pb2.CallToolRequest].roles
"""The roles that may call a tool."""
