"""Who may call, and what the gate remembers of their calls."""

from waypost_broker.store.rows.base import Row


class Receipt(Row):
    table = "receipts"
    key_length = 3

    key: str
    principal: str
    tenant: str
    fingerprint: bytes
    response: bytes
    expires_at: int


class Nonce(Row):
    table = "nonces"

    nonce: str
    credential_id: str
    tenant: str
    expires_at: int


class CredentialRow(Row):
    table = "credentials"
    key_length = 1
    subject_kind = "credential"

    credential_id: str
    revision: int
    tenant: str
    kind: str
    principal: str
    created_at: int
    public_key: str = ""
    not_before: int = 0
    expires_at: int = 0
    revoked_at: int = 0


class TenantRow(Row):
    table = "tenants"
    key_length = 1
    subject_kind = "tenant"

    name: str
    revision: int
    created_at: int
    description: str = ""
    suspended: int = 0
    private_network: int = 0
    calls_per_second: float = 0.0
    """0 is no limit, as for the quotas below."""
    open_tasks: int = 0
    tokens_per_day: int = 0
    tokens_per_month: int = 0
    artifact_bytes: int = 0


class TokenTally(Row):
    """The tokens that were reported to one node."""

    table = "token_tallies"
    key_length = 3
    overwrites = True

    tenant: str
    day: str
    node: str
    tokens: int


class UserRow(Row):
    table = "users"
    subject_kind = "user"

    tenant: str
    name: str
    revision: int
    created_at: int
    roles: tuple[str, ...] = ()
    password_hash: str = ""
    disabled: int = 0
    grants: tuple[str, ...] = ()


class FreezeRow(Row):
    table = "freezes"

    tenant: str
    target: str
    revision: int
    frozen: int
    changed_by: str
    changed_at: int
    reason: str
