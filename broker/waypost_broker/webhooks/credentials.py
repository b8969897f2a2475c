"""What a webhook shows its receiver. The row keeps it sealed."""

from typing import NamedTuple

import msgspec

from waypost_broker.secrets import purposes
from waypost_broker.secrets.keyring import Keyring
from waypost_broker.store.change import Change
from waypost_broker.store.rows import WebhookRow


class Credentials(NamedTuple):
    token: str = ""
    authorization: str = ""
    """What follows the scheme in the header."""


async def seal(keyring: Keyring, change: Change, webhook: WebhookRow, given: Credentials) -> None:
    if any(given):
        sealer, value = await keyring.sealer(), msgspec.json.encode(given).decode()
        webhook.sealed = sealer.seal(change, webhook.tenant, purposes.of_webhook(webhook), value)


def opened(keyring: Keyring, webhook: WebhookRow) -> Credentials:
    if not webhook.sealed:
        return Credentials()
    value = keyring.open(webhook.tenant, purposes.of_webhook(webhook), webhook.sealed)
    return msgspec.json.decode(value, type=Credentials)
