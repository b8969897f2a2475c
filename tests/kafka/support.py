"""librdkafka's mock cluster, which listens on loopback, and a reader of its topics."""

import contextlib
import ctypes
import re
from importlib.metadata import files

from cloudevents.core.bindings.kafka import KafkaMessage, from_kafka_event
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from tests.tasks.support import unique

PARTITIONS = 4
QUICK = {
    "reconnect.backoff.max.ms": 100,
    "fetch.wait.max.ms": 20,
    "retry.backoff.max.ms": 100,
    "auto.commit.interval.ms": 50,
}
_LIBRARY = re.compile(r"librdkafka.*\.(so|dylib)")
_EVERY_BROKER, _PRODUCE, _GROUP_HEARTBEAT = -1, 0, 68


class MockKafka:
    """Python's binding has no way to stop the cluster's brokers, so it is made through the C API."""

    def __init__(self):
        [library] = (file for file in files("confluent-kafka") if _LIBRARY.match(file.name))
        self._c = c = ctypes.CDLL(str(library.locate()))
        for function in (c.rd_kafka_conf_new, c.rd_kafka_new, c.rd_kafka_handle_mock_cluster):
            function.restype = ctypes.c_void_p
        c.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        conf, error = ctypes.c_void_p(c.rd_kafka_conf_new()), ctypes.create_string_buffer(512)
        size = ctypes.c_size_t(len(error))
        for name, value in ((b"test.mock.num.brokers", b"3"), (b"log_level", b"0")):
            assert c.rd_kafka_conf_set(conf, name, value, error, size) == 0, error.value
        self._owner = ctypes.c_void_p(c.rd_kafka_new(0, conf, error, size))
        self._cluster = ctypes.c_void_p(c.rd_kafka_handle_mock_cluster(self._owner))
        c.rd_kafka_mock_group_initial_rebalance_delay_ms(self._cluster, 0)
        self.servers = c.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self._properties = {"bootstrap.servers": self.servers, "log_level": 0, **QUICK}
        self._producer = Producer(self._properties)
        self._readers = []

    def settings(self, **more):
        return {"bootstrap_servers": self.servers, "client": QUICK | more.pop("client", {}), **more}

    def topic(self):
        name = unique("topic")
        assert self._c.rd_kafka_mock_topic_create(self._cluster, name.encode(), PARTITIONS, 3) == 0
        return name

    def go_down(self):
        assert self._c.rd_kafka_mock_broker_set_down(self._cluster, _EVERY_BROKER) == 0

    def come_up(self):
        assert self._c.rd_kafka_mock_broker_set_up(self._cluster, _EVERY_BROKER) == 0

    def refuse_next_write(self, code):
        self._c.rd_kafka_mock_push_request_errors(self._cluster, _PRODUCE, ctypes.c_size_t(1), code)

    def refuse_next_member(self, code):
        self._c.rd_kafka_mock_push_request_errors(self._cluster, _GROUP_HEARTBEAT, ctypes.c_size_t(1), code)

    def put(self, topic, value, headers=None, key=None):
        self._producer.produce(topic, value, key, partition=0, headers=headers)
        assert self._producer.flush(20) == 0

    def put_with_header_name(self, topic, name):
        """Python's binding sends only names in UTF-8. The numbers tag the topic, partition and header."""
        fields = (1, topic.encode(), 3, 0, 9, name, b"", ctypes.c_ssize_t(0), 0)
        assert self._c.rd_kafka_producev(self._owner, *fields) == 0
        assert self._c.rd_kafka_flush(self._owner, 20_000) == 0

    def take(self, topic, group):
        """Joins the group, and returns the value of its next record once that is committed."""
        session = {"group.id": group, "session.timeout.ms": 2000, "heartbeat.interval.ms": 200}
        with contextlib.closing(Consumer(self._properties | session)) as member:
            member.subscribe([topic])
            member.commit(record := member.poll(30), asynchronous=False)
            return record.value()

    def reader(self, topic):
        self._readers.append(Reader(topic, self._properties))
        return self._readers[-1]

    def close(self):
        for client in (*self._readers, self._producer):
            client.close()
        self._c.rd_kafka_destroy(self._owner)


class Reader:
    def __init__(self, topic, properties):
        self._consumer = Consumer({**properties, "group.id": unique("test"), "enable.auto.commit": False})
        self._consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(PARTITIONS)])
        self._records, self._events = [], []
        self.close = self._consumer.close

    def records(self):
        self._records += (record for record in self._consumer.consume(1000, 0) if not record.error())
        return self._records

    def events(self):
        """As the CloudEvents SDK reads them."""
        for record in self.records()[len(self._events) :]:
            message = KafkaMessage(dict(record.headers()), record.key(), record.value())
            self._events.append(from_kafka_event(message))
        return self._events

    def numbers(self, subject):
        """In the order in which each first came."""
        found = (int(e.get_extension("number")) for e in self.events() if e.get_subject() == subject)
        return list(dict.fromkeys(found))
