"""Submits the records of one topic as tasks, through the gate, with one configured credential."""

import asyncio
import contextlib
import operator
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from waypost.errors import (
    Frozen,
    MalformedInput,
    MasterKeyUnavailable,
    PermissionDenied,
    SecretDetected,
    TenantSuspended,
    TooEarly,
    Unauthenticated,
    WaypostError,
    WrongArtifactStore,
)
from waypost.v1.tasks_pb2 import SubmitTaskRequest
from waypost_broker import checks, metrics, payloads, protojson
from waypost_broker.api import METHODS
from waypost_broker.config import Kafka
from waypost_broker.gate.call import Caller, Proof, arrive
from waypost_broker.gate.gate import Gate
from waypost_broker.kafka import cloudevents, settings
from waypost_broker.kafka.clients import Complaints, Headers, NotSent, Publisher, Record, Threaded, report
from waypost_broker.logs import log

_SUBMIT = METHODS["/waypost.v1.TaskService/SubmitTask"]
_BATCH_RECORDS = 100
_RETRY_SECONDS = 1
_LONGEST_WAIT_SECONDS = 30
_LOOKUP_SECONDS = 5
_ERROR_HEADER = "waypost-error-"


class _Received(NamedTuple):
    message: Message
    headers: Headers | None
    """None if they cannot be read."""


class Inlet:
    def __init__(self, kafka: Kafka, name: str, gate: Gate) -> None:
        self._settings = kafka.submissions[name]
        self._topic = self._settings.topic
        self._gate = gate
        group = {"group.id": self._settings.group or f"waypost-{name}"}
        self._properties = settings.properties(kafka) | settings.CONSUMER | group
        # It never joins the group, so it sees the whole topic, also while the consumer waits.
        self._observer = Threaded(Consumer, self._properties)
        self._dead_letters = Publisher(kafka)
        self._waits = Complaints("kafka_submissions_waiting", topic=self._topic)

    async def work(self) -> None:
        """One stay in the group. The next starts from the committed offsets, whatever ended this one."""
        try:
            await self._caller()
        except WaypostError as refusal:
            # The partitions are better left to nodes that can submit.
            self._waits.add(refusal.reason, refusal.message)
            return
        consumer = Threaded(Consumer, self._properties)
        try:
            consumer.client.subscribe([self._topic])
            while True:
                messages = await consumer.call(_take)
                # After this the group gives them to others, whose idempotency keys do not last for ever.
                async with asyncio.timeout(int(self._properties["max.poll.interval.ms"]) / 1000):
                    await self._settle(messages, consumer.client)
                if any(map(_ends_its_consumer, messages)):
                    return
        except TimeoutError:
            log.warning("kafka_partitions_given_up", topic=self._topic)
        finally:
            await consumer.close()

    async def _settle(self, messages: list[Message], consumer: Consumer) -> None:
        partitions: defaultdict[int | None, list[_Received]] = defaultdict(list)
        for message in messages:
            if error := message.error():
                report(error)
            else:
                partitions[message.partition()].append(_Received(message, _headers(message)))
        async with asyncio.TaskGroup() as group:
            for records in partitions.values():
                group.create_task(self._settle_in_order(records, consumer))

    async def _settle_in_order(self, records: list[_Received], consumer: Consumer) -> None:
        for record in records:
            while seconds := await self._try(record):
                await asyncio.sleep(seconds)
            # If the partition has moved, its new reader repeats the record, and the gate knows its key.
            with contextlib.suppress(KafkaException):
                consumer.store_offsets(record.message)

    async def _try(self, record: _Received) -> float:
        """How long to wait before the next try. 0 once the record is a task or a dead letter."""
        arrival, caller = arrive("kafka", _trace_headers(record.headers or [])), None
        try:
            caller = await self._caller()
            await self._gate.call(_SUBMIT, _request(record), Proof(caller), arrival)
        except Exception as error:
            refusal = self._gate.refusal(error, _SUBMIT, arrival)
            if caller is None or _is_no_fault_of_the_record(refusal, caller):
                self._waits.add(refusal.reason, refusal.message)
                seconds: float = refusal.details.get("retry_after_seconds") or _RETRY_SECONDS
                return min(seconds, _LONGEST_WAIT_SECONDS)
            try:
                await self._bury(record, refusal)
            except NotSent:
                return _RETRY_SECONDS
        return 0

    async def _caller(self) -> Caller:
        """The file is read each time, so a token can be made or replaced while the broker runs."""
        file = Path(self._settings.token_file).expanduser()
        try:
            token = file.read_text("utf-8-sig", "replace").strip()
        except OSError as error:
            raise Unauthenticated(f"The token file {file} cannot be read: {error.strerror}.") from None
        caller = await self._gate.authenticator.bearer(token)
        if caller.roles.isdisjoint(_SUBMIT.roles):
            raise PermissionDenied(f"The token in {file} is of {caller.name}, who may not submit tasks.")
        return caller

    async def _bury(self, record: _Received, refusal: WaypostError) -> None:
        message, headers = record
        origin = f"{self._topic}/{message.partition()}/{message.offset()}"
        cause: Headers = [
            (_ERROR_HEADER + "reason", refusal.reason),
            (_ERROR_HEADER + "message", payloads.withhold_secrets(refusal.message)),
            (_ERROR_HEADER + "trace-id", refusal.trace_id),
            (_ERROR_HEADER + "origin", origin),
        ]
        topic = self._settings.dead_letter_topic
        forms = [Record(topic, origin.encode(), b"", cause)]
        if not isinstance(refusal, SecretDetected):
            kept = [header for header in headers or () if not header[0].startswith(_ERROR_HEADER)]
            forms.insert(0, Record(topic, message.key(), message.value(), [*kept, *cause]))
        await self._dead_letters.send([forms])
        metrics.KAFKA_DEAD_LETTERS.labels(self._topic, refusal.reason).inc()
        log.warning("kafka_dead_letter", origin=origin, reason=refusal.reason, trace_id=refusal.trace_id)

    async def measure_lag(self) -> None:
        try:
            metrics.KAFKA_SUBMISSION_LAG.labels(self._topic).set(await self._observer.call(self._lag))
        except KafkaException as error:
            report(error.args[0])

    def _lag(self, observer: Consumer) -> int:
        observer.poll(0)
        topic = observer.list_topics(self._topic, _LOOKUP_SECONDS).topics[self._topic]
        if topic.error:
            raise KafkaException(topic.error)
        partitions, lag = [TopicPartition(self._topic, number) for number in topic.partitions], 0
        for place in observer.committed(partitions, _LOOKUP_SECONDS):
            first, end = observer.get_watermark_offsets(place, _LOOKUP_SECONDS)
            lag += max(0, end - max(first, place.offset))
        return lag

    async def close(self) -> None:
        await asyncio.gather(self._observer.close(), self._dead_letters.close())


