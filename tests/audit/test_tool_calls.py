from tests.audit.support import subjects
from tests.tools.support import ASK
from tests.trust.wire import sql
from waypost.audit import verify_bundle
from waypost_broker.cli.case_story import print_story


async def test_a_calls_case_has_its_approval_and_ledger_and_a_repeats_has_neither(desk, capsys):
    await desk.policy(approval=ASK)
    first, second = [await (await desk.caller()).call_tool(desk.refund, desk.arguments) for _ in range(2)]
    await (await desk.approver()).approve(first.approval_id)
    assert (await desk.outcome(second)).state == "completed"
    bundles = [await desk.admin.export_case(call.call_id) for call in (first, second)]
    assert {subject.partition("/")[0] for subject in subjects(bundles[0])} == {
        "task",
        "approval",
        "task-effect",
    }
    assert subjects(bundles[1]) == {f"task/{second.call_id}"}
    for bundle in bundles:
        print_story(verify_bundle(bundle, await desk.admin.get_broker_keys()))
    story = capsys.readouterr().out
    assert f"tool:{desk.refund} noted in the ledger that #1 is done" in story
    assert f"#1 was given the result of {first.call_id}" in story
    assert story.count("completed #1") == 1
    assert f"#1 was not sent, because it repeats {first.call_id}" in story


async def test_verify_finds_a_key_that_was_freed_or_taken_out_of_the_ledger(broker, desk):
    await desk.policy(approval=ASK)
    call = await (await desk.caller()).call_tool(desk.refund, desk.arguments)
    own = f"WHERE task_id = '{call.call_id}'"
    for change, undoing, problem in (
        ("state = 'free'", "state = 'open'", "disagrees with its last record, open"),
        ("tool = tool || '!'", "tool = rtrim(tool, '!')", "is missing"),
    ):
        sql(broker, f"UPDATE effects SET {change} {own}")
        try:
            problems = (await desk.admin.verify_log()).problems
        finally:
            sql(broker, f"UPDATE effects SET {undoing} {own}")
        assert problems == (f"task/{call.call_id}: its row in the ledger {problem}",)
