"""The Go and TypeScript agents, as processes with real keys against a real broker."""

import contextlib
import os
import signal
import subprocess

import pytest

from tests.conftest import running_broker
from waypost.keys import generate_key

# The first test of a language waits for its build.
pytestmark = pytest.mark.timeout(300)

CONCURRENCY = 4


@pytest.fixture(scope="module")
def broker():
    """On SQLite alone: an agent cannot tell the stores apart."""
    with running_broker() as shared:
        yield shared


@contextlib.contextmanager
def running(example, broker, key, folder):
    key.save(folder / "agent.key")
    settings = {"WAYPOST_ADDRESS": broker.address, "WAYPOST_KEY_FILE": str(folder / "agent.key")}
    with subprocess.Popen(
        example.agent, env=os.environ | settings, stderr=subprocess.PIPE, text=True
    ) as agent:
        try:
            yield agent
        finally:
            agent.kill()
            print(agent.stderr.read())


class Counter:
    """A running agent, and an administrator who gives it work."""

    def __init__(self, name, process, admin):
        self.name, self.process, self.admin = name, process, admin
        admin.register_schema({"type": "object"}, type="example_note_v1")
        # After one task, the agent is known to have credit to spare.
        assert self.finish(self.submit(self.note("ready"))).state == "completed"

    def note(self, text, access="writers"):
        return self.admin.create_context(
            "example_note_v1", {"text": text}, **{access: [self.name]}
        ).context_id

    def submit(self, context_id):
        return self.admin.submit_task(self.name, context_id=context_id, max_attempts=1).task_id

    def finish(self, task_id):
        return self.admin.wait_task(task_id, timeout=30)

    def story(self, task_id):
        return [e.message.text if e.kind == "progress" else e.state for e in self.admin.watch_task(task_id)]

    def history(self, context_id):
        return [(v.version, v.author, v.data) for v in self.admin.list_context_versions(context_id)]

    @contextlib.contextmanager
    def frozen_with_a_task(self, context_id):
        """The task is delivered, and the agent reads it only after the block."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        task_id = self.submit(context_id)
        with contextlib.closing(self.admin.watch_task(task_id)) as events:
            next(event for event in events if event.state == "working")
        yield task_id
        self.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def serving(example, broker, folder):
    name = f"counter-{os.urandom(4).hex()}"
    with running(example, broker, broker.enrol(name), folder) as process, broker.blocking_client() as admin:
        yield Counter(name, process, admin)


@pytest.fixture
def counter(example, broker, tmp_path):
    with serving(example, broker, tmp_path) as counter:
        yield counter


def test_it_reports_progress_writes_the_context_and_completes(counter):
    text = "你好 Zoë 👋"
    note = counter.note(text)
    task = counter.finish(counter.submit(note))
    assert (task.state, task.output) == ("completed", {"words": 3, "version": 2})
    assert counter.story(task.task_id) == [
        *("submitted", "working", "counting version 1", "wrote version 2", "completed")
    ]
    assert counter.history(note)[1:] == [(2, counter.name, {"text": text, "words": 3})]


def test_it_counts_again_when_the_version_gate_refuses_its_write(counter):
    note = counter.note("one")
    with counter.frozen_with_a_task(note) as task_id:
        counter.admin.patch_context(note, {"text": "one two"}, version=1)
    assert counter.finish(task_id).output == {"words": 2, "version": 3}
    assert counter.story(task_id)[2:-1] == ["counting version 1", "counting version 2", "wrote version 3"]
    assert counter.history(note)[2:] == [(3, counter.name, {"text": "one two", "words": 2})]


def test_it_fails_the_attempt_on_any_other_refusal(counter):
    note = counter.note("one", access="readers")
    task = counter.finish(counter.submit(note))
    assert (task.state, task.error.reason) == ("failed", "AGENT_FAILED")
    assert "permissiondenied" in str(task.error).lower().replace("_", "")
    assert len(counter.history(note)) == 1


def test_it_fails_a_task_with_no_text(counter):
    task = counter.finish(counter.submit(counter.note(7)))
    assert task.state == "failed"
    assert "needs a context with a text" in str(task.error)


def test_it_drops_cancelled_tasks_and_asks_for_more(counter):
    note = counter.note("one")
    for _ in range(CONCURRENCY + 1):
        with counter.frozen_with_a_task(note) as task_id:
            counter.admin.cancel_task(task_id)
        assert counter.finish(counter.submit(counter.note("two"))).state == "completed"
    assert len(counter.history(note)) == 1


def test_it_keeps_an_idle_session_and_leaves_a_silent_broker(example, tmp_path):
    config = {"server": {"heartbeat_seconds": 1}}
    with running_broker(config=config) as broker, serving(example, broker, tmp_path) as counter:
        with pytest.raises(subprocess.TimeoutExpired):
            counter.process.wait(4.5)
        os.kill(broker.pid, signal.SIGSTOP)
        try:
            assert counter.process.wait(30) == 1
        finally:
            broker.kill()


def test_it_says_why_an_unregistered_key_is_refused(example, broker, tmp_path):
    with running(example, broker, generate_key(), tmp_path) as agent:
        assert agent.wait(30) == 1
        assert "Register it first" in agent.stderr.read()
