"""The S3 backend against what obstore and the server do by themselves."""

import pytest

from scripts.postgres import free_port
from waypost.errors import InvalidRequest
from waypost_broker import config
from waypost_broker.artifacts.s3 import S3
from waypost_broker.artifacts.spool import Content


def bucket(s3, **changes):
    return S3(config.S3(**s3.new_settings() | changes))


async def test_variables_for_another_aws_service_do_not_outrank_the_settings(s3, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-another-account")
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    store = bucket(s3)
    await store.put("a", Content.of(b"123"))
    assert await store.has("a", 3)


async def test_the_variables_can_give_everything(s3, monkeypatch):
    settings = s3.new_settings()
    for name in ("endpoint", "access_key_id", "secret_access_key"):
        monkeypatch.setenv(f"AWS_{name.upper()}", settings.pop(name))
    for name in ("AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    store = S3(config.S3(**settings, ambient_credentials=True))
    await store.put("a", Content.of(b"123"))
    assert await store.has("a", 3)


@pytest.mark.parametrize("start", [0, 5])
async def test_an_object_that_is_cut_short_counts_as_lost(s3, start):
    store = bucket(s3)
    await store.put("a", Content.of(b"123"))
    with pytest.raises(FileNotFoundError):
        await anext(store.read("a", start, 10))


async def test_a_failure_names_the_servers_reason(s3):
    with pytest.raises(OSError, match="SignatureDoesNotMatch The request signature") as failure:
        await bucket(s3, secret_access_key="not-the-key").put("a", Content.of(b""))
    assert "<" not in str(failure.value)
    with pytest.raises(InvalidRequest, match=r"artifacts\.s3 cannot be used.*empty path segment"):
        bucket(s3, prefix="a//b")
