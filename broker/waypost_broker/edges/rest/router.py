"""Finds a request's route among those that begin as its path does, and not among all of them."""

from collections.abc import Sequence

from starlette.routing import BaseRoute, Router
from starlette.types import ASGIApp, Receive, Scope, Send


def route_by_prefix(routes: Sequence[BaseRoute], default: ASGIApp) -> ASGIApp:
    """As Starlette's Router, in which the first match wins."""
    prefixes = [_prefix(getattr(route, "path", "{}")) for route in routes]

    def router(wanted: str | None) -> Router:
        kept = [route for route, own in zip(routes, prefixes, strict=True) if own == wanted or "{" in own]
        return Router(kept, redirect_slashes=False, default=default)

    routers = {prefix: router(prefix) for prefix in prefixes if "{" not in prefix}
    otherwise = router(None)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await routers.get(_prefix(scope["path"]), otherwise)(scope, receive, send)

    return app


def _prefix(path: str) -> str:
    """Its first two segments."""
    return "/".join(path.split("/", 3)[:3])
