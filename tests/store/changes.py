from waypost_broker.store.change import Change
from waypost_broker.store.rows import AgentRow, Event


def agent_change(name, revision=1, **fields):
    event = Event("t", f"agent/{name}", revision, "registered", "tester", 1, b"{}")
    return Change([AgentRow("t", name, revision, 1, 1, **fields)], [event])
