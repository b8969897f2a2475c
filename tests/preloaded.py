"""What the server of tests/forking.py imports, with what a broker would load on first use."""

import gc
from importlib import import_module

gc.disable()
for name in (
    "process",
    "settings",
    "store.postgres",
    "jwts.jose",
    "edges.a2a.legacy",
    "edges.mcp.server",
    "outbound.a2a.cards",
    "outbound.mcp.client",
):
    import_module(f"waypost_broker.{name}")
for name in ("tests.forking", "ruamel.yaml"):
    import_module(name)
# A collection in a fork would copy every page that it visits.
gc.freeze()
gc.enable()
