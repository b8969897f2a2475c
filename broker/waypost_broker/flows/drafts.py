"""The plan that a simulation or a replay is about."""

import msgspec

from waypost_broker import checks, payloads
from waypost_broker.config import Limits
from waypost_broker.flows.checking import Checker
from waypost_broker.flows.plan import Plan
from waypost_broker.flows.versions import Versions


class Drafts:
    def __init__(self, checker: Checker, versions: Versions, limits: Limits) -> None:
        self._checker = checker
        self._versions = versions
        self._limits = limits

    async def plan(self, tenant: str, flow_id: str, draft: bytes, version: int) -> Plan:
        if draft in (b"", b"null"):
            flow = await self._versions.flow(tenant, flow_id)
            return await self._versions.plan(tenant, flow_id, version or flow.live_version)
        if version:
            raise checks.invalid("version", "does not go with `draft`")
        source, _ = payloads.parse(draft, "draft", self._limits)
        if source.startswith(b'"'):
            source = msgspec.json.decode(source).encode()
        checked = await self._checker.check(tenant, source, checks.name(flow_id, "flow_id"))
        checked.problems.raise_any()
        return checked.plan
