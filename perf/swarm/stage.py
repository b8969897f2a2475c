"""The broker under load, and what a run creates there."""

import argparse
import contextlib
import secrets
import signal
import ssl
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import httpx
from msgspec.structs import replace
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

import waypost
from perf.swarm.plan import Plan, Target
from perf.worker import clerk
from perf.workload import SCHEMA, SCHEMA_NAME, document
from scripts.postgres import Postgres
from waypost.errors import PermissionDenied, Unauthenticated, WaypostError
from waypost.testing import Broker

_WORKER_CONCURRENCY = 256


class CannotRun(Exception):
    """The test could not be set up, which says nothing of the broker under load."""


@contextlib.contextmanager
def own_broker(options: argparse.Namespace) -> Iterator[Broker]:
    with contextlib.ExitStack() as stack:
        # Children inherit the mask, so Ctrl-C leaves the broker running for the last calls and the check.
        unmasked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            config = YAML(typ="safe").load(Path(options.config)) if options.config else None
            database = stack.enter_context(Postgres()).new_database() if options.store == "postgres" else None
            broker = stack.enter_context(Broker(config=_on_loopback(config or {}), database_url=database))
        except (RuntimeError, YAMLError) as error:
            raise CannotRun(error) from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, unmasked)
        yield broker


def _on_loopback(config: Any) -> dict[str, Any]:
    if not isinstance(config, dict) or not isinstance(server := config.get("server") or {}, dict):
        raise CannotRun("--config must hold the sections of a broker's config file")
    return config | {"server": server | {"host": "127.0.0.1"}}


def connection(target: Target) -> dict[str, Any]:
    return {"address": target.address, "tls": target.tls, "ca_file": target.ca_file}


@contextlib.asynccontextmanager
async def prepared(target: Target, token: str, options: argparse.Namespace) -> AsyncIterator[Plan]:
    """Registers the schema, the agents and the shared contexts. At the end it revokes the agents' keys."""
    await _check_access(target, token, options.timeout)
    with tempfile.TemporaryDirectory(prefix="waypost-load-") as folder:
        plan = Plan(
            folder=folder,
            target=target,
            name=f"load{secrets.token_hex(4)}",
            processes=options.processes,
            hot_contexts=[],
            work=options.work,
            contexts=options.contexts,
            max_calls=options.max_calls,
            timeout=options.timeout,
        )
        generators = [plan.agent(process) for process in range(plan.processes)]
        hot = options.hot_contexts if options.web or options.shape == "contention" else 0
        print(
            f"On {target.url} this creates the schema {plan.schema}, the agents {', '.join(generators)} and "
            f"{plan.worker}, contexts in the domain {plan.name}, and tasks for that worker.",
            flush=True,
        )
        key_ids = []
        try:
            async with admin_client(target, token, options.timeout) as admin:
                await admin.register_schema(SCHEMA.replace(SCHEMA_NAME, plan.schema))
                for agent in (*generators, plan.worker):
                    key = waypost.generate_key()
                    key.save(plan.key_file(agent))
                    await admin.register_agent(
                        agent,
                        public_key=key.public_key,
                        description="Made by a load test",
                        supported_schemas=[plan.schema],
                        output_schema=plan.schema,
                        require_signatures=True,
                    )
                    key_ids.append(key.key_id)
                shared = [
                    await admin.create_context(plan.schema, document(0, 0), writers=generators)
                    for _ in range(hot)
                ]
            plan = replace(plan, hot_contexts=[context.context_id for context in shared])
            plan.save()
            yield plan
        finally:
            await _revoke(target, token, key_ids, options.timeout)


def admin_client(target: Target, token: str, timeout: float) -> waypost.Client:
    return waypost.Client(**connection(target), token=token, timeout=timeout)


def worker(plan: Plan) -> waypost.Agent:
    agent = waypost.Agent(
        plan.worker,
        key=plan.key_file(plan.worker),
        concurrency=_WORKER_CONCURRENCY,
        grace_seconds=1,
        timeout=plan.timeout,
        **connection(plan.target),
    )
    agent.handler(clerk)
    return agent


async def _check_access(target: Target, token: str, timeout: float) -> None:
    """Before anything is created."""
    try:
        trust = ssl.create_default_context(cafile=target.ca_file) if target.ca_file else target.tls
        async with httpx.AsyncClient(verify=trust, trust_env=False, timeout=timeout) as http:
            (await http.get(f"{target.url}/readyz")).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError) as error:
        raise CannotRun(f"no broker is ready at {target.url}: {str(error) or type(error).__name__}") from None
    try:
        async with admin_client(target, token, timeout) as admin:
            if "admin" not in (await admin.get_caller()).roles:
                raise PermissionDenied("this one is not an administrator's.")
    except (Unauthenticated, PermissionDenied) as error:
        raise CannotRun(f"give an admin token in --token-file or WAYPOST_TOKEN: {error}") from None
    except ValueError as error:
        raise CannotRun(error) from None


async def _revoke(target: Target, token: str, key_ids: list[str], timeout: float) -> None:
    try:
        async with admin_client(target, token, timeout) as admin:
            for key_id in key_ids:
                await admin.revoke_credential(key_id)
    except WaypostError as error:
        print(f"The agents' keys were not all revoked, though their private halves are deleted: {error}")
