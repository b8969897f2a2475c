from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, rsa

from waypost.errors import InvalidKey
from waypost.keys import generate_key, load_key, load_public_key

PEM = serialization.Encoding.PEM


def public_pem(raw):
    return raw.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


@pytest.mark.parametrize("kind", ["p256", "ed25519", "rsa"])
def test_a_saved_key_signs_for_its_public_key(kind, tmp_path):
    key = generate_key(kind)
    key.save(tmp_path / "key.pem")
    signature = load_key(tmp_path / "key.pem").sign(b"message")
    public = load_public_key(key.public_key.pem)
    assert public.key_id == key.key_id
    assert public.verify(signature, b"message")
    assert not public.verify(signature, b"massage")
    assert not public.verify(b"", b"message")


def test_a_key_file_is_private_and_never_overwritten(tmp_path):
    generate_key().save(path := tmp_path / "key.pem")
    assert path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(FileExistsError):
        generate_key().save(path)


def test_pem_saved_on_windows_is_read():
    key = generate_key().public_key
    assert load_public_key("\ufeff" + key.pem.replace("\n", "\r\n") + "\r\n\r\n").key_id == key.key_id


def test_a_certificate_gives_its_key_and_validity():
    raw = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string("CN=greeter")
    start, end = datetime(2020, 1, 1, tzinfo=UTC), datetime(2040, 1, 1, tzinfo=UTC)
    certificate = x509.CertificateBuilder(subject, subject, raw.public_key(), 1, start, end)
    key = load_public_key(certificate.sign(raw, hashes.SHA256()).public_bytes(PEM))
    assert (key.pem.encode(), key.not_before, key.not_after) == (public_pem(raw), start, end)


@pytest.mark.parametrize(
    ("pem", "cause"),
    [
        (lambda: "", "expected PEM"),
        (lambda: "\ud800", "expected PEM"),
        (lambda: generate_key().public_key.pem[:90], "damaged"),
        (lambda: public_pem(ec.generate_private_key(ec.SECP384R1())), "secp384r1"),
        (lambda: public_pem(rsa.generate_private_key(65537, 1024)), "1024 bits"),
        (lambda: public_pem(ed448.Ed448PrivateKey.generate()), "Ed448"),
    ],
)
def test_an_unusable_public_key_is_refused_with_its_cause(pem, cause):
    with pytest.raises(InvalidKey, match=cause):
        load_public_key(pem())


def test_the_two_halves_of_a_key_are_not_confused(tmp_path):
    key = generate_key()
    key.save(private := tmp_path / "key.pem")
    with pytest.raises(InvalidKey, match="this is a private key") as refusal:
        load_public_key(private.read_text())
    assert private.read_text().splitlines()[1] not in str(refusal.value)
    (public := tmp_path / "key.pub").write_text(key.public_key.pem)
    with pytest.raises(InvalidKey, match="holds a public key"):
        load_key(public)


def test_a_passphrase_is_named_as_the_cause(tmp_path):
    locked = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"x")
    )
    (tmp_path / "key.pem").write_bytes(locked)
    with pytest.raises(InvalidKey, match="passphrase"):
        load_key(tmp_path / "key.pem")
