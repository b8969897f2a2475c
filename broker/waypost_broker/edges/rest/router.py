"""Finds a request's route among those that begin as its path does, and not among all of them."""

from collections.abc import Sequence

from starlette.routing import BaseRoute, Router
from starlette.types import ASGIApp, Receive, Scope, Send


class PrefixRouter:
    """As Starlette's Router, in which the first match wins."""

    def __init__(self, routes: Sequence[BaseRoute], default: ASGIApp) -> None:
        self.routes = routes
        prefixes = [_prefix(getattr(route, "path", "{}")) for route in routes]

        def router(wanted: str | None) -> Router:
            kept = [route for route, own in zip(routes, prefixes, strict=True) if own == wanted or "{" in own]
            return Router(kept, redirect_slashes=False, default=default)

        self._routers = {prefix: router(prefix) for prefix in set(prefixes) if "{" not in prefix}
        self._otherwise = router(None)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._routers.get(_prefix(scope["path"]), self._otherwise)(scope, receive, send)


def _prefix(path: str) -> str:
    """Its first two segments."""
    return "/".join(path.split("/", 3)[:3])
