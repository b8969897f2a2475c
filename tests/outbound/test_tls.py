"""gRPC is given an address in place of a name, and must still hold the certificate to that name."""

from datetime import UTC, datetime, timedelta

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.conftest import running_broker
from tests.outbound.remote import Remote
from tests.tasks.support import Stage


def identity(name):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()), certificate.public_bytes(
        Encoding.PEM
    )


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
