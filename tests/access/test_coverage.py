"""Nothing is served that the rules do not name."""

import grpc

from tests.access import rules, test_other_doors
from waypost_broker import app
from waypost_broker.api import METHODS
from waypost_broker.config import Config, Server, Storage
from waypost_broker.edges.rest.bindings import BINDINGS

NAMED = rules.RPCS.keys() | rules.PUBLIC_RPCS


def test_every_rpc_has_a_rule():
    assert sorted(method.name for method in METHODS.values()) == sorted(NAMED)
    assert {method.name for method in METHODS.values() if method.is_public} == rules.PUBLIC_RPCS
    assert {method.name for method in METHODS.values() if "task" in method.roles} == rules.TASK_TOKEN_RPCS


async def test_every_route_and_service_of_a_running_broker_is_tested_or_public(tmp_path, monkeypatch):
    routes, methods = [], []
    http_server, generic_handler = app.HttpServer, grpc.method_handlers_generic_handler

    def noting_routes(router, *arguments, **options):
        routes.extend(route.path for route in router.routes)
        return http_server(router, *arguments, **options)

    def noting_methods(service, handlers):
        methods.extend((service, f"/{service}/{name}") for name in handlers)
        return generic_handler(service, handlers)

    monkeypatch.setattr(app, "HttpServer", noting_routes)
    monkeypatch.setattr(grpc, "method_handlers_generic_handler", noting_methods)
    async with app.serving(
        Config(server=Server(port=0, grpc_port=0), storage=Storage(data_dir=str(tmp_path)))
    ):
        pass

    listed = rules.PUBLIC_ROUTES | rules.PUBLIC_SERVICES | rules.OTHER_DOORS.keys()
    for path in {binding.path for binding in BINDINGS}:
        # Only once: a second route on a binding's path could serve another verb.
        routes.remove(path)
    services = {service if service in listed else path for service, path in methods if path not in METHODS}
    assert {*routes, *services} == listed
    assert all(hasattr(test_other_doors, test) for test in rules.OTHER_DOORS.values())
