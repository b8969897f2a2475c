"""What someone who reads, or edits, the database and the log can learn."""

import base64
from hashlib import blake2b

import pytest

from tests.outbound.support import one_store
from tests.secrets.support import CONFIG, Stock, new_value, post_for
from tests.tasks.endpoint import Endpoint, reply
from tests.trust.wire import Wire, encoded, sql, stored_bytes
from waypost import ApprovalPolicy
from waypost.errors import MasterKeyUnavailable


async def test_no_credential_is_in_the_database_or_the_log(new_broker):
    async with Endpoint() as endpoint:
        notice = new_value()
        broker = new_broker(
            master_key=None,
            config=CONFIG | {"approvals": {"notify_url": endpoint.url, "notify_token": notice}},
        )
        assert not (broker.data_dir / "master.key").exists()
        stock = await Stock(endpoint).put(broker)
        await stock.use(broker)
        async with broker.client() as admin:
            held = await admin.submit_task(stock.server, {}, approval=ApprovalPolicy())
            headers = await post_for(endpoint, held.task_id, to_webhook=True)
            assert headers["authorization"] == f"Bearer {notice}"
            endpoint.replies = [reply(401, f"bad token {stock.bearer}".encode())]
            refused = await admin.wait_task((await admin.submit_task(stock.server, {})).task_id)
            assert "bad token (the endpoint token)" in refused.error.message
    requests = {
        "PutSecret": {"name": "weak", "value": "hunter2"},
        "RegisterAgent": {"agent_type": "weak", "endpoint_token": "hunter2"},
        "SubmitTask": {
            "agent_type": "weak",
            "input": b"1",
            "webhook": {"url": endpoint.url, "token": "hunter2"},
        },
        "CreateToken": {"kind": "CREDENTIAL_KIND_ENROLMENT_TOKEN"},
    }
    with Wire(broker) as wire:
        for name, fields in requests.items():
            wire.call(name, idempotency_key=name, **fields)
        metrics = wire.http.get("/metrics").content

    files = b"".join(file.read_bytes() for file in broker.data_dir.glob("waypost.db*"))
    everything = stored_bytes(broker) + files + broker.log_path.read_bytes() + metrics
    assert stock.name.encode() in everything
    master_key = (broker.data_dir / "master.key").read_text().split()[0]
    assert base64.b64decode(master_key) not in everything
    for value in (*stock.values, notice, "hunter2", master_key):
        for form in (value.encode(), base64.b64encode(value.encode())[:-4], value.encode().hex().encode()):
            assert form not in everything
    # A fingerprint covers the scopes too, and an administrator has "*".
    guessable = [
        name
        for name, fields in requests.items()
        if blake2b(f"{name}*".encode() + encoded(name, **fields), digest_size=16).digest() in everything
    ]
    assert guessable == ["CreateToken"]
    assert (broker.data_dir / "master.key").stat().st_mode & 0o777 == 0o600


@one_store
def test_a_value_opens_only_in_its_own_row(broker):
    key = broker.enrol("copier", grants=["secret:copier_*"])
    with broker.blocking_client() as admin, broker.blocking_client(key=key) as reader:
        admin.put_secret("copier_own", "mine")
        admin.put_secret("copied", "not mine")
        other = "SELECT sealed FROM secrets WHERE name = 'copied'"
        sql(broker, f"UPDATE secrets SET sealed = ({other}) WHERE name = 'copier_own'")
        with pytest.raises(MasterKeyUnavailable, match="was altered"):
            reader.fetch_secret("copier_own")
