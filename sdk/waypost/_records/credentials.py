"""The records of credentials and people."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Credential:
    """A key or token, without any secret."""

    credential_id: str
    kind: Literal[
        "key", "agent-token", "admin-token", "user-token", "enrolment-token", "oauth-client", "certificate"
    ]
    principal: str
    public_key: str
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class NewToken:
    """A token's record and its secret, which the broker shows only once."""

    credential: Credential
    token: str = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class AccessToken:
    """A short-lived JWT that the broker has signed."""

    token: str = field(repr=False)
    expires_at: datetime
    scopes: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class NewOauthClient:
    """An OAuth client's record and its secret, which the broker shows only once."""

    credential: Credential
    client_id: str
    client_secret: str = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Caller:
    """Who the broker takes a client for."""

    principal: str
    tenant: str
    roles: tuple[str, ...]
    grants: tuple[str, ...]
    credential_id: str
    scopes: tuple[str, ...]
    task_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class User:
    """A person's account."""

    name: str
    roles: tuple[str, ...]
    disabled: bool
    has_password: bool
    created_at: datetime
    grants: tuple[str, ...]
