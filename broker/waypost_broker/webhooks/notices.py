"""The webhooks that tell approvers of a new entry in the inbox."""

from collections.abc import Sequence

from waypost.errors import InvalidRequest
from waypost_broker.config import Config
from waypost_broker.gate.call import DEFAULT_TENANT
from waypost_broker.logs import log
from waypost_broker.store.rows import ApprovalRow
from waypost_broker.tasks.machine import Step
from waypost_broker.webhooks import changes


def add_notices(config: Config, step: Step, entry: ApprovalRow, notify_urls: Sequence[str]) -> None:
    own = config.approvals.notify_url if entry.tenant == DEFAULT_TENANT else ""
    for number, url in enumerate(filter(None, dict.fromkeys((*notify_urls, own))), 1):
        try:
            draft = changes.notice_webhook(url, "notify_url", config.webhooks)
        except InvalidRequest as refusal:
            # The allowed hosts have changed since the flow was published.
            log.warning("notice_not_posted", approval_id=entry.approval_id, cause=refusal.message)
        else:
            changes.add_notice(step, draft, f"{entry.approval_id}.{number}")
