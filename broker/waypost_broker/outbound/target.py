"""The terms on which the broker calls one agent, and how a call can go wrong."""

from typing import NamedTuple

from waypost.errors import MasterKeyUnavailable
from waypost_broker.agents.registry import DEFAULT_TIMEOUT_SECONDS
from waypost_broker.config import Config
from waypost_broker.gate.tenancy import on_behalf_of
from waypost_broker.secrets import purposes
from waypost_broker.secrets.keyring import Keyring
from waypost_broker.store.rows import AgentRow, TenantRow

_WORTH_RETRYING = (408, 425, 429)


class CallFailed(Exception):
    """The message is the cause that the task's caller sees."""

    def __init__(self, cause: str, *, permanent: bool = False) -> None:
        super().__init__(cause)
        self.permanent = permanent


class Target(NamedTuple):
    agent: AgentRow
    tenant: TenantRow
    config: Config
    keyring: Keyring

    @property
    def allows_private(self) -> bool:
        is_vouched_for = self.agent.private_endpoint or self.config.http_agents.allow_private_endpoints
        return bool(self.tenant.private_network and is_vouched_for)

    @property
    def seconds(self) -> float:
        return self.agent.timeout_seconds or DEFAULT_TIMEOUT_SECONDS

    @property
    def authorization(self) -> dict[str, str]:
        try:
            token = self._token()
        except MasterKeyUnavailable as error:
            raise CallFailed(error.message) from None
        return on_behalf_of(self.tenant.name) | ({"Authorization": f"Bearer {token}"} if token else {})

    def redacted(self, text: str) -> str:
        """Servers quote the token that they refuse, and a cause goes into the log."""
        try:
            token = self._token()
        except MasterKeyUnavailable:
            return text
        return text.replace(token, "(the endpoint token)") if token else text

    def _token(self) -> str:
        agent, sealed = self.agent, self.agent.endpoint_token
        return sealed and self.keyring.open(agent.tenant, purposes.of_agent(agent), sealed)

    def bad_status(self, status: int, body: bytes) -> CallFailed:
        excerpt = self.redacted(body[: 2**14].decode(errors="replace"))[:500]
        return CallFailed(
            f"The endpoint answered {status}. {excerpt}".strip(),
            permanent=status < 500 and status not in _WORTH_RETRYING,
        )
