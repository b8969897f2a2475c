"""All that a broker shows over REST, and the rule by which a later release's replies must agree."""

import httpx

_LISTS = (
    *("agents", "approvals?all=true", "artifacts", "audit", "audit/events?page_size=1000", "broker-keys"),
    *("contexts", "credentials", "effects", "flows", "freezes", "master-keys", "prompts", "resources"),
    *("runs", "schemas", "secrets", "skills", "tasks", "tenants", "tool-servers", "tools", "users"),
)
_OF_EACH = {
    "contexts": ("contexts/{context_id}", "contexts/{context_id}/versions"),
    "flows": ("flows/{flow_id}", "flows/{flow_id}/versions"),
    "runs": ("runs/{run_id}",),
    "schemas": ("schemas/{schema_id}",),
    "tasks": ("tasks/{task_id}", "tasks/{task_id}/webhooks"),
}
_OF_THE_MOMENT = ("status", "score", "failures", "last_error", "retry_at", "next_page_token")


def client(broker, token=None):
    headers = {"Authorization": f"Bearer {token or broker.admin_token}"}
    return httpx.Client(base_url=f"{broker.url}/v1/", headers=headers, trust_env=False, timeout=60)


def crawl(broker):
    """By route."""
    with client(broker) as http:
        found = {route: http.get(route).raise_for_status().json() for route in _LISTS}
        for noun, routes in _OF_EACH.items():
            for route in [route.format(**item) for item in found[noun][noun] for route in routes]:
                reply = http.get(route)
                found[route] = reply.json() if reply.is_success else {"refused": reply.status_code}
    return found


def missing(broker, recorded):
    """What the broker no longer shows. It may show more fields, and more items in a list of a reply's own."""
    with client(broker) as http:
        for route, before in recorded.items():
            reply = http.get(route)
            now = reply.json() if reply.is_success else {"refused": reply.status_code}
            for name, value in before.items():
                if isinstance(value, list) and route in _LISTS:
                    later = iter(now.get(name, ()))
                    lost = (item for item in value if not any(_holds(item, other) for other in later))
                    yield from (f"{route} lacks {item}" for item in lost)
                elif not _holds({name: value}, now):
                    yield f"{route}: {name} was {value!r}, and is {now.get(name)!r}"


def _holds(before, now):
    if type(before) is not type(now):
        return False
    if isinstance(before, dict):
        return all(name in _OF_THE_MOMENT or _holds(value, now.get(name)) for name, value in before.items())
    if isinstance(before, list):
        return len(before) == len(now) and all(map(_holds, before, now))
    return before == now
