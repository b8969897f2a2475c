"""Records of a topic on their way to being tasks, or dead letters."""

import json

import pytest
from cloudevents.core.bindings.kafka import to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent
from confluent_kafka import KafkaError

from tests.conftest import running_broker
from tests.deploy.test_tracing import receiver, traceparent  # noqa: F401
from tests.tasks.support import Stage, collect, until
from waypost.errors import InvalidRequest
from waypost_broker.kafka.clients import Publisher
from waypost_broker.settings import load_config

CE = {"ce_specversion": "1.0", "ce_id": "1", "ce_source": "/shop", "ce_type": "order"}
STRUCTURED = {"content-type": "Application/CloudEvents+JSON; charset=UTF-8"}


def order(n, agent="packer", **more):
    return {"agent_type": agent, "input": {"n": n}, **more}


async def test_each_record_becomes_one_task_or_a_dead_letter_with_its_cause(kafka, tmp_path, receiver):  # noqa: F811
    topic, dead, token_file = kafka.topic(), kafka.topic(), tmp_path / "token"
    inlet = {"topic": topic, "dead_letter_topic": dead, "token_file": str(token_file)}
    settings = kafka.settings(submissions={"shop": inlet}, client={"message.max.bytes": 5000})

    def put(body, headers=None):
        kafka.put(topic, json.dumps(body) if isinstance(body, dict) else body, headers, b"key")

    def put_event(mode, event_id, body):
        attributes = {
            "id": event_id,
            "source": "/shop",
            "type": "order",
            "datacontenttype": "application/json",
        }
        message = mode(CloudEvent(attributes, body))
        put(message.value, message.headers)

    put(order(1), {"traceparent": traceparent("ab" * 16)})
    for mode in (to_binary_event, to_structured_event):
        put_event(mode, "a", order(2))
        put(order(3, idempotency_key="three"))
    refused = [
        ("IDEMPOTENCY_KEY_REUSED", order(0, idempotency_key="three"), None),
        ("SCHEMA_VIOLATION", order("one"), {"mine": "kept", "waypost-error-reason": "EARLIER"}),
        ("NOT_FOUND", order(0, "nobody"), None),
        ("PERMISSION_DENIED", order(0, "exclusive"), None),
        ("SIGNATURE_REQUIRED", order(0, "strict"), None),
        ("INVALID_REQUEST", order(0, colour="red"), None),
        ("INVALID_REQUEST", None, None),
        ("INVALID_REQUEST", order(0), CE | {"ce_id": ""}),
        ("MALFORMED_INPUT", b"\xff{", None),
        ("MALFORMED_INPUT", b"[]", STRUCTURED),
        ("UNSUPPORTED_MEDIA_TYPE", order(0), CE | {"content-type": "application/avro"}),
        ("MALFORMED_INPUT", b"x" * 6000, None),
        ("SECRET_DETECTED", {"agent_type": "packer", "input": {"n": 0, "password": "hunter2-hunter2"}}, None),
    ]
    for _, body, headers in refused:
        put(body, headers)
    kafka.put_with_header_name(topic, b"\xff")
    refused.append(("MALFORMED_INPUT",))
    put_event(to_structured_event, "b", order(4))

    with running_broker(config={"kafka": settings, **receiver.config()}) as broker:
        async with Stage(broker) as stage:
            admin = stage.admin

            async def submitted():
                tasks = await collect(admin.list_tasks(agent_type="packer"))
                assert {task.submitted_by for task in tasks} <= {"shop"}
                tasks.sort(key=lambda task: task.created_at)
                return [(await admin.get_task(task.task_id)).input["n"] for task in tasks]

            async def has_submitted(last):
                await until(lambda: stage.metric("waypost_kafka_submission_lag_records") == 0)
                return await submitted() == list(range(1, last + 1))

            def has_waited_for(reason):
                lines = broker.log_path.read_text().splitlines()
                return any("kafka_submissions_waiting" in line and reason in line for line in lines)

            await admin.register_agent(
                "packer", supported_schemas=[await stage.schema(n={"type": "integer"})]
            )
            await admin.register_agent("exclusive", allowed_callers=["packer"])
            await admin.register_agent("strict", require_signatures=True)
            await admin.register_agent("shop")
            # With no credential, nothing is taken and nothing is given up.
            await until(lambda: has_waited_for("UNAUTHENTICATED"))
            await until(lambda: stage.metric("waypost_kafka_submission_lag_records") == len(refused) + 6)
            token = await admin.create_token("agent-token", "shop")
            token_file.write_text(token.token + "\n")
            await until(lambda: has_submitted(4))

            assert "ab" * 16 in (await (await stage.worker("packer")).delivery()).traceparent

            await admin.revoke_credential(token.credential.credential_id)
            put(order(5))
            await until(lambda: has_waited_for("CREDENTIAL_REVOKED"))
            assert await submitted() == [1, 2, 3, 4]
            assert stage.metric("waypost_kafka_dead_letters_total", topic=topic) == len(refused)
            reader = kafka.reader(dead)
            await until(lambda: len(reader.records()) == len(refused))
            letters_at_first = list(reader.records())
            token_file.write_text(await stage.token("shop"))

            # A new group reads everything again, as one does after a crash that came before its commit.
            broker.kill()
            inlet["group"] = "again"
            settings["client"] |= {
                "max.poll.interval.ms": 2000,
                "session.timeout.ms": 2000,
                "heartbeat.interval.ms": 200,
            }
            broker.start()
            put(order(6))
            await until(lambda: has_submitted(6))

            # A node that has waited too long forgets its records, since another may have taken them.
            token_file.rename(aside := tmp_path / "aside")
            logged = broker.log_path.stat().st_size
            put(order(0))
            await until(lambda: b"kafka_partitions_given_up" in broker.log_path.read_bytes()[logged:])
            assert json.loads(kafka.take(topic, "again")) == order(0)
            put(order(7))
            aside.rename(token_file)
            await until(lambda: has_submitted(7))

    origins = [f"{topic}/0/{offset}".encode() for offset in range(5, 5 + len(refused))]
    by_origin = {dict(letter.headers())["waypost-error-origin"]: letter for letter in letters_at_first}
    letters = [by_origin[origin] for origin in origins]
    reasons = [dict(letter.headers())["waypost-error-reason"].decode() for letter in letters]
    assert reasons == [reason for reason, *_ in refused]
    misfit, too_large, secret = letters[1], *letters[-3:-1]
    assert (misfit.key(), json.loads(misfit.value())) == (b"key", order("one"))
    assert misfit.headers()[0] == ("mine", b"kept") and len(misfit.headers()) == 5
    assert b"n must be of type integer" in dict(misfit.headers())["waypost-error-message"]
    assert not too_large.value() and not secret.value()


