"""What a new agent's author is told, and is spared."""

import subprocess
import sys

import pytest

import waypost
from tests.cli.support import NO_SETTINGS


async def echo(task):
    return task.input


async def test_an_agent_with_an_enrolment_token_publishes_its_schema_files(shared_broker, tmp_path):
    (schema := tmp_path / "order.yaml").write_text(
        "type: order_v1\nfields: [{name: order_id, type: string, required: true}]"
    )
    async with shared_broker.client() as admin:
        token = await admin.create_token("enrolment-token", "filer")
        agent = shared_broker.agent("filer", token=token.token, accepts=[schema], returns=schema)
        agent.handler(echo)
        async with agent:
            assert (await admin.get_agent("filer")).output_schema == "sch_order_001"
            with pytest.raises(waypost.errors.SchemaViolation):
                await admin.submit_task("filer", {})


async def test_a_task_that_did_not_complete_raises_its_cause(shared_broker):
    agent = shared_broker.agent("picky")

    @agent.handler
    async def refuse_zero(task):
        return 1 / task.input

    async with agent, shared_broker.client() as admin:
        assert (await admin.run_task("picky", 2)).raise_for_state().output == 0.5
        failed = await admin.run_task("picky", 0, max_attempts=1)
    with pytest.raises(waypost.errors.TaskFailed, match="of picky is failed: ZeroDivisionError") as raised:
        failed.raise_for_state()
    assert raised.value.details["task_id"] == failed.task_id


async def test_another_agents_key_is_named_as_that(shared_broker):
    agent = shared_broker.agent("copier", key=shared_broker.enrol("original"))
    agent.handler(echo)
    with pytest.raises(waypost.errors.PermissionDenied, match="belongs to original, not copier"):
        await agent.serve()


def test_a_missing_key_file_names_the_command_that_makes_it():
    with pytest.raises(FileNotFoundError, match=r"waypost agents enrol lost 'no such\.key'"):
        waypost.Agent("lost", key="no such.key")


def test_an_agent_with_no_credential_is_told_briefly_how_to_get_one(shared_broker):
    program = "import waypost; agent = waypost.Agent('bare'); agent.handler(print); agent.run()"
    environment = NO_SETTINGS | {"WAYPOST_ADDRESS": shared_broker.address}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "`waypost agents enrol bare`" in done.stderr
    assert "asyncio" not in done.stderr
