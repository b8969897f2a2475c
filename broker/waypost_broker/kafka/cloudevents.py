"""The Kafka binding of CloudEvents 1.0: log records go out in binary mode, and requests come in either."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from waypost.errors import InvalidRequest, MalformedInput, UnsupportedMediaType
from waypost_broker import protojson
from waypost_broker.audit.search import event_view
from waypost_broker.config import Kafka
from waypost_broker.kafka.clients import Headers, Record
from waypost_broker.store.rows import Event
from waypost_broker.tasks import views
from waypost_broker.trace_context import Place

_EPOCH = datetime.fromtimestamp(0, UTC)
_JSON = "application/json"
_REQUIRED = ("specversion", "id", "source", "type")
_TRUNCATED = ("ce_truncated", "true")
_SHORT_DETAIL = 256
"""Most details are, and leaving one out would save too little to be worth a second form."""


def records_of(event: Event, span: Place | None, kafka: Kafka) -> list[list[Record]]:
    """What one record of the log becomes, each in the forms that `Publisher.send` takes."""
    records = []
    if kafka.task_topic and event.agent_type:
        records.append(_task_forms(event, span, kafka))
    if kafka.audit_topic:
        records.append(_audit_forms(event, span, kafka))
    return records


def _audit_forms(event: Event, span: Place | None, kafka: Kafka) -> list[Record]:
    kind = f"audit.{event.subject.partition('/')[0]}.{event.kind}"
    headers = _attributes(event, span, f"{kafka.source}/{quote(event.tenant)}/audit", kind)
    whole = Record(kafka.audit_topic, _key(event), protojson.encode(view := event_view(event)), headers)
    if len(event.detail) < _SHORT_DETAIL:
        return [whole]
    view.ClearField("detail")
    return [whole, whole._replace(value=protojson.encode(view), headers=[*headers, _TRUNCATED])]


def _task_forms(event: Event, span: Place | None, kafka: Kafka) -> list[Record]:
    headers = _attributes(event, span, f"{kafka.source}/{quote(event.tenant)}/tasks", f"task.{event.kind}")
    outline = views.task_event(replace(event, payload=None if event.payload is None else b""))
    if reason := msgspec.json.decode(event.detail).get("reason"):
        outline.error.reason = reason
    bare = Record(kafka.task_topic, _key(event), protojson.encode(outline), headers)
    if not (kafka.task_content and event.payload):
        return [bare]
    whole = bare._replace(value=protojson.encode(views.task_event(event)))
    return [whole, bare._replace(headers=[*headers, _TRUNCATED])]


def _key(event: Event) -> bytes:
    return f"{event.tenant}/{event.subject}".encode()


def _attributes(event: Event, span: Place | None, source: str, kind: str) -> Headers:
    time = (_EPOCH + timedelta(microseconds=event.at)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    attributes = {
        "specversion": "1.0",
        "id": f"{event.subject}/{event.number}",
        "source": source,
        "type": f"waypost.{kind}",
        "subject": event.subject,
        "time": time,
        "partitionkey": _key(event).decode(),
        "number": str(event.number),
        "tenant": event.tenant,
        "agenttype": event.agent_type,
        "submittedby": event.owner,
        "contextid": event.context_id,
    }
    if span:
        attributes |= {"traceparent": span.traceparent, "tracestate": span.state}
    return [("content-type", _JSON), *((f"ce_{name}", value) for name, value in attributes.items() if value)]


class Request(NamedTuple):
    body: bytes
    identity: tuple[str, ...]
    """A CloudEvent's source and id. Empty for a plain record."""


class _Envelope(msgspec.Struct):
    specversion: str = ""
    id: str = ""
    source: str = ""
    type: str = ""
    datacontenttype: str | None = None
    data: msgspec.Raw = msgspec.Raw()
    data_base64: bytes | None = None


def unwrap(value: bytes, headers: Headers) -> Request:
    texts = {
        name: given.decode(errors="backslashreplace") if isinstance(given, bytes) else given or ""
        for name, given in headers
    }
    media_type = _media_type(texts.get("content-type"))
    if media_type == "application/cloudevents+json":
        try:
            envelope = msgspec.json.decode(value, type=_Envelope)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise MalformedInput(f"The value is not a CloudEvent in JSON: {error}.") from None
        value = bytes(envelope.data) or envelope.data_base64 or b""
        media_type = _media_type(envelope.datacontenttype)
        identity = _identity({name: getattr(envelope, name) for name in _REQUIRED})
    else:
        attributes = {name: texts.get(f"ce_{name}", "") for name in _REQUIRED}
        identity = _identity(attributes) if any(attributes.values()) else ()
    if media_type.startswith("application/cloudevents") or not media_type.endswith(("/json", "+json")):
        raise UnsupportedMediaType(f"A submission is {_JSON}, on its own or as a CloudEvent's data.")
    if not value:
        raise InvalidRequest("The record holds no submission.")
    return Request(value, identity)


def _media_type(content_type: str | None) -> str:
    return (content_type or _JSON).partition(";")[0].strip().lower()


def _identity(attributes: dict[str, str]) -> tuple[str, ...]:
    if missing := [name for name, value in attributes.items() if not value]:
        raise InvalidRequest(f"The CloudEvent lacks {', '.join(missing)}.")
    if attributes["specversion"] != "1.0":
        raise InvalidRequest("The CloudEvent's specversion must be 1.0.")
    return attributes["source"], attributes["id"]
