"""The log on its way to Kafka, as the CloudEvents SDK reads it."""

import asyncio
import json

from confluent_kafka import KafkaError

from tests.conftest import running_broker
from tests.deploy.test_tracing import receiver, rest, traceparent  # noqa: F401
from tests.tasks.support import Stage, done, failure, say, until
from tests.trust.wire import sql


async def test_events_are_cloudevents_and_outlast_a_refused_write(kafka):
    tasks, audit = kafka.topic(), kafka.topic()
    settings = kafka.settings(
        task_topic=tasks, audit_topic=audit, task_content=True, client={"message.max.bytes": 5000}
    )
    with running_broker(config={"kafka": settings}) as broker:
        async with Stage(broker) as stage:
            await stage.admin.put_secret("vault", "hunter2-hunter2")
            # A record that is too large must not hold up those after it.
            await stage.admin.submit_task(await stage.agent(), {}, scopes=[f"{n:0128}" for n in range(50)])
            worker, delivery = await stage.working()
            subject, told, audited = f"task/{delivery.task_id}", kafka.reader(tasks), kafka.reader(audit)
            await until(lambda: told.numbers(subject) == [1, 2])
            kafka.refuse_next_write(KafkaError.INVALID_RECORD)
            await worker.report(delivery, progress=say("x" * 6000))
            await worker.report(delivery, complete=done({"big": 2**63 + 1}))
            await until(lambda: len(told.numbers(subject)) == len(audited.numbers(subject)) == 4)
            assert told.numbers(subject) == audited.numbers(subject) == [1, 2, 3, 4]
            await until(lambda: any(event.get_extension("truncated") for event in audited.events()))
            assert stage.metric("waypost_kafka_errors_total") >= 1
            last = (await stage.events(delivery))[-1]

    *_, long, completed = {e.get_id(): e for e in told.events() if e.get_subject() == subject}.values()
    assert dict(completed.get_attributes()) == {
        "specversion": "1.0",
        "id": f"{subject}/4",
        "source": "/waypost/default/tasks",
        "type": "waypost.task.completed",
        "subject": subject,
        "time": last.created_at,
        "datacontenttype": "application/json",
        "partitionkey": f"default/{subject}",
        "number": "4",
        "tenant": "default",
        "agenttype": last.actor,
        "submittedby": "user:admin",
    }
    assert completed.get_data()["output"] == {"big": 2**63 + 1}
    assert long.get_extension("truncated") == "true" and "message" not in long.get_data()
    assert [r.key().decode() for r in told.records()] == [f"default/{e.get_subject()}" for e in told.events()]
    [scoped] = {
        event.get_id(): event for event in audited.events() if event.get_extension("truncated")
    }.values()
    assert scoped.get_data()["kind"] == "submitted" and not scoped.get_data().get("detail")
    kinds = {event.get_type() for event in audited.events()}
    assert {"waypost.audit.task.completed", "waypost.audit.agent.registered"} <= kinds
    assert not any(b"hunter2" in record.value() or b"big" in record.value() for record in audited.records())


async def test_a_traced_tasks_events_carry_its_span(kafka, receiver):  # noqa: F811
    topics, trace_id = {"task_topic": kafka.topic(), "audit_topic": kafka.topic()}, "ab" * 16
    readers = list(map(kafka.reader, topics.values()))
    with running_broker(config=receiver.config() | {"kafka": kafka.settings(**topics)}) as broker:
        async with Stage(broker) as stage, rest(broker) as http:
            agent, headers = await stage.agent(), {"traceparent": traceparent(trace_id), "tracestate": "a=1"}
            reply = await http.post("/v1/tasks", json={"agent_type": agent, "input": {}}, headers=headers)
            await stage.admin.cancel_task(task_id := reply.json()["task_id"])
            await until(lambda: all(reader.numbers(f"task/{task_id}") == [1, 2] for reader in readers))
    [span] = (span for span in receiver.spans(trace_id) if span.name == f"task {agent}")
    carried = {
        (event.get_subject(), event.get_extension("traceparent"), event.get_extension("tracestate"))
        for reader in readers
        for event in reader.events()
        if event.get_subject() == f"task/{task_id}" or event.get_extension("traceparent")
    }
    assert carried == {(f"task/{task_id}", f"00-{trace_id}-{span.span_id.hex()}-01", "a=1")}


async def test_order_holds_across_nodes_an_outage_and_the_exporters_death(kafka, postgres):
    topic = kafka.topic()
    config = {"kafka": kafka.settings(task_topic=topic), "server": {"node_lease_seconds": 1.5}}
    options, reader = {"config": config, "database_url": postgres.new_database()}, kafka.reader(topic)
    with running_broker(**options) as first:
        await until(lambda: "kafka_export_claimed" in first.log_path.read_text())
        with running_broker(data_dir=first.data_dir, **options) as second:
            async with Stage(first) as one, Stage(second) as two:
                agent = await one.agent()

                async def cross(submitter, canceler):
                    """Its events lie in both writers' logs."""
                    task = await submitter.admin.submit_task(agent, {"private": "matter"})
                    await canceler.admin.cancel_task(task.task_id)
                    return f"task/{task.task_id}"

                async def burst(pairs):
                    return await asyncio.gather(*(cross(*pair) for pair in [(one, two), (two, one)] * pairs))

                def all_arrived():
                    return len({event.get_id() for event in reader.events()}) == 2 * len(subjects)

                subjects = await burst(5)
                await until(all_arrived)
                kafka.go_down()
                # More than one round takes, all stored while nothing can be sent.
                subjects += await burst(260)
                await until(lambda: two.metric("waypost_kafka_export_lag_records") >= 1040)
                first.kill()
                kafka.come_up()
                await until(all_arrived)
                assert all(reader.numbers(subject) == [1, 2] for subject in subjects)

                worker, delivery = await two.working()
                await worker.report(delivery, fail=failure("a private cause", permanent=True))
                await until(lambda: reader.numbers(f"task/{delivery.task_id}") == [1, 2, 3])
                outline = reader.events()[-1].get_data()
                assert (outline["state"], outline["erased"]) == ("failed", False) and outline["error"][
                    "reason"
                ]
                assert not any(b"private" in record.value() for record in reader.records())
                await until(lambda: two.metric("waypost_kafka_export_lag_records") == 0)
                assert two.metric("waypost_kafka_missed_records_total") == 0


async def test_records_that_were_gone_before_their_export_are_counted(kafka):
    topic = kafka.topic()
    with running_broker() as broker:
        async with Stage(broker) as stage:
            task = await stage.admin.submit_task(await stage.agent(), {})
        broker.stop()
        sql(broker, "DELETE FROM events WHERE position <= 2")
        broker.config = {"kafka": kafka.settings(task_topic=topic)}
        broker.start()
        reader = kafka.reader(topic)
        await until(lambda: reader.numbers(f"task/{task.task_id}") == [1])
        assert reader.events()[0].get_data()["erased"] is False
        await until(lambda: "kafka_records_missed" in broker.log_path.read_text())
        [line] = (line for line in broker.log_path.read_text().splitlines() if "kafka_records_missed" in line)
        assert json.loads(line)["count"] == 2
