"""The task machine against a model of it, with no store."""

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.tasks.support import TERMINAL, piece, say
from waypost import errors
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker import clock
from waypost_broker.config import Tasks
from waypost_broker.store.rows import TaskRow
from waypost_broker.tasks import views
from waypost_broker.tasks.machine import Step, cause

PAUSED = ("input-required", "auth-required")
UNFINISHED = ("submitted", "working", *PAUSED)
ERROR = cause("AGENT_FAILED", "it broke")


def new_step(max_attempts=3, seconds=86400):
    row = TaskRow("tenant", "id", 0, "agent", "owner", clock.now(), clock.after(seconds), max_attempts)
    step = Step(row, "owner")
    step.submit(b"{}", None)
    return step


@seed(1)
@settings(max_examples=150, stateful_step_count=30, deadline=None, database=None)
class TaskLife(RuleBasedStateMachine):
    @initialize(max_attempts=st.integers(1, 4))
    def submit(self, max_attempts):
        step = new_step(max_attempts)
        self.task, self.events = step.task, step.change.events
        self.state, self.attempt, self.failures_left = "submitted", 0, max_attempts
        self.artifacts, self.unfinished = {}, set()

    def apply(self, allowed, act, state):
        """Whether the step was taken, which it must be exactly when the model allows it."""
        step = Step(self.task, "someone")
        if not allowed:
            with pytest.raises(errors.InvalidTransition):
                act(step)
            assert not step.change.events
            return False
        act(step)
        assert step.task.revision == self.task.revision + 1
        self.task, self.events, self.state = step.task, self.events + step.change.events, state
        if state in ("submitted", "failed"):
            self.artifacts = {
                name: text for name, text in self.artifacts.items() if name not in self.unfinished
            }
        if state != "working":
            self.unfinished = set()
        return True

    def report(self, act, state, allowed=True):
        def fenced(step):
            step.fence(self.attempt)
            act(step)

        return self.apply(allowed and self.state == "working", fenced, state)

    @rule()
    def lease(self):
        self.attempt += self.apply(self.state == "submitted", lambda s: s.lease("node", 0, ""), "working")

    @rule(name=st.sampled_from("ab"), append=st.booleans(), last=st.booleans())
    def send_chunk(self, name, append, last):
        chunk = piece(name, str(len(self.events)), append, last)
        if self.report(lambda s: s.add_chunk(chunk), "working", not append or name in self.unfinished):
            self.artifacts[name] = (self.artifacts[name] if append else "") + chunk.artifact.parts[0].text
            (self.unfinished.discard if last else self.unfinished.add)(name)

    @rule(state=st.sampled_from(PAUSED))
    def pause(self, state):
        self.report(lambda s: s.pause(state, say("?")), state)

    @rule()
    def resume(self):
        self.apply(self.state in PAUSED, lambda s: s.resume(say("!")), "submitted")

    @rule()
    def fail(self):
        state = "submitted" if self.failures_left > 1 else "failed"
        self.failures_left -= self.report(lambda s: s.fail_attempt(ERROR, Tasks()), state)

    @rule()
    def release(self):
        self.report(lambda s: s.release(ERROR), "submitted")

    @rule(state=st.sampled_from(TERMINAL))
    def end(self, state):
        allowed = self.state in (UNFINISHED if state in ("failed", "canceled") else ("working",))
        if state == "completed":
            self.apply(allowed, lambda s: s.complete(TaskEvent(output=b"1"), 0, ""), state)
        else:
            self.apply(allowed, lambda s: s.end(state, ERROR), state)

    @invariant()
    def only_the_current_attempt_holds_the_task(self):
        holders = [n for n in range(self.attempt + 2) if Step(self.task, "someone").holds(n)]
        assert holders == ([self.attempt] if self.state == "working" else [])
        assert bool(self.task.node) == bool(holders)

    @invariant()
    def the_events_tell_the_same_story(self):
        assert self.task.state == self.state
        assert [event.number for event in self.events] == list(range(1, self.task.last_event + 1))
        assert views.task_event(self.events[-1]).state == views.STATES[self.state]
        content = views.Content(self.task)
        for event in self.events:
            content.add(event)
        shown = {a.artifact_id: "".join(part.text for part in a.parts) for a in content.task().artifacts}
        assert shown == self.artifacts


TestTaskLife = TaskLife.TestCase


def failed_once(seconds):
    step = new_step(seconds=seconds)
    step.lease("node", 0, "")
    step.fail_attempt(ERROR, Tasks(retry_delay_seconds=10))
    return step


def test_retry_delays_are_jittered():
    delays = {step.task.ready_at - step.now for step in (failed_once(3600) for _ in range(20))}
    assert len(delays) > 1
    assert all(5 * clock.SECOND <= delay <= 10 * clock.SECOND for delay in delays)


def test_a_retry_that_would_start_after_the_deadline_is_not_waited_for():
    assert failed_once(seconds=4).task.state == "failed"