def _take(consumer: Consumer) -> list[Message]:
    """`consume` alone would wait for a full batch."""
    first = consumer.poll(0.2)
    return [] if first is None else [first, *consumer.consume(_BATCH_RECORDS - 1, 0)]


def _ends_its_consumer(message: Message) -> bool:
    """After such an error, librdkafka stays out of the group for good."""
    return (error := message.error()) is not None and error.code() == KafkaError._FATAL


def _headers(message: Message) -> Headers | None:
    """Ask only once: after a name that is not UTF-8, the library's second answer holds a null pointer."""
    try:
        # It then returns with its error still set, which a direct call does not always notice.
        return cast(Headers, operator.call(message.headers) or [])
    except (SystemError, UnicodeDecodeError):
        return None


def _trace_headers(headers: Headers) -> Iterator[tuple[str, str]]:
    for name, value in headers:
        if isinstance(value, bytes):
            yield name.removeprefix("ce_"), value.decode("latin-1")


def _request(record: _Received) -> SubmitTaskRequest:
    message, headers = record
    if headers is None:
        raise MalformedInput("The name of a header is not UTF-8.")
    body, identity = cloudevents.unwrap(message.value() or b"", headers)
    request = protojson.decode(SubmitTaskRequest, body)
    if request.wait_seconds:
        raise checks.invalid("wait_seconds", "has no use in a topic, where nobody gets the reply")
    if not request.idempotency_key:
        # The time tells a record from the one that had its offset before the topic was made anew.
        place = (message.topic(), message.partition(), message.offset(), message.timestamp()[1])
        request.idempotency_key = f"kafka:{sha256(payloads.encode(identity or place)).hexdigest()}"
    return request


def _is_no_fault_of_the_record(refusal: WaypostError, caller: Caller) -> bool:
    """What would refuse the next record too, or soon passes. A context may stay unready for days."""
    if isinstance(refusal, Frozen):
        return bool(refusal.details["target"] == caller.name)
    if isinstance(refusal, TenantSuspended | MasterKeyUnavailable | WrongArtifactStore):
        return True
    return refusal.retryable and not isinstance(refusal, TooEarly)
