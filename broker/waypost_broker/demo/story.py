"""How a scenario gets its cast, tells what happens, and checks it."""

import textwrap
from collections.abc import Awaitable

import waypost
from waypost.errors import WaypostError
from waypost.testing import Broker

_WIDTH = 100
_SPEAKER_WIDTH = 15


class WrongOutcome(Exception):
    """The broker did not do what the scenario is there to show."""


async def enrol(broker: Broker, agent_type: str) -> waypost.PrivateKey:
    """Make a key, and have the administrator register an agent with its public half."""
    key = waypost.generate_key()
    async with broker.client() as admin:
        await admin.register_agent(agent_type, public_key=key.public_key)
    return key


def say(speaker: str, text: str) -> None:
    label = f"   {speaker:<{_SPEAKER_WIDTH}}"
    print(textwrap.fill(text, _WIDTH, initial_indent=label, subsequent_indent=" " * len(label)), flush=True)


def expect(got: object, wanted: object, what: str) -> None:
    if got != wanted:
        raise WrongOutcome(f"{what} should be {wanted!r}, and is {got!r}")


async def refused(call: Awaitable[object], reason: str) -> None:
    """The call must be refused for this reason, which is then shown."""
    try:
        await call
    except WaypostError as error:
        say("broker", f"refuses with {error.http_status} {error.reason}: {error.message}")
        expect(error.reason, reason, "the reason")
    else:
        raise WrongOutcome(f"the call should be refused with {reason}, and was accepted")
