"""Where posts may go. Brokers aim only at this test's receivers; other addresses meet the rules alone."""

import asyncio

import pytest

from tests.tasks.endpoint import reply
from tests.tasks.support import Stage
from tests.webhooks.support import Receiver, ended, numbers, queued, settings, webhook_when
from waypost import errors
from waypost_broker.config import Webhooks
from waypost_broker.settings import load_config
from waypost_broker.webhooks.destinations import Destinations

KEY = "webhooks.allowed_private_hosts"
PRIVATE = [
    *(
        "127.0.0.1",
        "0.0.0.0",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "169.254.1.1",
        "100.64.0.1",
        "224.0.0.1",
    ),
    *("::1", "::", "fe80::1", "fd00::1", "::ffff:10.1.2.3", "64:ff9b::a01:203", "2002:a01:203::"),
    *("fec0::1", "::10.1.2.3", "::127.0.0.1", "::ffff:0:a01:203", "64:ff9b:1::a01:203", "5f00::1"),
    *("3fff::1", "192.0.0.100", "192.88.99.1"),
]


def rules(*hosts, allow_public=True):
    return Destinations(Webhooks(allowed_private_hosts=hosts, allow_public=allow_public))


async def test_a_webhook_that_points_at_an_internal_address(sqlite_broker, receiver):
    """The name gets past creation while it is listed, and is judged again when it is used."""
    by_name = receiver.url.replace("127.0.0.1", "localhost")
    broker = sqlite_broker(config=settings(allowed_private_hosts=["localhost"]), dev=True)
    async with Stage(broker) as stage:
        task_id = await queued(stage, webhook=by_name)
        await webhook_when(stage, task_id, next_event=2)
    broker.config = {}
    await asyncio.to_thread(broker.restart)
    async with Stage(broker) as stage:
        for url in (receiver.url, by_name):
            with pytest.raises(errors.InvalidRequest, match=KEY):
                await stage.admin.create_webhook(task_id, url)
            with pytest.raises(errors.InvalidRequest, match=KEY):
                await queued(stage, webhook=url)
        await stage.admin.cancel_task(task_id)
        webhook = await webhook_when(stage, task_id, state="given-up", failures=1)
    assert webhook.last_error == f"The host resolves to an address that {KEY} would have to list."
    assert numbers(receiver) == [1]


async def test_a_redirect_is_not_followed(stage, receiver):
    async with Receiver() as elsewhere:
        receiver.replies = [reply(307, b"", f"Location: {elsewhere.url}")]
        webhook = await webhook_when(stage, await queued(stage, webhook=receiver.url), state="given-up")
    assert (elsewhere.requests, webhook.last_error) == (
        [],
        "The receiver answered 307. Redirects are not followed.",
    )


async def test_a_listed_address_is_reached_through_a_name(stage, receiver):
    task_id = await ended(stage, webhook=receiver.url.replace("127.0.0.1", "localhost"))
    await webhook_when(stage, task_id, state="finished")


async def test_without_allow_public_an_unlisted_host_is_stored_and_never_tried(stage):
    webhook = await webhook_when(
        stage, await queued(stage, webhook="https://hooks.invalid/"), state="given-up"
    )
    assert "webhooks.allow_public is false" in webhook.last_error


@pytest.mark.parametrize("address", PRIVATE)
def test_an_address_that_is_not_public_must_be_listed(address):
    url = f"http://[{address}]/" if ":" in address else f"http://{address}/"
    with pytest.raises(errors.InvalidRequest, match=KEY):
        rules("10.9.0.0/16", "hooks.internal").admit(url, "url")
    assert not rules("10.9.0.0/16").may_connect(address)
    assert rules(address).admit(url, "url") and rules(address).may_connect(address)


@pytest.mark.parametrize(
    "address", ["2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808", "2002:808:808::"]
)
def test_a_public_address_passes_in_any_form(address):
    assert rules().may_connect(address)


@pytest.mark.parametrize(
    "host",
    [
        *("LOCALHOST.", "app.localhost", "2130706433", "127.1", "0x7f.0.0.1", "0177.0.0.1", "127.0.0.1."),
        *(
            "１２７.0.0.1",
            "[fe80::1%25eth0]",
            "127.0.0.1\\.hooks.invalid",
            "%31%32%37.0.0.1",
            "a..b",
            "a:99999",
        ),
    ],
)
def test_a_disguised_or_broken_host_is_refused(host):
    with pytest.raises(errors.InvalidRequest):
        rules().admit(f"http://{host}/", "url")


def test_the_list_and_the_switch():
    closed = rules("Hooks.Internal", "10.0.0.0/8", allow_public=False)
    assert closed.admit("https://HOOKS.internal./in", "url") == "hooks.internal:443"
    assert closed.lists_name("http://hooks.internal:81/") and not closed.lists_name(
        "http://a.hooks.internal/"
    )
    assert closed.may_try("http://10.1.2.3/") and closed.may_connect("10.1.2.3")
    for url in ("https://example.com/", "https://8.8.8.8/"):
        assert closed.admit(url, "url") and not closed.may_try(url) and rules().may_try(url)
    assert rules().may_connect("8.8.8.8") and not closed.may_connect("8.8.8.8")


@pytest.mark.parametrize(
    "entry", ["http://hooks.internal", "hooks.internal:80", "*.internal", "10.0.0.1/8", "10.1"]
)
def test_a_bad_entry_stops_the_start(entry):
    with pytest.raises(errors.InvalidRequest, match=f"Entry 2 of {KEY}"):
        load_config(None, {}, {"WAYPOST_WEBHOOKS__ALLOWED_PRIVATE_HOSTS": f"::1,{entry}"})
