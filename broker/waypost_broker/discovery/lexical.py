"""BM25, scaled so that scores from 0 to 1 mean about the same for any query and number of skills."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from waypost_broker.discovery.offers import Offer
from waypost_broker.discovery.pacing import Pacer
from waypost_broker.discovery.terms import terms

_K1 = 1.2
_B = 0.75
_HEADLINE_REPEATS = 2


async def lexical_scores(pacer: Pacer, query: str, offers: Sequence[Offer]) -> dict[Offer, float]:
    """Of the offers that share a term with the query.

    A term's rarity is judged among these offers alone, so that scores tell nothing of hidden agents. It is
    counted in skill ids, so that more agents for one skill do not make its words seem common.
    """
    wanted = set(terms(query))
    holders: defaultdict[str, set[str]] = defaultdict(set)
    hits: list[tuple[Offer, dict[str, int]]] = []
    lengths: dict[str, int] = {}
    async for offer in pacer.each(offers):
        if offer.terms is None:
            offer.terms = Counter([*terms(offer.text()), *[*terms(offer.headline())] * _HEADLINE_REPEATS])
            offer.length = offer.terms.total()
        lengths[offer.skill_id] = offer.length
        if shared := offer.terms.keys() & wanted:
            hits.append((offer, offer.terms))
            for term in shared:
                holders[term].add(offer.skill_id)
    if not hits:
        return {}
    # A lone character says less than a pair or a word.
    weights = {
        term: _rarity(len(holders[term]), len(lengths)) * (0.5 if len(term) == 1 else 1) for term in wanted
    }
    # Halfway between one rare term and the whole query: one shared word says less the longer the query is.
    scale = math.sqrt(_rarity(1, len(lengths)) * math.fsum(weights.values()))
    usual_length = max(1, sum(lengths.values()) / len(lengths))
    scores = {}
    async for offer, counts in pacer.each(hits):
        damping = _K1 * (1 - _B + _B * offer.length / usual_length)
        gain = math.fsum(
            weights[term] * counts[term] / (counts[term] + damping) for term in counts.keys() & wanted
        )
        scores[offer] = gain / (gain + scale)
    return scores


def _rarity(holders: int, skills: int) -> float:
    # With few skills, a term that none holds would otherwise outweigh all that match.
    holders = max(holders, 1)
    return math.log(1 + (skills - holders + 0.5) / (holders + 0.5))
