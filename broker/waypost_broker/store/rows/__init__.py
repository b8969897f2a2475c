"""One class for each table. Fields are columns, and the first few are the primary key."""

from waypost_broker.store.rows.agents import AgentRow, Presence
from waypost_broker.store.rows.artifacts import ArtifactLink, ArtifactRow, ArtifactStoreRow, BlobRow
from waypost_broker.store.rows.base import Row
from waypost_broker.store.rows.contexts import ContextRow, Counter, SchemaName, SchemaRow
from waypost_broker.store.rows.flows import Continuation, FlowRow, FlowVersionRow
from waypost_broker.store.rows.identity import (
    CredentialRow,
    FreezeRow,
    Nonce,
    Receipt,
    TenantRow,
    TokenTally,
    UserRow,
)
from waypost_broker.store.rows.log import (
    Event,
    ExportRow,
    LogCheckpointRow,
    LogFloorRow,
    LogRemnantRow,
    Writer,
)
from waypost_broker.store.rows.secrets import KeyringRow, SecretRow
from waypost_broker.store.rows.tasks import ApprovalRow, Checkpoint, TaskRow, WebhookRow
from waypost_broker.store.rows.tools import EffectRow, ToolServerRow

__all__ = [
    "AgentRow",
    "ApprovalRow",
    "ArtifactLink",
    "ArtifactRow",
    "ArtifactStoreRow",
    "BlobRow",
    "Checkpoint",
    "ContextRow",
    "Continuation",
    "Counter",
    "CredentialRow",
    "EffectRow",
    "Event",
    "ExportRow",
    "FlowRow",
    "FlowVersionRow",
    "FreezeRow",
    "KeyringRow",
    "LogCheckpointRow",
    "LogFloorRow",
    "LogRemnantRow",
    "Nonce",
    "Presence",
    "Receipt",
    "Row",
    "SchemaName",
    "SchemaRow",
    "SecretRow",
    "TaskRow",
    "TenantRow",
    "TokenTally",
    "ToolServerRow",
    "UserRow",
    "WebhookRow",
    "Writer",
]
