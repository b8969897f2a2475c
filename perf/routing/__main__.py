"""Puts model-labelled queries to a real broker, and reports how often search and routing are right."""

import argparse

from rich.console import Console
from rich.table import Table

from perf.routing.cases import cases
from perf.routing.measure import MODEL, OUTCOMES, evaluate, stocked_broker, tune


def _share(count: int, total: int) -> str:
    return f"{count / total:.0%} ({count}/{total})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m perf.routing", description=__doc__)
    parser.add_argument("--model", default=MODEL, help="a Hugging Face id or a folder")
    parser.add_argument("--lexical-only", action="store_true", help="needs no model")
    parser.add_argument("--tune", action="store_true", help="choose the thresholds on the tuning half")
    options = parser.parse_args()
    models = {"Lexical": ""} | ({} if options.lexical_only else {"Embedding": options.model})
    columns = []
    for name, model in models.items():
        with stocked_broker(model) as client:
            if options.tune:
                print(name, *tune(client, cases("tuning")))
                continue
            result = evaluate(client, cases("held-out"))
        served, unserved = result.asked.total(), result.unserved.total()
        columns.append(
            {"Top-1": _share(result.first.total(), served)}
            | {f"  {pair}": _share(result.first[pair], total) for pair, total in sorted(result.asked.items())}
            | {outcome.capitalize(): _share(result.served[outcome], served) for outcome in OUTCOMES}
            | {f"Unserved: {outcome}": _share(result.unserved[outcome], unserved) for outcome in OUTCOMES[1:]}
        )
    if columns:
        table = Table("Held-out half", *models)
        for row in columns[0]:
            table.add_row(row, *(column[row] for column in columns))
        Console().print(table)


if __name__ == "__main__":
    main()
