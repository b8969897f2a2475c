"""Example agents on a temporary broker. The scenarios use only the public SDK."""

import asyncio

from waypost.errors import WaypostError
from waypost.testing import Broker
from waypost_broker.demo import handoff, loan_payout, loan_risk, maintenance, refund, refusals
from waypost_broker.demo.story import WrongOutcome, say

_SCENARIOS = (handoff, refusals, loan_risk, maintenance, loan_payout, refund)
_SCENARIO_SECONDS = 60


def run_demo() -> bool:
    """Play every scenario. True if all of them came out right."""
    with Broker() as broker:
        print(f"A broker is running with authentication on: gRPC {broker.address}, HTTP {broker.url}")
        passed = asyncio.run(_play_all(broker))
    print(f"\n{passed} of {len(_SCENARIOS)} scenarios came out right.")
    return passed == len(_SCENARIOS)


async def _play_all(broker: Broker) -> int:
    passed = 0
    for number, scenario in enumerate(_SCENARIOS, 1):
        print(f"\n{number}. {scenario.TITLE}")
        try:
            await asyncio.wait_for(scenario.play(broker), _SCENARIO_SECONDS)
        except (WrongOutcome, WaypostError) as error:
            say("FAILED", f"{type(error).__name__}: {error}")
        except TimeoutError:
            say("FAILED", f"it did not end within {_SCENARIO_SECONDS} s")
        else:
            passed += 1
    return passed
