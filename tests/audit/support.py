"""A refund that passes through a flow, three agents and an approver, and ways to look at the database."""

import json
from types import SimpleNamespace

from tests.flows.support import Team, edge, node
from tests.tasks.support import unique
from waypost import Skill

FIND = Skill("find", name="Find", description="Finds an order by its number")


async def refund(broker):
    """run -> check (-> lookup, which the checker starts itself), then pay after an approval."""
    async with Team(broker) as team:
        case = SimpleNamespace(order=unique("order"))

        async def look_up(task):
            await task.report_tokens(7)
            await task.save_checkpoint({"seen": case.order})
            await task.artifact("receipt", f"receipt of {case.order}")
            return {"paid": 300}

        async def check(task):
            await task.report_tokens(5)
            await task.progress('looking "it" up\n退款')
            lookup = await task.client.submit_task(case.orders, {"order": case.order}, skill="find")
            case.lookup = lookup.task_id
            return {"amount": (await task.client.wait_task(case.lookup)).output["paid"]}

        case.orders = await team.hire(look_up, skills=[FIND])
        case.checker, case.payer = await team.hire(check), await team.hire({"refunded": True})
        pay = node("pay", case.payer, input_mapping={"amount": "$.check.output.amount"}, approval={})
        case.flow = await team.flow([node("check", case.checker), pay], [edge("check", "pay")])
        case.customer, customer = await team.person("admin")
        case.supervisor, supervisor = await team.person("approver")
        run = await customer.start_run(
            case.flow, {"order": case.order}, scopes=["orders:read"], metadata={"about": case.order}
        )
        [approval] = await team.inbox(await team.settled(run))
        await supervisor.approve(approval.approval_id, f"fine for {case.order}")
        assert (await team.finished(run)).state == "completed"
        case.run, case.pay, case.approval = run.run_id, approval.task_id, approval.approval_id
        case.check, case.context = team.seen[case.checker][0].task_id, run.context_id
        return case


def admin_of_new_tenant(broker):
    """The tenant's name and a token."""
    with broker.blocking_client() as operator:
        tenant = operator.create_tenant(unique("tenant")).name
        return tenant, operator.create_tenant_token(tenant, "user:boss").token


def blob(broker, data):
    return f"'\\x{data.hex()}'" if broker.database_url else f"x'{data.hex()}'"


def subjects(bundle):
    return {record["subject"] for record in json.loads(bundle)["records"]}
