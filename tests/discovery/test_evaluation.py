from perf.routing.cases import cases
from perf.routing.measure import RIGHT, WRONG, evaluate, stocked_broker


def test_the_halves_share_no_query():
    tuning, held_out = ({case.query for case in cases(half)} for half in ("tuning", "held-out"))
    assert len(tuning) == len(held_out) == len(tuning | held_out) / 2


def test_lexical_ranking_does_no_worse_than_when_it_was_tuned():
    with stocked_broker("") as client:
        result = evaluate(client, cases("tuning"))
    assert result.first.total() >= 28
    assert result.served[RIGHT] >= 15
    assert result.served[WRONG] + result.unserved[WRONG] <= 4
