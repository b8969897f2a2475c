"""`--workers`: several nodes behind one pair of ports."""

import asyncio
import json
import os
import signal
from pathlib import Path

import grpc
import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.conftest import running_broker
from tests.forking import ForkedBroker
from tests.tasks.support import Stage, done, until
from tests.trust.wire import sql
from waypost.v1 import agents_pb2, agents_pb2_grpc


def workers(count, **settings):
    return {"server": {"workers": count, **settings}}


def logged(broker, event):
    lines = broker.log_path.read_text().splitlines()
    return [entry for line in lines if line.startswith("{") and (entry := json.loads(line))["event"] == event]


def pids(broker):
    return [entry["pid"] for entry in logged(broker, "worker_started")]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def counters(broker):
    page = (
        httpx.get(f"{broker.url}/metrics", trust_env=False, verify=False, timeout=30).raise_for_status().text
    )
    return {
        (sample.name, *sorted(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(page)
        if family.type != "gauge"
        for sample in family.samples
    }


async def list_agents_on_new_connections(broker, count):
    for _ in range(count):
        options = [("grpc.use_local_subchannel_pool", 1)]
        async with grpc.aio.insecure_channel(broker.address, options) as channel:
            await agents_pb2_grpc.AgentServiceStub(channel).ListAgents(
                agents_pb2.ListAgentsRequest(), metadata=[("authorization", f"Bearer {broker.admin_token}")]
            )


async def test_workers_count_as_one_broker_through_a_death_and_drain_together(postgres):
    database_url = postgres.new_database()
    with running_broker(config=workers(2), database_url=database_url) as broker:
        first, second = pids(broker)
        assert len(logged(broker, "secret_file_written")) == 2
        async with Stage(broker) as stage:
            await list_agents_on_new_connections(broker, 30)
            assert stage.metric("waypost_requests_total", method="ListAgents") == 30
            idle = await stage.agent()
            for _ in range(3):
                await stage.admin.submit_task(idle, {})
            worker, delivery = await stage.working()
            await worker.report(delivery, complete=done(), tokens=70)
            assert stage.metric("waypost_reported_tokens_total", agent_type=delivery.agent_type) == 70
            assert stage.metric("waypost_sessions") == 2

            # Each replacement measures the backlog as it starts, so in the end both have.
            for count, victim in enumerate((first, second), 3):
                before = counters(broker)
                os.kill(victim, signal.SIGKILL)
                await until(lambda: len(pids(broker)) == count)  # noqa: B023
                after = counters(broker)
                assert [name for name in before if after[name] < before[name]] == []
                await until(lambda: stage.metric("waypost_task_backlog", agent_type=idle))
            await list_agents_on_new_connections(broker, 30)
            assert stage.metric("waypost_requests_total", method="ListAgents") == 60
            assert stage.metric("waypost_task_backlog", agent_type=idle) == 3

            intruder = ForkedBroker(config=workers(2), database_url=database_url, grpc_port=broker.grpc_port)
            with pytest.raises(RuntimeError, match="Cannot listen for gRPC"), intruder:
                pass

        stdout, process = Path(broker._scratch.name, "stdout"), broker._process
        await asyncio.to_thread(broker.stop)
        assert process.poll() == 0
        assert len(logged(broker, "stopping")) == 2
        assert not any(map(is_running, pids(broker)))
        assert [json.loads(line)["event"] for line in stdout.read_text().splitlines()] == ["ready"]


async def test_a_hung_worker_is_replaced_and_an_outdated_broker_exits(postgres):
    config = workers(2, hung_worker_seconds=2)
    with running_broker(config=config, database_url=postgres.new_database()) as broker:
        hung, healthy = pids(broker)
        os.kill(hung, signal.SIGSTOP)
        await until(lambda: len(pids(broker)) == 3)
        assert [entry["pid"] for entry in logged(broker, "worker_hung")] == [hung]
        assert (is_running(hung), is_running(healthy)) == (False, True)
        await list_agents_on_new_connections(broker, 10)

        sql(broker, "INSERT INTO migrations SELECT max(version) + 1 FROM migrations")
        await until(lambda: broker._process.poll() is not None)
        assert broker._process.poll() == 1
        assert broker.log_path.read_text().count("Upgrade Waypost") == 1
        assert not any(map(is_running, pids(broker)))


async def test_workers_do_not_outlive_their_supervisor(postgres):
    with running_broker(config=workers(2), database_url=postgres.new_database()) as broker:
        broker.kill()
        await until(lambda: not any(map(is_running, pids(broker))))
        assert len(logged(broker, "stopping")) == 2


def test_a_failed_start_is_explained_once(postgres):
    broker = ForkedBroker(config=workers(3), database_url=postgres.new_database() + "_missing")
    with pytest.raises(RuntimeError) as failure, broker:
        pass
    assert str(failure.value).count("UNAVAILABLE: ") == 1
