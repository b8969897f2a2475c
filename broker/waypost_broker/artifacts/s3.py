"""Content in an S3 bucket, as numbered objects of 8 MiB.

A multipart upload that a crash cuts short leaves hidden parts, which only a rule on the bucket would remove.
These objects have names that follow from the content's size, so the broker can always delete them.
"""

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator, Iterator
from datetime import timedelta
from typing import Any

from obstore.exceptions import BaseError
from obstore.store import S3Store

from waypost.errors import InvalidRequest
from waypost_broker.artifacts.backend import PIECE_BYTES
from waypost_broker.artifacts.spool import Content
from waypost_broker.config import S3 as Settings

_OBJECT_BYTES = 2**23
_READ_BYTES = 2**22
_PUTS_AT_ONCE = 8
_PUTS_OF_ONE_CONTENT = 2
_REPLY = re.compile("<(?:Code|Message)>([^<]*)<")


class S3:
    puts_again = False

    def __init__(self, settings: Settings) -> None:
        # obstore takes whatever is not given from the AWS_* variables, which may be for another service.
        options: dict[str, Any] = {"config": {}}
        if settings.region:
            options["config"]["region"] = settings.region
        if settings.endpoint:
            # This name outranks every other one for the endpoint.
            options["config"]["aws_endpoint_url_s3"] = settings.endpoint
        if settings.access_key_id:
            # Keys in the config would be sent with AWS_SESSION_TOKEN.
            options["credential_provider"] = lambda: {
                "access_key_id": settings.access_key_id,
                "secret_access_key": settings.secret_access_key,
                "token": None,
                "expires_at": None,
            }
        try:
            self._bucket = S3Store(
                settings.bucket,
                prefix=settings.prefix.strip("/") or None,
                client_options={"allow_http": not settings.endpoint.startswith("https://"), "timeout": "60s"},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=60)},
                **options,
            )
        except (BaseError, ValueError) as error:
            raise InvalidRequest(f"artifacts.s3 cannot be used: {_cause(error)}.") from None
        self._puts = asyncio.Semaphore(_PUTS_AT_ONCE)

    async def put(self, name: str, content: Content) -> None:
        async def put_objects() -> None:
            for offset in offsets:
                async with self._puts:
                    data = await asyncio.to_thread(content.read, offset, _OBJECT_BYTES)
                    with _as_os_error():
                        await self._bucket.put_async(_key(name, offset), data, use_multipart=False)

        offsets = iter(_offsets(content.size))
        # Neither may still be writing when a failure is reported.
        writers = (put_objects() for _ in range(_PUTS_OF_ONE_CONTENT))
        for failure in await asyncio.gather(*writers, return_exceptions=True):
            if failure:
                raise failure

    async def has(self, name: str, size: int) -> bool:
        with _as_os_error():
            found = await self._bucket.list(name).collect_async()
        return bool(found) and sum(entry["size"] for entry in found) == size

    async def read(self, name: str, start: int, end: int) -> AsyncGenerator[bytes, None]:
        while start < end:
            length = min(end - start, _READ_BYTES - start % _READ_BYTES)
            with _as_os_error():
                data = await self._bucket.get_range_async(
                    _key(name, start), start=start % _OBJECT_BYTES, length=length
                )
            # A range may reach past an object's end. The next object's bytes must not fill the gap.
            if len(data) < length:
                raise FileNotFoundError(f"{_key(name, start)} is cut short")
            for offset in range(0, len(data), PIECE_BYTES):
                yield bytes(memoryview(data)[offset : offset + PIECE_BYTES])
            start += length

    async def delete(self, name: str, size: int) -> None:
        with _as_os_error():
            await self._bucket.delete_async([_key(name, offset) for offset in _offsets(size)])


def _offsets(size: int) -> range:
    return range(0, max(size, 1), _OBJECT_BYTES)


def _key(name: str, offset: int) -> str:
    return f"{name}/{offset // _OBJECT_BYTES:06}"


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        cause = _cause(error)
        is_missing = isinstance(error, FileNotFoundError) or "416 Range Not Satisfiable" in cause
        raise (FileNotFoundError if is_missing else OSError)(cause) from None


def _cause(error: Exception) -> str:
    """S3's own code and message, without the rest of its reply, which may quote the signed request."""
    text = str(error)
    return " ".join([re.split("[\n<]", text)[0].strip(), *dict.fromkeys(_REPLY.findall(text))])
