"""Asks a running broker for what keeps work from being done."""

import math
import shlex
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from waypost.errors import PermissionDenied, WaypostError
from waypost.v1 import (
    access_pb2,
    activity_pb2,
    agents_pb2,
    approvals_pb2,
    credentials_pb2,
    flows_pb2,
    secrets_pb2,
    tool_calls_pb2,
    tools_pb2,
    users_pb2,
)
from waypost_broker.approvals.entries import DECIDING_ROLES
from waypost_broker.cli.approvals import HOW_TO_ADD_AN_APPROVER
from waypost_broker.cli.causes import describe_absence, how_to_grant
from waypost_broker.cli.doctor.findings import Finding, ok, problem, skipped, warning
from waypost_broker.cli.link import Link
from waypost_broker.cli.wording import counted
from waypost_broker.gate.grants import allows
from waypost_broker.tasks.machine import TOOL

_MOST_ITEMS = 10_000
_NOTICE_DAYS = 7
_Found = AsyncIterator[Finding]


async def check_work(link: Link, caller: credentials_pb2.Caller) -> _Found:
    checks = (
        ("master key", _master_keys, "The broker has every key that a value is encrypted under."),
        ("agents", _agents, "Every queued task has an agent to take it."),
        ("failures", _failures, "No agent, flow or tool has only failed in the last hour."),
        ("tool servers", _tool_servers, "No server's circuit breaker is open."),
        ("effects", _effects, "No tool call has an unknown outcome."),
        ("flows", _flows, "Every flow may call its tools."),
        ("approvals", _approvals, "Someone may decide each pending approval."),
        ("freezes", _freezes, "Nothing is frozen."),
        ("expiry", _expiry, f"No agent's last key expires within {_NOTICE_DAYS} days."),
    )
    refused = []
    for name, check, all_is_well in checks:
        try:
            findings = [finding async for finding in check(link, name)] or [ok(name, all_is_well)]
        except PermissionDenied:
            refused.append(name)
            continue
        except WaypostError as fault:
            findings = [problem(name, fault.message, "See the broker's log.")]
        for finding in findings:
            yield finding
    if refused:
        yield skipped("work", f"{caller.principal} may not look at these: {', '.join(refused)}.")


async def _all(link: Link, request: Any, field: str) -> Any:
    return getattr(await link.collect(request, field, _MOST_ITEMS), field)


async def _last_hour(link: Link) -> Any:
    return (await link.call(activity_pb2.GetActivityRequest(hours=1))).agents


async def _master_keys(link: Link, name: str) -> _Found:
    for key in (await link.call(secrets_pb2.ListMasterKeysRequest())).keys:
        if not key.in_key_file and key.state != secrets_pb2.MASTER_KEY_STATE_UNUSED:
            yield problem(
                name,
                f"The broker's key file lacks {key.key_id}, which holds {counted(key.values, 'value')}.",
                "Restore master.key from a backup or another node."
                " If it is lost, see `waypost master-keys rotate -h`.",
            )


async def _agents(link: Link, name: str) -> _Found:
    queued = {each.agent_type: each.counts.queued for each in await _last_hour(link)}
    for agent in await _all(link, agents_pb2.ListAgentsRequest(), "agents"):
        waiting = queued.get(agent.agent_type)
        if agent.status == agents_pb2.AGENT_STATUS_INACTIVE and (waiting or agent.endpoint):
            backlog = f" It has {counted(waiting, 'task')} queued." if waiting else ""
            remedy = "Start its server, or register it at its new address." if agent.endpoint else "Start it."
            yield problem(name, describe_absence(agent) + backlog, remedy)


async def _failures(link: Link, name: str) -> _Found:
    for each in await _last_hour(link):
        if each.counts.failed and not each.counts.completed:
            yield warning(
                name,
                f"In the last hour, {each.agent_type} failed {counted(each.counts.failed, 'task')}"
                " and completed none.",
                shlex.join(
                    ["waypost", "tasks", "list", "--agent-type", each.agent_type, "--state", "failed"]
                ),
            )


async def _tool_servers(link: Link, name: str) -> _Found:
    for server in await _all(link, tools_pb2.ListToolServersRequest(), "tool_servers"):
        if server.circuit_open:
            remedy = f"Start it, or run `waypost tool-servers register {server.name} NEW_URL`."
            yield problem(name, f"{server.name} does not answer at {server.url}.", remedy)


async def _effects(link: Link, name: str) -> _Found:
    request = tool_calls_pb2.ListEffectsRequest(state=tool_calls_pb2.EFFECT_STATE_UNKNOWN)
    for effect in await _all(link, request, "effects"):
        yield warning(
            name,
            f"Nobody knows whether {effect.name} took effect for {effect.business_key}.",
            f"Look in its own system, and run `waypost tools resolve {effect.call_id} done|not-done|retry`.",
        )


async def _flows(link: Link, name: str) -> _Found:
    for agent in await _all(link, agents_pb2.ListAgentsRequest(), "agents"):
        if agent.is_flow:
            flow = await link.call(flows_pb2.GetFlowRequest(flow_id=agent.agent_type))
            if not flow.definition:
                raise PermissionDenied("Its definition is withheld.")
            nodes = msgspec.json.decode(flow.definition)["nodes"]
            needed = dict.fromkeys(TOOL + node["tool"] for node in nodes if node.get("tool"))
            if lacking := [grant for grant in needed if not allows(agent.grants, grant)]:
                message = f"The flow {flow.flow_id} lacks {', '.join(lacking)}."
                yield problem(name, message, how_to_grant(flow.flow_id, lacking))


async def _approvals(link: Link, name: str) -> _Found:
    deciders = {
        f"user:{user.name}"
        for user in await _all(link, users_pb2.ListUsersRequest(), "users")
        if not user.disabled and DECIDING_ROLES.intersection(user.roles)
    }
    # The first administrator has a token and no account.
    deciders.add("user:admin")
    for entry in await _all(link, approvals_pb2.ListApprovalsRequest(), "approvals"):
        named = {*map(str.lower, entry.approvers)} or deciders
        able = (deciders & named) - {*map(str.lower, entry.requested_by)}
        if entry.kind == approvals_pb2.APPROVAL_KIND_ACTION and not able:
            yield warning(name, f"No user here may decide {entry.approval_id}.", HOW_TO_ADD_AN_APPROVER)


async def _freezes(link: Link, name: str) -> _Found:
    for freeze in await _all(link, access_pb2.ListFreezesRequest(), "freezes"):
        message = f"{freeze.changed_by} has frozen {freeze.target}. {freeze.reason}".strip()
        yield warning(name, message, f"If that is over: {shlex.join(['waypost', 'thaw', freeze.target])}")


async def _expiry(link: Link, name: str) -> _Found:
    last: dict[str, float] = {}
    for key in await _all(link, credentials_pb2.ListCredentialsRequest(), "credentials"):
        if key.kind == credentials_pb2.CREDENTIAL_KIND_KEY and not key.HasField("revoked_at"):
            last[key.principal] = max(last.get(key.principal, 0), key.expires_at.seconds or math.inf)
    for agent_type, end in last.items():
        if end < time.time() + _NOTICE_DAYS * 86400:
            moment = f"{datetime.fromtimestamp(end, UTC):%Y-%m-%d %H:%M} UTC"
            message = f"{agent_type} has no key that lasts beyond {moment}."
            yield warning(name, message, f"waypost agents enrol {agent_type} NEW_FILE")
