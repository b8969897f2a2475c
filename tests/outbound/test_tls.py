"""gRPC is given an address in place of a name, and must still hold the certificate to that name."""

import grpc

from tests.conftest import running_broker
from tests.outbound.certificates import identity
from tests.outbound.remote import Remote
from tests.tasks.support import Stage


async def test_a_grpc_server_must_have_a_certificate_for_its_name(tmp_path, monkeypatch):
    identities = {"completed": identity("localhost"), "failed": identity("another")}
    (tmp_path / "roots.pem").write_bytes(b"".join(certificate for _, certificate in identities.values()))
    monkeypatch.setenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", str(tmp_path / "roots.pem"))
    with running_broker() as broker:
        async with Stage(broker) as stage:
            for ending, pair in identities.items():
                remote = Remote("GRPC")
                remote.grpc_credentials = grpc.ssl_server_credentials([pair])
                async with remote:
                    task = await stage.admin.submit_task(
                        await stage.agent(card_url=remote.url), 1, max_attempts=1
                    )
                    assert (await stage.ended(task)).state == ending
