"""Which agents have something, on any node, to take their tasks."""

from collections import Counter
from collections.abc import Callable, Sequence

from waypost_broker import clock
from waypost_broker.store.change import Change
from waypost_broker.store.rows import AgentRow, Presence
from waypost_broker.store.store import Store


class AgentPresence:
    def __init__(self, store: Store, is_endpoint_failing: Callable[[AgentRow], bool]) -> None:
        self._store = store
        self._is_endpoint_failing = is_endpoint_failing
        self._workers: Counter[tuple[str, str]] = Counter()
        self._published: set[tuple[str, str]] = set()

    def count(self, tenant: str, agent_type: str, workers: int) -> None:
        self._workers[tenant, agent_type] += workers

    async def publish(self) -> None:
        """Tell the other nodes which agents have a worker here."""
        present = {key for key, workers in self._workers.items() if workers}
        if changed := present ^ self._published:
            await self._store.commit(
                Change(Presence(*key, self._store.node, int(key in present)) for key in changed)
            )
            self._published = present

    async def active(self, agents: Sequence[AgentRow]) -> set[str]:
        """Of one tenant's agents, given in order of name."""
        if not agents:
            return set()
        elsewhere = await self._store.fetch(
            "agents_present_elsewhere",
            tenant=agents[0].tenant,
            first=agents[0].agent_type,
            last=agents[-1].agent_type,
            node=self._store.node,
            now=clock.now(),
        )
        return {agent_type for (agent_type,) in elsewhere} | {
            agent.agent_type
            for agent in agents
            if agent.is_flow
            or self._workers[agent.tenant, agent.agent_type]
            or (agent.endpoint and not self._is_endpoint_failing(agent))
        }
