"""What each kind of sealed value is bound to, beside its tenant. Changing one loses the stored values."""

from waypost_broker.store.rows import AgentRow, SecretRow, WebhookRow


def of_secret(secret: SecretRow) -> str:
    return f"secret/{secret.name}"


def of_agent(agent: AgentRow) -> str:
    return f"agent/{agent.agent_type}/endpoint_token"


def of_webhook(webhook: WebhookRow) -> str:
    return f"task/{webhook.task_id}/webhook/{webhook.webhook_id}"
