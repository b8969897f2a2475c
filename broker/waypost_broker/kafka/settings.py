"""The checks of the `kafka` section, and the properties that it gives each client."""

import re
from typing import Any

from waypost.errors import InvalidRequest
from waypost_broker.config import Kafka

_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
_URI_REFERENCE = re.compile(r"[A-Za-z0-9._~:/@-]*[A-Za-z0-9._~-]")

# No record is given up, and none is written after one that was refused: that keeps a key's order.
PRODUCER = {"enable.idempotence": True, "enable.gapless.guarantee": True, "message.timeout.ms": 0}
# An offset is stored once its record is settled, and committed in the background.
CONSUMER = {"enable.auto.offset.store": False, "enable.auto.commit": True}

_DEFAULTS = {
    "client.id": "waypost",
    # Failures come through a callback, and are logged as the broker's own events.
    "log_level": 0,
    "partitioner": "murmur2_random",
    "auto.offset.reset": "earliest",
    "auto.commit.interval.ms": 1000,
    "max.poll.interval.ms": 60_000,
}
_FIXED = {*PRODUCER, *CONSUMER, "delivery.timeout.ms", "transactional.id", "group.id", "bootstrap.servers"}


def properties(kafka: Kafka) -> dict[str, Any]:
    given = _given(kafka)
    # Under the newer protocol of groups, this is the server's to set, and librdkafka refuses it.
    session = {} if given.get("group.protocol") == "consumer" else {"session.timeout.ms": 10_000}
    return {**_DEFAULTS, **session, **given, "bootstrap.servers": ",".join(kafka.bootstrap_servers)}


def _given(kafka: Kafka) -> dict[str, Any]:
    """A variable's name cannot hold a dot."""
    return {name.replace("_", "."): value for name, value in kafka.client.items()}


def check_kafka(kafka: Kafka) -> None:
    topics = {"task_topic": kafka.task_topic, "audit_topic": kafka.audit_topic}
    topics = {key: topic for key, topic in topics.items() if topic}
    read = {f"submissions.{name}.topic": inlet.topic for name, inlet in kafka.submissions.items()}
    topics |= read | {
        f"submissions.{name}.dead_letter_topic": inlet.dead_letter_topic
        for name, inlet in kafka.submissions.items()
    }
    if not kafka.bootstrap_servers:
        raise InvalidRequest("kafka.bootstrap_servers is empty. List at least one HOST:PORT.")
    if not topics:
        raise InvalidRequest("kafka needs a task_topic, an audit_topic or submissions.")
    for key, topic in topics.items():
        if not _TOPIC.fullmatch(topic):
            raise InvalidRequest(f"kafka.{key} takes 1 to 249 letters, digits, '.', '_' and '-'.")
        for reader in read:
            if reader != key and read[reader] == topic:
                raise InvalidRequest(f"kafka.{reader} and kafka.{key} must be different topics.")
    if not _URI_REFERENCE.fullmatch(kafka.source):
        raise InvalidRequest("kafka.source must be a URI or a path, such as /waypost, with no final slash.")
    if fixed := sorted(_FIXED & _given(kafka).keys()):
        raise InvalidRequest(f"kafka.client cannot set {fixed[0]}, because the broker sets it.")
