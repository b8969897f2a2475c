"""Merging several writers' logs into one stream that keeps each task's order."""

from collections import Counter, defaultdict, deque
from itertools import islice

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from waypost_broker.store.rows import Event
from waypost_broker.tasks.feed import Entry, Window, merge

UNWATCHED = "other"

histories = st.lists(st.tuples(st.integers(1, 3), st.sampled_from(["a", "b", "c", UNWATCHED])), max_size=40)


def logs_of(history):
    """Each writer's watched entries, and its head. The history is of (writer, task) in order of commit."""
    logs, heads, latest = defaultdict(list), Counter(), {}
    for writer, task in history:
        heads[writer] += 1
        before = latest.get(task)
        number = before.number + 1 if before else 1
        latest[task] = Event("", task, number, "progress", "", 0, writer=writer, position=heads[writer])
        if task != UNWATCHED:
            logs[writer].append(Entry(latest[task], before and (before.writer, before.position)))
    return logs, heads


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(histories, st.integers(1, 12), st.integers(1, 40))
def test_every_event_comes_once_and_in_order_whatever_the_windows_and_interruptions(history, width, patience):
    logs, heads = logs_of(history)
    cursor, seen = {}, defaultdict(list)
    while behind := [writer for writer, head in heads.items() if cursor.get(writer, 0) < head]:
        before, windows = dict(cursor), {}
        for writer in behind:
            after = cursor.get(writer, 0)
            through = min(heads[writer], after + width)
            windows[writer] = Window(
                deque(e for e in logs[writer] if after < e.event.position <= through), through
            )
        # The watcher drops after `patience` events, and has only the cursor to go on.
        for event in islice(merge(windows, cursor), patience):
            seen[event.subject].append(event.number)
        assert cursor != before

    counts = Counter(task for _, task in history if task != UNWATCHED)
    assert seen == {task: list(range(1, count + 1)) for task, count in counts.items()}
