import base64
import copy
import json
import random
from hashlib import sha256

import pytest
import rfc8785

from tests.audit.support import subjects
from tests.cli.support import QuickShell
from tests.flows.support import crash, edge, node
from tests.outbound.support import one_store
from tests.tasks.support import collect
from waypost import _merkle, errors, generate_key
from waypost.audit import verify_bundle


@pytest.fixture(scope="session")
def exported(broker, case):
    with broker.blocking_client() as admin:
        return admin.export_case(case.run, payloads=True), admin.get_broker_keys()


async def test_a_case_is_a_task_its_ancestors_and_its_descendants(team, case, exported):
    bundle, keys = exported
    tasks = {f"task/{task_id}" for task_id in (case.run, case.check, case.lookup)}
    assert subjects(bundle) == {*tasks, f"task/{case.pay}", f"approval/{case.approval}"}
    assert any(case.order.encode() in record.payload for record in verify_bundle(bundle, keys).records)
    name, auditor = await team.person("auditor")
    narrow = await auditor.export_case(case.check)
    assert subjects(narrow) == tasks
    proven = verify_bundle(narrow, keys)
    assert {record.payload for record in proven.records} == {None}
    assert (proven.task_id, proven.exported_by, proven.key_ids) == (case.check, name, (keys[0].key_id,))
    [logged] = await collect(team.admin.search_audit_events(subject="export/", actor=name))
    assert logged.detail == {"task_id": case.check, "payloads": False}


async def test_a_case_has_its_context_writes_and_the_failed_run_that_it_goes_on_from(team):
    context = await team.context({})
    task = await team.admin.submit_task(await team.hire({"a": 1}), context_id=context, write_output="merge")
    await team.ended(task)
    await team.admin.patch_context(context, {"b": 2}, version=2)
    keys = await team.admin.get_broker_keys()
    records = verify_bundle(await team.admin.export_case(task.task_id), keys).records
    assert [record.number for record in records if record.subject == f"context/{context}"] == [2]
    failed = await team.run(
        [node("a", await team.hire()), node("b", await team.hire(crash))], [edge("a", "b")]
    )
    mended = await team.finished(await team.admin.skip_node(failed.run_id, "b"))
    wanted = (mended.run_id, failed.run_id, *(entry.task_id for entry in failed.node_trace))
    assert subjects(await team.admin.export_case(mended.run_id)) == {f"task/{task_id}" for task_id in wanted}


@one_store
def test_only_the_given_keys_are_trusted(exported):
    bundle, [key] = exported
    with pytest.raises(errors.LogDamaged, match=f"{key.key_id}, which is not among the trusted"):
        verify_bundle(bundle, [generate_key().public_key])


@pytest.mark.parametrize(
    ("task", "problem"), [("pay", "are missing from the case"), ("lookup", "list or order of its records")]
)
@one_store
def test_a_dropped_child_is_noticed(case, exported, task, problem):
    bundle = json.loads(exported[0])
    bundle["records"] = [each for each in bundle["records"] if each["subject"] != f"task/{vars(case)[task]}"]
    with pytest.raises(errors.LogDamaged, match=problem):
        verify_bundle(json.dumps(bundle), exported[1])


@one_store
def test_a_bundle_survives_reformatting_and_the_loss_of_its_payloads(exported):
    bundle, keys = json.loads(exported[0]), exported[1]
    text = json.dumps(bundle, indent=4, sort_keys=True).replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        assert verify_bundle(text.encode(encoding), keys) == verify_bundle(exported[0], keys)
    for record in bundle["records"]:
        del record["payload"]
    assert len(verify_bundle(json.dumps(bundle), keys).records) == len(bundle["records"])
    with pytest.raises(errors.MalformedInput, match="repeats a key"):
        verify_bundle('{"tenant": "other",' + text[1:], keys)


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


def mutate(chance, bundle):
    """Picks a field's name first, so that the few fields of the heading get their turn."""
    by_name = {}
    for holder, key in places(bundle):
        by_name.setdefault(key if isinstance(key, str) else type(holder[key]).__name__, []).append(
            (holder, key)
        )
    holder, key = chance.choice(by_name[chance.choice(sorted(by_name))])
    value, how = holder[key], chance.randrange(4)
    if how == 0 and key != "payload":
        del holder[key]
    elif how == 1:
        holder[key] = chance.choice([None, True, -1, 2**64, 1.0, "", "\ud800", [], {}])
    elif isinstance(value, list) and len(value) > 1:
        first, second = chance.sample(range(len(value)), 2)
        value[first], value[second] = value[second], value[first] if how == 2 else value[second]
    elif isinstance(value, str) and value:
        cut = chance.randrange(len(value))
        holder[key] = value[:cut] + chance.choice("AB01") + value[cut + 1 :]
    elif isinstance(value, int):
        holder[key] = not value if isinstance(value, bool) else value + chance.choice([-1, 1])
    else:
        holder["note" if isinstance(holder, dict) else key] = "approved by the board"


