"""Checks that a broker answers on both ports, takes the credential, and agrees on release and time."""

import asyncio
import contextlib
import dataclasses
import http.client
import os
import ssl
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from waypost._addresses import Addresses
from waypost._version import __version__
from waypost.errors import Unavailable, WaypostError
from waypost.v1.credentials_pb2 import GetCallerRequest
from waypost.v1.session_pb2 import Welcome
from waypost_broker.cli.doctor import files, work
from waypost_broker.cli.doctor.findings import Finding, ok, problem, skipped, warning
from waypost_broker.cli.remote import Options, refusing_bad_arguments
from waypost_broker.config import Config

_ANSWER_SECONDS = 5
_TOLERATED_SKEW_SECONDS = 30
_ANY_HOST = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_FOR_A_CREDENTIAL = (
    "An agent gets a key from `waypost agents enrol`, and a person a token from `waypost users sign-in`."
)


async def check_broker(
    options: Options, address: str | None, has_port: bool, config: Config, data_dir: Path
) -> AsyncIterator[Finding]:
    """With no `address`, the broker is the one that the settings describe."""
    options = dataclasses.replace(options, data_dir=data_dir)
    server = config.server
    if address:
        try:
            addresses = Addresses(address).all
        except ValueError as fault:
            yield problem("grpc", str(fault), "Correct --address or WAYPOST_ADDRESS.")
            return
        host = addresses[0].rpartition(":")[0].strip("[]")
    else:
        host = _ANY_HOST.get(server.host.strip("[]"), server.host.strip("[]"))
        addresses = (_joined(host, server.grpc_port),)
        options = dataclasses.replace(options, tls=options.tls or bool(server.tls))
        if not await _is_listening(host, server.grpc_port):
            yield problem(
                "grpc",
                f"No broker runs at {addresses[0]}.",
                "Start one with `waypost serve`, or give --address for one elsewhere.",
            )
            if await _is_listening(host, server.port):
                message = f"Another program has {_joined(host, server.port)}."
                yield problem("http", message, "Stop it, or give `waypost serve` another --port.")
            return
    if address and not has_port:
        yield skipped("http", "With an address, give the HTTP --port to have it checked.")
    else:
        yield await asyncio.to_thread(_check_http, host, server.port, options)
    for each in addresses:
        async for finding in _check_node(
            dataclasses.replace(options, address=each), config, each == addresses[-1]
        ):
            yield finding


async def _check_node(options: Options, config: Config, with_work: bool) -> AsyncIterator[Finding]:
    answers = ok("grpc", f"A broker answers at {options.address}.")
    try:
        with refusing_bad_arguments():
            link = options.link()
    except WaypostError as fault:
        yield problem("credential", fault.message, "Correct that option, or its WAYPOST_* variable.")
        return
    if key_file := options.key_file or os.environ.get("WAYPOST_KEY_FILE"):
        for finding in files.check_private(Path(key_file)) if Path(key_file).exists() else ():
            yield finding
    async with link:
        began = time.time()
        try:
            with refusing_bad_arguments():
                await link.open(options.admin_token_file)
                ended = time.time()
                caller = await link.call(GetCallerRequest())
        except Unavailable as fault:
            remedy = (
                "Give the --config of `serve` and, for TLS, --ca-file. Or else another program has the port."
            )
            yield problem("grpc", fault.message, remedy)
            return
        except WaypostError as fault:
            yield answers
            yield problem("credential", fault.message, _FOR_A_CREDENTIAL)
            return
        yield answers
        yield ok("credential", f"You are {caller.principal} in the tenant {caller.tenant}.")
        for finding in _check_welcome(link.welcome, began, ended, config):
            yield finding
        if with_work:
            async for finding in work.check_work(link, caller):
                yield finding


def _check_welcome(welcome: Welcome, began: float, ended: float, config: Config) -> Iterator[Finding]:
    if welcome.broker_version == __version__:
        yield ok("version", f"The broker is {__version__} too.")
    else:
        message = f"The broker is {welcome.broker_version}, and this command is {__version__}."
        yield warning("version", message, "Upgrade the older one. After an upgrade, restart the broker.")
    sent_at = welcome.sent_at.ToMilliseconds() / 1000
    # It was sent at some moment of the handshake.
    skew = max(sent_at - ended, began - sent_at, 0)
    message = (
        f"The broker's clock is {skew:.0f} s {'ahead of' if sent_at > ended else 'behind'} this machine's."
    )
    remedy = "Have both follow a time server. Signed requests and tokens are held against the broker's clock."
    if skew > config.limits.signature_age_seconds:
        yield problem("clock", message, remedy)
    elif skew > _TOLERATED_SKEW_SECONDS:
        yield warning("clock", message, remedy)
    else:
        yield ok("clock", f"The clocks are within {_TOLERATED_SKEW_SECONDS} s of each other.")


def _check_http(host: str, port: int, options: Options) -> Finding:
    place = _joined(host, port)
    try:
        with contextlib.closing(_http_connection(host, port, options)) as connection:
            connection.request("GET", "/readyz")
            status = connection.getresponse().status
    except (OSError, ValueError, http.client.HTTPException) as fault:
        remedy = "Give the --port that `waypost serve` has and, for TLS, --ca-file and --tls-cert-file."
        return problem("http", f"No broker answers at {place}: {fault}", remedy)
    if status == http.HTTPStatus.OK:
        return ok("http", f"{place} is ready.")
    if status == http.HTTPStatus.SERVICE_UNAVAILABLE:
        return problem(
            "http", f"{place} is not ready.", "It is stopping, or has lost its database. See its log."
        )
    message = f"Another program has {place}: it answers /readyz with HTTP {status}."
    return problem("http", message, "Give the --port that `waypost serve` has.")


def _http_connection(host: str, port: int, options: Options) -> http.client.HTTPConnection:
    ca_file = options.ca_file or os.environ.get("WAYPOST_CA_FILE") or None
    cert_file = options.tls_cert_file or os.environ.get("WAYPOST_TLS_CERT_FILE")
    if not (options.tls or ca_file or cert_file):
        return http.client.HTTPConnection(host, port, timeout=_ANSWER_SECONDS)
    context = ssl.create_default_context(cafile=ca_file)
    if cert_file:
        key_file = options.tls_key_file or os.environ.get("WAYPOST_TLS_KEY_FILE") or None
        context.load_cert_chain(cert_file, key_file, password="")
    return http.client.HTTPSConnection(host, port, timeout=_ANSWER_SECONDS, context=context)


async def _is_listening(host: str, port: int) -> bool:
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(host, port), _ANSWER_SECONDS)
    except (OSError, ValueError):
        return False
    writer.close()
    return True


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
