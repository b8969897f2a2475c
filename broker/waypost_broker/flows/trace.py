"""A run's state, which is nothing but its node events, applied in order."""

from waypost.v1 import nodes_pb2 as pb

LIVE = frozenset({pb.NODE_STATE_RUNNING, pb.NODE_STATE_RETRYING, pb.NODE_STATE_WAITING})
STATE_NAMES = {number: name.removeprefix("NODE_STATE_").lower() for name, number in pb.NodeState.items()}

_UNREACHED = pb.NodeTrace(state=pb.NODE_STATE_PENDING)
_HAS_LAST_WORD = (pb.NODE_STATE_COMPLETED, pb.NODE_STATE_SKIPPED, pb.NODE_STATE_PENDING)


class Trace:
    __slots__ = ("_current", "_previous", "entries", "live", "size")

    def __init__(self) -> None:
        self.entries: list[pb.NodeTrace] = []
        """Each round of each node, in the order in which they began."""
        self.live: dict[str, pb.NodeTrace] = {}
        self.size = 0
        self._current: dict[str, pb.NodeTrace] = {}
        self._previous: dict[str, pb.NodeTrace] = {}

    def current(self, node_id: str) -> pb.NodeTrace:
        return self._current.get(node_id, _UNREACHED)

    def previous(self, node_id: str) -> pb.NodeTrace:
        """Its round before the last turn of a loop."""
        return self._previous.get(node_id, _UNREACHED)

    def latest(self, node_id: str) -> pb.NodeTrace:
        """What expressions see: a node that is due again still shows its last round."""
        entry = self.current(node_id)
        return self.previous(node_id) if entry.state == pb.NODE_STATE_PENDING else entry

    def apply(self, fact: pb.NodeTrace) -> None:
        node_id, entry = fact.node_id, self.current(fact.node_id)
        self.size += 200 + len(fact.input) + len(fact.output) + len(fact.events)
        if fact.state == pb.NODE_STATE_PENDING:
            # A round that is only started again must not hide the one before it.
            if entry.fired_edges or entry.state in _HAS_LAST_WORD:
                self._previous[node_id] = entry
            entry = self._current[node_id] = pb.NodeTrace()
        elif entry.state == pb.NODE_STATE_PENDING:
            entry = self._current[node_id] = pb.NodeTrace()
            self.entries.append(entry)
        elif entry.state != pb.NODE_STATE_RUNNING:
            entry.ClearField("error")
            entry.ClearField("question")
        entry.MergeFrom(fact)
        if entry.state in LIVE:
            self.live[node_id] = entry
        else:
            self.live.pop(node_id, None)

    def shown(self, has_ended: bool) -> list[pb.NodeTrace]:
        """A run's last event cancels whatever was still under way."""
        if not (has_ended and self.live):
            return self.entries
        entries = [pb.NodeTrace.FromString(entry.SerializeToString()) for entry in self.entries]
        for entry in entries:
            if entry.state in LIVE:
                entry.state, entry.note = pb.NODE_STATE_CANCELED, "The run ended."
                entry.ClearField("question")
        return entries
