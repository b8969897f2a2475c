"""The route that A2A servers send their push notifications to."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from waypost_broker.edges.rest import intake
from waypost_broker.edges.rest.replies import refusal_reply
from waypost_broker.gate.call import arrive
from waypost_broker.gate.gate import Gate
from waypost_broker.outbound.a2a.callbacks import PATH, Callbacks


def callback_route(gate: Gate, callbacks: Callbacks) -> Route:
    async def receive(request: Request) -> Response:
        headers = intake.joined_headers(request.scope)
        # Servers on 0.3 send only the configuration's token.
        credential = (
            headers.get("x-a2a-notification-token") or headers.get("authorization", "").partition(" ")[2]
        )
        try:
            await callbacks.receive(
                request.path_params["task_id"], request.query_params.get("nonce", ""), credential
            )
        except Exception as error:
            return refusal_reply(gate.refusal(error, None, arrive("rest")))
        return Response(status_code=204)

    return Route(PATH, receive, methods=["POST"])
