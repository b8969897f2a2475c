"""Asks a broker that has one agent for each skill, and counts the answers."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from perf.routing.cases import SKILLS, Case
from waypost import BlockingClient, errors
from waypost.testing import Broker
from waypost_broker.discovery.embeddings import load_encoder
from waypost_broker.discovery.thresholds import Thresholds

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
OUTCOMES = RIGHT, WRONG, CLOSE, NO_MATCH = (
    "routed rightly",
    "routed wrongly",
    "refused as a close call",
    "refused as no match",
)

# Work that the wrong agent does is worse than a refusal, which the caller can answer.
_WORTH = {RIGHT: 1, WRONG: -2, CLOSE: 0, NO_MATCH: 0}


@dataclass
class Result:
    asked: Counter[str] = field(default_factory=Counter)
    """By language pair, as is `first`: how often the search put the right skill first."""
    first: Counter[str] = field(default_factory=Counter)
    served: Counter[str] = field(default_factory=Counter)
    """The outcomes of routing, for the queries that have a right skill."""
    unserved: Counter[str] = field(default_factory=Counter)


@contextlib.contextmanager
def stocked_broker(model: str) -> Iterator[BlockingClient]:
    if model:
        # A first download may take longer than a test broker is given to start.
        load_encoder(model)
    with (
        Broker(config={"discovery": {"embedding_model": model}}) as broker,
        broker.blocking_client() as client,
    ):
        stock(client)
        yield client


def stock(client: BlockingClient) -> None:
    for number, skill in enumerate(SKILLS):
        client.register_agent(f"agent_{number}", skills=[skill])


def evaluate(client: BlockingClient, cases: Sequence[Case]) -> Result:
    result = Result()
    for case in cases:
        (result.served if case.skill_id else result.unserved)[_route(client, case)] += 1
        if case.skill_id:
            best = client.search_skills(case.query, limit=1)
            result.asked[case.languages] += 1
            result.first[case.languages] += bool(best) and best[0].skill.skill_id == case.skill_id
    return result


def _route(client: BlockingClient, case: Case) -> str:
    try:
        return RIGHT if client.submit_task(query=case.query).skill == case.skill_id else WRONG
    except errors.AmbiguousSkill:
        return CLOSE
    except errors.NoMatchingSkill:
        return NO_MATCH


def tune(client: BlockingClient, cases: Sequence[Case]) -> tuple[Thresholds, dict[str, int]]:
    """The thresholds whose outcomes are worth most, and those outcomes. A tie goes to the wider margin."""
    searches = [(case, client.search_skills(case.query, limit=2)) for case in cases]

    def outcomes(thresholds: Thresholds) -> Iterator[str]:
        for case, found in searches:
            if not (found and thresholds.is_match(found[0].score)):
                yield NO_MATCH
            elif found[1:] and thresholds.is_close(found[0].score, found[1].score):
                yield CLOSE
            else:
                yield RIGHT if found[0].skill.skill_id == case.skill_id else WRONG

    grid = [Thresholds(score / 100, margin / 100) for margin in range(60, 0, -5) for score in range(50)]
    best = max(grid, key=lambda thresholds: sum(_WORTH[outcome] for outcome in outcomes(thresholds)))
    return best, dict(Counter(outcomes(best)))
