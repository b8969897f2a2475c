"""A certificate authority for one test, which writes its certificates to files."""

import ipaddress
import secrets
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Files(NamedTuple):
    """Named as the SDK's options are."""

    ca_file: Path
    tls_cert_file: Path | None = None
    tls_key_file: Path | None = None

    def for_grpc(self):
        authority, certificate, key = (file and file.read_bytes() for file in self)
        return grpc.ssl_channel_credentials(authority, key, certificate)

    def for_http(self):
        context = ssl.create_default_context(cafile=self.ca_file)
        if self.tls_cert_file:
            context.load_cert_chain(self.tls_cert_file, self.tls_key_file)
        return context


class Authority:
    def __init__(self, folder):
        self._folder, self._key = folder, ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"authority {secrets.token_hex(4)}")
        usage = x509.KeyUsage(*[False] * 5, True, True, False, False)
        self.file = self._write(
            self._sign(self._name, self._key, 3600, x509.BasicConstraints(True, 0), usage)
        )

    def issue(self, common_name, *uris, seconds=3600):
        key = ec.generate_private_key(ec.SECP256R1())
        names = [
            *map(x509.UniformResourceIdentifier, uris),
            x509.IPAddress(ipaddress.ip_address("127.0.0.1")),
        ]
        certificate = self._sign(_name(common_name), key, seconds, x509.SubjectAlternativeName(names))
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return Files(self.file, self._write(certificate), self._write(private))

    def _sign(self, subject, key, seconds, *extensions):
        now, public = datetime.now(UTC), key.public_key()
        period = (now - timedelta(1), now + timedelta(seconds=seconds))
        builder = x509.CertificateBuilder(self._name, subject, public, x509.random_serial_number(), *period)
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(public),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)

    def _write(self, pem):
        (file := self._folder / f"{secrets.token_hex(4)}.pem").write_bytes(pem)
        return file


def _name(common_name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
