"""When the best match is good enough to route to."""

from typing import NamedTuple

from waypost_broker.config import Discovery


class Thresholds(NamedTuple):
    min_score: float
    margin: float

    def is_match(self, score: float) -> bool:
        return score >= self.min_score

    def is_close(self, best: float, other: float) -> bool:
        return other >= best * (1 - self.margin)


# `python -m perf.routing --tune` chooses these.
_LEXICAL = Thresholds(min_score=0.23, margin=0.2)
_EMBEDDING = Thresholds(min_score=0.13, margin=0.2)


def configured(config: Discovery) -> Thresholds:
    default = _EMBEDDING if config.embedding_model else _LEXICAL
    return Thresholds(
        default.min_score if config.min_score is None else config.min_score,
        default.margin if config.margin is None else config.margin,
    )
