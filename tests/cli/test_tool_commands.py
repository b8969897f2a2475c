"""An operator's way from a new server to a settled call."""

import json
import re

from tests.cli.support import QuickShell
from tests.conftest import running_broker
from tests.mcp.support import Upstream
from tests.tools.support import erp


def test_a_server_is_registered_governed_called_and_frozen():
    with running_broker(dev=True) as broker, Upstream(erp) as upstream, broker.blocking_client() as admin:
        cli, pay = QuickShell(broker), ("tools", "call", "erp__refund", '{"order_id": "A-17"}')
        admin.put_secret("payer", "the-paying-account")
        rules = '[{"secret": "payer", "targets": ["tool:erp__refund"]}]'
        assert "erp offers" in cli("tool-servers", "register", "erp", upstream.url, "--credentials", rules)
        cli(
            "tools",
            "set-policy",
            "erp__refund",
            "--business-key",
            "$.arguments.order_id",
            "--timeout-seconds",
            1,
        )
        upstream.stalled.add("A-17")
        call_id = re.search(r"task_\w+", cli(*pay, status=3))[0]
        upstream.stalled.clear()
        assert call_id in cli("tools", "effects", "--state", "unknown")
        cli("tools", "resolve", call_id, "done", "--output", '{"paid": 300}', "--dev-user", "clerk")
        assert (json.loads(cli(*pay))["structuredContent"], upstream.effects) == ({"paid": 300}, ["A-17"])
        assert upstream.received("tools/call")[0]["authorization"] == "Bearer the-paying-account"
        cli("freeze", "tool:erp__*")
        assert "FROZEN" in cli(*pay, status=1)
        admin.register_agent("cashier")
        assert cli.json("grants", "add", "cashier", "tool:erp__refund") == {"grants": ["tool:erp__refund"]}