@one_store
def test_no_change_to_a_bundle_goes_unnoticed(exported):
    chance, (bundle, keys), tried = random.Random(7), exported, 0
    original = json.loads(bundle)
    for _ in range(300):
        mutate(chance, changed := copy.deepcopy(original))
        if json.dumps(changed) != json.dumps(original):
            tried += 1
            with pytest.raises((errors.LogDamaged, errors.MalformedInput)):
                verify_bundle(json.dumps(changed), keys)
    assert tried > 250


def tree_hash(entries):
    """RFC 6962, section 2.1."""
    if len(entries) == 1:
        return sha256(b"\0" + entries[0]).digest()
    split = 2 ** ((len(entries) - 1).bit_length() - 1)
    return sha256(b"\1" + tree_hash(entries[:split]) + tree_hash(entries[split:])).digest()


def is_included(entry, index, size, proof, root):
    """RFC 9162, section 2.1.3.2."""
    last, node_hash = size - 1, sha256(b"\0" + entry).digest()
    for sibling in proof:
        if index % 2 or index == last:
            node_hash = sha256(b"\1" + sibling + node_hash).digest()
            while index and not index % 2:
                index, last = index >> 1, last >> 1
        else:
            node_hash = sha256(b"\1" + node_hash + sibling).digest()
        index, last = index >> 1, last >> 1
    return last == 0 and node_hash == root


def test_trees_and_proofs_are_those_of_the_rfcs():
    for size in range(1, 34):
        entries = [bytes([number]) for number in range(size)]
        tree = _merkle.Tree(entries)
        assert tree.root == tree_hash(entries)
        for index, entry in enumerate(entries):
            assert is_included(entry, index, size, proof := tree.proof(index), tree.root)
            assert _merkle.root_from(entry, index, size, proof) == tree.root


def test_a_verifier_that_follows_the_manual_accepts_a_bundle(exported):
    bundle, [key], raw, hashes = json.loads(exported[0]), exported[1], base64.b64decode, []
    hashed = "writer position tenant subject number kind actor at detail context_id agent_type owner"
    for record in bundle["records"]:
        fields = [record[name] for name in (*hashed.split(), "payload_hash", "salt")]
        hashes.append(sha256(raw(record["previous"]) + rfc8785.dumps(fields)).digest())
        [point] = [
            each for each in bundle["checkpoints"] if each["after"] < record["position"] <= each["through"]
        ]
        place = record["position"] - point["after"] - 1, point["through"] - point["after"]
        assert is_included(hashes[-1], *place, map(raw, record["proof"]), raw(point["root"]))
    for point in bundle["checkpoints"]:
        fields = [
            point[name] for name in ("writer", "after", "through", "head", "root", "signed_at", "witnessed")
        ]
        assert key.verify(raw(point["signature"]), rfc8785.dumps(["waypost-checkpoint-v1", *fields]))
    heading = [bundle[name] for name in ("format", "tenant", "task_id", "exported_at", "exported_by")]
    listed = [base64.b64encode(digest).decode() for digest in hashes]
    assert key.verify(raw(bundle["signature"]), rfc8785.dumps([*heading, listed]))


@one_store
def test_the_commands_save_a_case_and_tell_its_story_with_no_broker(broker, case, exported, tmp_path):
    cli, saved, bundle, pem = (
        QuickShell(broker),
        *(tmp_path / name for name in ("saved", "bundle", "key.pem")),
    )
    [key] = exported[1]
    pem.write_text(key.pem)
    assert case.pay in cli("audit", "search", "--end-user", case.customer, "--since", "2020-01-01T00:00:00Z")
    assert key.key_id in cli("audit", "checkpoint", saved)
    assert cli.json("audit", "verify", "--checkpoint", saved, "--public-key", pem)["keys_pinned"]
    cli("audit", "export", case.run, bundle, "--payloads")
    cli.environment["WAYPOST_ADDRESS"] = "http://not-an-address"
    story = cli("audit", "verify-bundle", bundle, "--public-key", saved)
    paid = sha256(b'{"amount":300}').hexdigest()[:12]
    for sentence in (
        f"{case.customer} gave #1 to {case.flow}, for {case.customer}",
        f"{case.checker} gave #3 to {case.orders}, for {case.customer}, within #2, skill find",
        f"{case.supervisor} approved {case.approval}, for #4, input sha256:{paid}  fine for {case.order}",
        f"{case.payer} began #4, attempt 1, input sha256:{paid}",
        "The run #1 completed",
        f"Trusted key: {key.key_id}, from {saved}",
    ):
        assert sentence in story
    bundle.write_text(bundle.read_text().replace(case.supervisor, "user:scapegoat"))
    assert "LOG_DAMAGED: Record 3 of task/" in cli(
        "audit", "verify-bundle", bundle, "--public-key", pem, status=1
    )
