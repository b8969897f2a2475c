"""The client's methods for secrets and master keys."""

import asyncio
import functools
import time
from collections.abc import AsyncGenerator

from waypost._calls import Calls, Rpc
from waypost._reading import read
from waypost._records.secrets import MasterKey, Secret, SecretLease
from waypost.v1 import secrets_pb2 as pb

_PUT = Rpc(pb.DESCRIPTOR, "PutSecret", pb.Secret)
_LIST = Rpc(pb.DESCRIPTOR, "ListSecrets", pb.ListSecretsResponse)
_DELETE = Rpc(pb.DESCRIPTOR, "DeleteSecret", pb.DeleteSecretResponse)
_FETCH = Rpc(pb.DESCRIPTOR, "FetchSecret", pb.SecretLease)
_LIST_KEYS = Rpc(pb.DESCRIPTOR, "ListMasterKeys", pb.ListMasterKeysResponse)
_ROTATE = Rpc(pb.DESCRIPTOR, "RotateMasterKey", pb.ListMasterKeysResponse)

_KEPT_LEASES = 1000


class SecretCalls(Calls):
    @functools.cached_property
    def _leases(self) -> dict[tuple[str, str], tuple[SecretLease, float]]:
        """By name and task, with its end by the wall clock, which unlike a timer runs on in a suspend."""
        return {}

    async def put_secret(
        self, name: str, value: str, *, description: str | None = None, idempotency_key: str = ""
    ) -> Secret:
        """Store a value, in place of any that the name had. None keeps the description."""
        request = pb.PutSecretRequest(
            name=name, value=value, description=description, idempotency_key=idempotency_key
        )
        return read(Secret, await self._call(_PUT, request))

    def list_secrets(self) -> AsyncGenerator[Secret, None]:
        """Every secret, by name, without its value."""
        return self._list(_LIST, pb.ListSecretsRequest(), "secrets", Secret)

    async def delete_secret(self, name: str, *, idempotency_key: str = "") -> None:
        """Remove a secret."""
        await self._call(_DELETE, pb.DeleteSecretRequest(name=name, idempotency_key=idempotency_key))

    async def fetch_secret(self, name: str, *, refresh: bool = False) -> SecretLease:
        """The value, for a client that signs as an agent with the grant "secret:NAME".

        The client keeps it for the length of its lease, and for each task apart, so that every case shows
        the secrets that it used. Use `refresh` when the value has stopped working.
        """
        asked_at, leases, place = time.time(), self._leases, (name, self._parent(None))
        if refresh:
            for stale in [other for other in leases if other[0] == name]:
                del leases[stale]
        if place in leases and asked_at < leases[place][1]:
            return leases[place][0]
        leases.pop(place, None)
        reply = await self._call(_FETCH, pb.FetchSecretRequest(name=name, parent_task_id=place[1]))
        lease, ends_at = read(SecretLease, reply), asked_at + reply.lease_seconds
        leases[place] = lease, ends_at
        if len(leases) > _KEPT_LEASES:
            del leases[next(iter(leases))]
        left = min(ends_at - time.time(), reply.lease_seconds)
        asyncio.get_running_loop().call_later(left, self._forget_lease, place, ends_at)
        return lease

    def _forget_lease(self, place: tuple[str, str], ends_at: float) -> None:
        if place in self._leases and self._leases[place][1] == ends_at:
            del self._leases[place]

    async def list_master_keys(self) -> AsyncGenerator[MasterKey, None]:
        """The keys of the node's key file, and any others that stored values need."""
        for key in (await self._call(_LIST_KEYS, pb.ListMasterKeysRequest())).keys:
            yield read(MasterKey, key)

    async def rotate_master_key(self, *, force: bool = False, idempotency_key: str = "") -> list[MasterKey]:
        """Make the last key of the node's key file current. `force` gives up a current key that is lost."""
        request = pb.RotateMasterKeyRequest(force=force, idempotency_key=idempotency_key)
        return [read(MasterKey, key) for key in (await self._call(_ROTATE, request)).keys]
