"""That the benchmarks notice lost work, and keep and judge their results. CI also runs each of them tiny."""

import pytest

from perf import report, results
from perf.broker import running_waypost
from perf.rounds import summary
from perf.workload import document


async def test_a_write_that_was_acknowledged_and_not_stored_fails_the_benchmark():
    async def lose(name, version, data):
        pass

    async with running_waypost(None) as system:

        async def garble(name, version, data):
            await system.replace(name, version, document(99, 99))

        documents = await system.create_documents(3)
        await documents.writer(system.replace)()
        await system.check_documents(documents, 3)

        await documents.writer(garble)()
        with pytest.RaisesGroup(pytest.RaisesExc(RuntimeError, match="does not hold what was last written")):
            await system.check_documents(documents, 3)

        await documents.writer(lose)()
        with pytest.raises(RuntimeError, match="another version than it acknowledged of 1 documents"):
            await system.check_documents(documents, 3)


def test_a_later_run_replaces_only_its_own_results_and_each_ratio_is_held_to_its_target(tmp_path, capsys):
    def part(name, **ratios):
        run = {"rounds": 3, "took_seconds": 1, "load_before": 0, "machine": "any"}
        return {"ratios": ratios, "measured": {name: run}}

    nodes = summary([{"per_second": n, "engine_cpu_us": 1, "database_cpu_us": 2} for n in (300, 100, 110)])
    path = tmp_path / "latest.json"
    results.add_to(path, part("writes", writes_vs_etcd=1.5, write_cpu_vs_etcd=0.7))
    results.add_to(path, part("flows", flows_vs_dbos=5) | {"nodes": {"chain": nodes}})
    results.add_to(path, part("writes", writes_vs_etcd=2.5, write_cpu_vs_etcd=0.5))

    report.show(results.load(path), markdown=True)

    assert {
        "| chain | 110 | 100–300 | 1.00 | 2.00 |",
        "| writes_vs_etcd | 2.50 | 2 or more | yes |",
        "| write_cpu_vs_etcd | 0.50 | 0.6 or less | yes |",
        "| flows_vs_dbos | 5.00 | 6 or more | no |",
    } <= set(capsys.readouterr().out.splitlines())
