"""Which agent a TLS client certificate names. The TLS library has already verified its chain."""

import contextlib
from hashlib import sha256
from typing import NamedTuple

from cryptography import x509

from waypost.errors import Unauthenticated
from waypost_broker import checks, clock
from waypost_broker.agents import keys
from waypost_broker.cache import BoundedCache
from waypost_broker.config import Tls
from waypost_broker.gate.call import BROKER, DEFAULT_TENANT
from waypost_broker.store.change import Conflict
from waypost_broker.store.rows import AgentRow, CredentialRow
from waypost_broker.store.store import Store

_REMEMBERED_BYTES = 2**24


class _Named(NamedTuple):
    credential_id: str
    tenant: str
    agent_type: str
    expires_at: int


class Certificates:
    """A certificate becomes a credential on first use, so that it can be listed, revoked and tied to."""

    def __init__(self, store: Store, tls: Tls | None) -> None:
        self._store = store
        self._uri_prefix = tls.client_uri_prefix if tls else ""
        self._read: BoundedCache[str, _Named] = BoundedCache(_REMEMBERED_BYTES)

    async def credential(self, pem: str) -> CredentialRow:
        if not (named := self._read.get(pem)):
            self._read.put(pem, named := self._named(pem), 300 + len(pem))
        while not (row := await self._store.cached(CredentialRow, named.credential_id)):
            await self._record(named)
        return row

    async def _record(self, named: _Named) -> None:
        credential_id, tenant, agent_type, expires_at = named
        agent = await self._store.get(AgentRow, tenant, agent_type)
        if not agent or agent.is_flow:
            raise Unauthenticated(
                f"The client certificate names {checks.quoted(agent_type)}, which is not a registered agent."
            )
        row = CredentialRow(credential_id, 1, tenant, "certificate", agent_type, clock.now())
        row.expires_at = expires_at
        with contextlib.suppress(Conflict):
            await self._store.commit(keys.recorded(row, "added", BROKER))

    def _named(self, pem: str) -> _Named:
        try:
            certificate = x509.load_pem_x509_certificate(pem.encode())
            tenant, agent_type = self._names(certificate)
        except (ValueError, x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
            raise Unauthenticated("The client certificate cannot be read.") from None
        if "\0" in tenant + agent_type:
            raise Unauthenticated("The client certificate's name holds a NUL character.")
        # Not of the whole certificate: anyone can turn an ECDSA signature into another valid one.
        digest = sha256(certificate.tbs_certificate_bytes).hexdigest()
        expires_at = int(certificate.not_valid_after_utc.timestamp()) * clock.SECOND
        return _Named(f"cert_{digest[:40]}", tenant, agent_type, expires_at)

    def _names(self, certificate: x509.Certificate) -> tuple[str, str]:
        uris = [
            uri
            for extension in certificate.extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier)
        ]
        paths = [uri.removeprefix(self._uri_prefix) for uri in uris if uri.startswith(self._uri_prefix)]
        if len(paths) == 1:
            tenant, _, agent_type = paths[0].rpartition("/")
            return tenant or DEFAULT_TENANT, agent_type
        names = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        # One whose URIs are all another system's was not issued for an agent, whatever its common name.
        if not uris and len(names) == 1:
            return DEFAULT_TENANT, str(names[0].value)
        raise Unauthenticated(
            f"A client certificate needs one URI {self._uri_prefix}AGENT, or no URI and one common name."
        )