async def test_a_consumer_on_the_newer_protocol_is_replaced_after_a_fatal_error(kafka, tmp_path):
    topic, token_file = kafka.topic(), tmp_path / "token"
    inlet = {"topic": topic, "dead_letter_topic": kafka.topic(), "token_file": str(token_file)}
    settings = kafka.settings(submissions={"shop": inlet}, client={"group.protocol": "consumer"})
    kafka.put(topic, json.dumps(order(1)))
    kafka.refuse_next_member(KafkaError.GROUP_MAX_SIZE_REACHED)
    with running_broker(config={"kafka": settings}) as broker:
        async with Stage(broker) as stage:
            await stage.admin.register_agent("packer")
            token_file.write_text(broker.admin_token)
            await until(lambda: collect(stage.admin.list_tasks()))
        assert '"_FATAL"' in broker.log_path.read_text()


INLET = "{topic: t, dead_letter_topic: d, token_file: f}"


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ("", "needs a task_topic"),
        ("task_topic: a b", "kafka.task_topic takes"),
        (f"audit_topic: t, submissions: {{a: {INLET}}}", "must be different topics"),
        ("submissions: {a: {topic: t}}", "dead_letter_topic"),
        ("task_topic: t, source: a b", "kafka.source"),
        ("task_topic: t, client: {enable_idempotence: false}", "cannot set enable.idempotence"),
        ("task_topic: t, client: {sasl.pasword: hunter2}", "sasl.pasword"),
    ],
)
def test_bad_settings_name_their_cause(kafka, tmp_path, section, cause):
    (file := tmp_path / "config.yaml").write_text(
        f"kafka: {{bootstrap_servers: '{kafka.servers}', {section}}}"
    )
    with pytest.raises(InvalidRequest, match=cause) as refusal:
        Publisher(load_config(file, {}, {}).kafka)
    assert "hunter2" not in refusal.value.message
