"""The Python SDK for Waypost, the broker that AI agents hand work through."""

from importlib import import_module
from typing import TYPE_CHECKING

from waypost._version import __version__

__all__ = [
    "AccessToken",
    "Activity",
    "ActivityCounts",
    "ActivityPeriod",
    "Agent",
    "AgentActivity",
    "AgentInfo",
    "Approval",
    "ApprovalPolicy",
    "ApprovalState",
    "Artifact",
    "ArtifactChunk",
    "AuditEvent",
    "AuditRecord",
    "AuthRequired",
    "BlockingClient",
    "BlockingTask",
    "Caller",
    "Candidate",
    "ChangedRun",
    "Client",
    "Compatibility",
    "Content",
    "Context",
    "ContextVersion",
    "ContextWrite",
    "Credential",
    "CredentialRule",
    "CustomEvent",
    "Effect",
    "EffectState",
    "Execution",
    "Flow",
    "FlowEvent",
    "FlowProblem",
    "FreezeState",
    "Incompatibility",
    "InputRequired",
    "Intent",
    "LogVerification",
    "MasterKey",
    "Message",
    "NewOauthClient",
    "NewToken",
    "NodeTrace",
    "Part",
    "PermanentFailure",
    "PrivateKey",
    "Prompt",
    "PublicKey",
    "Quotas",
    "Reject",
    "Replay",
    "Reply",
    "Resource",
    "Run",
    "RunExplanation",
    "RunOutcome",
    "Schema",
    "SchemaComparison",
    "SchemaRegistration",
    "Secret",
    "SecretLease",
    "Simulation",
    "Skill",
    "StateChange",
    "StopCondition",
    "StoredArtifact",
    "StoredPart",
    "Task",
    "TaskEvent",
    "TaskInfo",
    "TaskState",
    "Tenant",
    "TokenSource",
    "Tool",
    "ToolCall",
    "ToolPolicy",
    "ToolServer",
    "Usage",
    "User",
    "Violation",
    "Wait",
    "WaypostError",
    "Webhook",
    "WebhookInfo",
    "__version__",
    "errors",
    "generate_key",
    "load_key",
    "load_public_key",
]

if TYPE_CHECKING:
    from waypost import errors
    from waypost._agent import Agent
    from waypost._blocking import BlockingClient
    from waypost._client import Client
    from waypost._content import Artifact, ArtifactChunk, Content, Message, Part, StoredArtifact, StoredPart
    from waypost._login import TokenSource
    from waypost._outcomes import AuthRequired, InputRequired, PermanentFailure, Reject, Reply
    from waypost._records.agents import AgentInfo, Candidate, Skill
    from waypost._records.approvals import Approval, ApprovalPolicy, ApprovalState
    from waypost._records.audit import AuditEvent, AuditRecord, LogVerification, StateChange
    from waypost._records.contexts import Context, ContextVersion, ContextWrite, Intent
    from waypost._records.credentials import AccessToken, Caller, Credential, NewOauthClient, NewToken, User
    from waypost._records.flows import (
        ChangedRun,
        Flow,
        FlowEvent,
        FlowProblem,
        Replay,
        RunOutcome,
        Simulation,
    )
    from waypost._records.runs import Run, RunExplanation, StopCondition, Wait
    from waypost._records.schemas import (
        Compatibility,
        Incompatibility,
        Schema,
        SchemaComparison,
        SchemaRegistration,
        Violation,
    )
    from waypost._records.secrets import MasterKey, Secret, SecretLease
    from waypost._records.tasks import CustomEvent, Execution, NodeTrace, TaskEvent, TaskInfo, TaskState
    from waypost._records.tenants import (
        Activity,
        ActivityCounts,
        ActivityPeriod,
        AgentActivity,
        Quotas,
        Tenant,
        Usage,
    )
    from waypost._records.tools import (
        CredentialRule,
        Effect,
        EffectState,
        FreezeState,
        Prompt,
        Resource,
        Tool,
        ToolCall,
        ToolPolicy,
        ToolServer,
    )
    from waypost._records.webhooks import Webhook, WebhookInfo
    from waypost._task import BlockingTask, Task
    from waypost.errors import WaypostError
    from waypost.keys import PrivateKey, PublicKey, generate_key, load_key, load_public_key
else:
    # Lightest first. Names load on first use, so that importing a submodule does not load the client.
    _HOMES = (
        *("errors", "keys", "_outcomes", "_content"),
        *(f"_records.{name}" for name in ("agents", "approvals", "audit", "contexts", "credentials")),
        *(f"_records.{name}" for name in ("flows", "runs", "schemas", "secrets", "tasks", "tenants")),
        *("_records.tools", "_records.webhooks", "_login", "_client", "_blocking", "_task", "_agent"),
    )

    def __getattr__(name):
        if name == "errors":
            return import_module("waypost.errors")
        if name in __all__:
            for home in _HOMES:
                found = vars(import_module(f"waypost.{home}"))
                if name in found:
                    globals()[name] = found[name]
                    return found[name]
        raise AttributeError(f"module 'waypost' has no attribute {name!r}")

    def __dir__():
        return __all__
