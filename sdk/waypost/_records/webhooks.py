"""The records of webhooks."""

from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Literal


@dataclass(frozen=True, slots=True)
class Webhook:
    """Where and how to post a task's events. With no `format`, each post is a TaskEvent."""

    url: str
    _: KW_ONLY
    webhook_id: str = ""
    token: str = field(default="", repr=False)
    auth_scheme: str = ""
    auth_credentials: str = field(default="", repr=False)
    format: Literal["a2a", "a2a-legacy"] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class WebhookInfo(Webhook):
    """A stored webhook, and how its deliveries stand. Only the caller who set the secrets gets them."""

    task_id: str
    state: Literal["active", "finished", "given-up"]
    next_event: int
    failures: int
    last_error: str
    retry_at: datetime | None
    created_by: str
    created_at: datetime
