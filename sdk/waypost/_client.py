"""The asynchronous client."""

import os
from pathlib import Path
from typing import Self

import grpc

from waypost._approval_calls import ApprovalCalls
from waypost._artifact_calls import ArtifactCalls
from waypost._audit_calls import AuditCalls
from waypost._connection import Target
from waypost._context_calls import ContextCalls
from waypost._discovery_calls import DiscoveryCalls
from waypost._flow_calls import FlowCalls
from waypost._registry_calls import RegistryCalls
from waypost._run_calls import RunCalls
from waypost._schema_calls import SchemaCalls
from waypost._secret_calls import SecretCalls
from waypost._session import Session
from waypost._tenant_calls import TenantCalls
from waypost._tool_calls import ToolCalls
from waypost._tool_server_calls import ToolServerCalls
from waypost._webhook_calls import WebhookCalls
from waypost.keys import PrivateKey, load_key


class Client(
    ContextCalls,
    SchemaCalls,
    RegistryCalls,
    SecretCalls,
    TenantCalls,
    DiscoveryCalls,
    WebhookCalls,
    ArtifactCalls,
    FlowCalls,
    RunCalls,
    ToolCalls,
    ToolServerCalls,
    ApprovalCalls,
    AuditCalls,
):
    """A connection to a broker, for any number of concurrent calls on one event loop.

    It connects on first use and again after any loss. It signs with `key` if it has one, and otherwise
    shows `token`. Arguments left out come from WAYPOST_ADDRESS, WAYPOST_KEY_FILE, WAYPOST_TOKEN and
    WAYPOST_CA_FILE. `tls` trusts the usual public authorities, and `ca_file` the ones in that file.
    A call that gets no answer within `timeout` seconds raises Unavailable.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        key: PrivateKey | str | os.PathLike[str] | None = None,
        token: str | None = None,
        tls: bool = False,
        ca_file: str | os.PathLike[str] | None = None,
        timeout: float = 30,
    ) -> None:
        address = address or os.environ.get("WAYPOST_ADDRESS") or "127.0.0.1:50051"
        if address.startswith(("http://", "https://")):
            raise ValueError(f"{address} is a URL: give the broker's gRPC address, such as 127.0.0.1:50051")
        if key is None and token is None:
            key = os.environ.get("WAYPOST_KEY_FILE") or None
        if token is None:
            token = os.environ.get("WAYPOST_TOKEN", "")
        ca_file = ca_file or os.environ.get("WAYPOST_CA_FILE")
        authorities = Path(ca_file).read_bytes() if ca_file else None
        if authorities is not None and b"CERTIFICATE-----" not in authorities:
            raise ValueError(f"{ca_file} holds no PEM certificate, so it cannot be the CA file")
        target = Target(
            address,
            grpc.ssl_channel_credentials(authorities) if tls or ca_file else None,
            key if key is None or isinstance(key, PrivateKey) else load_key(key),
            token.strip(),
        )
        super().__init__(Session(target), timeout)

    async def close(self) -> None:
        """Hang up. Calls that still wait raise Unavailable."""
        await self._session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
