"""Content in an S3 bucket, as numbered objects of 8 MiB.

A multipart upload that a crash cuts short leaves hidden parts, which only a rule on the bucket would remove.
These objects have names that follow from the content's size, so the broker can always delete them.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterator
from datetime import timedelta
from typing import Any

from obstore.exceptions import BaseError
from obstore.store import S3Store

from waypost_broker.artifacts.backend import PIECE_BYTES
from waypost_broker.artifacts.spool import Content
from waypost_broker.config import S3 as Settings

_OBJECT_BYTES = 2**23
_READ_BYTES = 2**22
_PUTS_AT_ONCE = 8
_PUTS_OF_ONE_CONTENT = 2


class S3:
    puts_again = False

    def __init__(self, settings: Settings) -> None:
        given = ("endpoint", "region", "access_key_id", "secret_access_key")
        config: Any = {name: value for name in given if (value := getattr(settings, name))}
        with _as_os_error():
            self._bucket = S3Store(
                settings.bucket,
                prefix=settings.prefix.strip("/") or None,
                config=config,
                client_options={"allow_http": settings.endpoint.startswith("http://"), "timeout": "60s"},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=60)},
            )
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
    except BaseError as error:
        raise OSError(str(error).partition("\n")[0]) from None
