"""Everything beside the protos that a user's program can rely on, as one line for each fact.

A compatible change only adds lines. So what a call must be given is one line, which a new requirement alters.
"""

import dataclasses
import inspect
import re
import typing
from importlib import import_module
from pathlib import Path

import msgspec
import typer.main
from prometheus_client.metrics import MetricWrapperBase
from ruamel.yaml import YAML

from tests.access import rules
from waypost import errors
from waypost_broker import metrics, settings
from waypost_broker.api import METHODS
from waypost_broker.cli import serve
from waypost_broker.cli.groups import command_line
from waypost_broker.config import Config
from waypost_broker.edges.rest.bindings import BINDINGS
from waypost_broker.expressions.functions import FUNCTIONS
from waypost_broker.tallies import Spread, Tally

ROOT = Path(__file__).parents[2]
MODULES = ("waypost", "waypost.audit", "waypost.keys", "waypost.signing", "waypost.testing")
MODULES += ("waypost_broker.embedded",)
MADE_BY_USERS = {
    *("Agent", "BlockingClient", "Broker", "Client", "EdgeBroker", "PrivateKey", "PublicKey", "WaypostError"),
    *("ApprovalPolicy", "CredentialRule", "Quotas", "Skill", "Webhook"),
    *("Artifact", "Message", "Part", "StoredPart", "AuthRequired", "InputRequired", "Reply"),
}
"""Users only read the other classes, so a release may give those a field that has no default."""
SETTLED_NUMBERS = re.compile(
    r"port|_calls_per_second|document_|(schema|flow|task|max)_bytes|task_events|idempot"
)
"""The other numbers among the settings' defaults may be tuned."""


def facts():
    parts = (_python, _refusals, _routes, _commands, _settings, _metrics, _functions, _chart)
    return {line for part in parts for line in part()}


def _python():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            thing, label = getattr(module, name), f"python {module.__name__}.{name}"
            yield label
            if name == "BlockingClient":
                # Its methods are held to Client's by a test.
                yield from _signature(label, thing)
            elif inspect.isclass(thing):
                yield from _class(label, thing)
            elif inspect.isfunction(thing):
                yield from _signature(label, thing)
            elif typing.get_origin(thing) is typing.Literal:
                yield from (f"{label} can be {word}" for word in typing.get_args(thing))


def _class(label, cls):
    if dataclasses.is_dataclass(cls):
        yield from (f"{label}.{field.name}" for field in dataclasses.fields(cls))
    if cls.__name__ in MADE_BY_USERS:
        yield from _signature(label, cls)
    for owner in cls.__mro__:
        if not owner.__module__.startswith("waypost"):
            continue
        if not dataclasses.is_dataclass(owner):
            assigned = re.findall(r"\bself\.([a-z]\w*)(?::.+)? = ", inspect.getsource(owner))
            yield from (f"{label}.{name}" for name in assigned)
        for name, member in vars(owner).items():
            if not name.startswith("_") or name in ("__enter__", "__aenter__"):
                yield f"{label}.{name}"
                if inspect.isfunction(member) and not name.startswith("_"):
                    yield from _signature(f"{label}.{name}", member)


def _signature(label, function):
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    named = [one for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)]
    required = ", ".join(one.name for one in named if one.default is one.empty)
    yield f"{label}({required}){' is awaited' if inspect.iscoroutinefunction(function) else ''}"
    for position, one in enumerate(named, 1):
        if one.default is not one.empty:
            yield f"{label} takes {one.name}={one.default!r}" + _at(position, one.kind != one.KEYWORD_ONLY)
        elif one.kind != one.KEYWORD_ONLY:
            yield f"{label} takes {one.name}" + _at(position, True)
    for one in parameters:
        if typing.get_origin(one.annotation) is typing.Unpack:
            yield from (
                f"{label} takes {name}" for name in typing.get_args(one.annotation)[0].__annotations__
            )
        elif one.kind == one.VAR_KEYWORD:
            yield f"{label} takes **"


def _at(position, is_positional):
    return f" at {position}" if is_positional else ""


def _refusals():
    for name, cls in vars(errors).items():
        if inspect.isclass(cls) and issubclass(cls, errors.WaypostError):
            yield from (f"error {name} is a {base.__name__}" for base in cls.__mro__[1:-3])
    for reason, cls in errors.CATALOGUE.items():
        yield f"error {cls.__name__} is {reason}, {cls.http_status} and {cls.grpc_code.name}"


def _routes():
    for method in METHODS.values():
        yield from (f"rpc {method.name} is open to {role}" for role in method.roles - {"admin"})
    for binding in BINDINGS:
        label = f"route {binding.verb} {binding.path}"
        yield f"{label} is {binding.method.name}({binding.body}) -> {binding.response_body or '*'}"
        yield from (f"{label} reads {name} as {field.name}" for name, field in binding.header_fields.items())
        yield from (
            f"{label} sends {field.name} as {name}" for name, field in binding.response_headers.items()
        )
    # A test in tests/access holds these to what a running broker serves.
    yield from (
        f"route {path}" for path in (*rules.PUBLIC_ROUTES, *rules.PUBLIC_SERVICES, *rules.OTHER_DOORS)
    )


def _commands():
    root = typer.main.get_command(command_line(""))
    connecting = _flags(root.commands["whoami"])
    yield from (f"command that connects {flag}" for flag in connecting)
    yield from _command("command waypost", root, connecting)
    for action in serve._parser()._actions:
        yield from (f"command waypost serve {flag}" for flag in action.option_strings)


def _command(label, command, connecting):
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    required = " ".join(
        "ARGUMENT" if one in arguments else one.opts[0] for one in command.params if one.required
    )
    yield f"{label} needs ({required})"
    yield from (f"{label} takes argument {position}" for position in range(1, len(arguments) + 1))
    flags = _flags(command)
    if flags >= connecting:
        flags = flags - connecting | {"connects"}
    yield from (f"{label} {flag}" for flag in flags)
    for name, below in getattr(command, "commands", {}).items():
        yield from _command(f"{label} {name}", below, connecting)


def _flags(command):
    return {
        flag
        + ("" if one.is_flag else " VALUE..." if one.multiple else " VALUE")
        + (f" = {one.default}" if one.default else "")
        for one in command.params
        if one.param_type_name == "option" and not one.hidden
        for flag in (*one.opts, *one.secondary_opts)
    }


def _settings():
    yield from _section("config ", Config)
    for name in (*settings._SHORT_NAMES, *settings._NAMES_WITHOUT_A_KEY):
        yield f"variable WAYPOST_{name.upper()}"


def _section(prefix, section):
    fields = msgspec.inspect.type_info(section).fields
    if required := [field.name for field in fields if field.required]:
        yield f"{prefix.rstrip('.')} needs ({', '.join(required)})"
    for field in fields:
        label, kind = prefix + field.name, field.type
        if isinstance(kind, msgspec.inspect.UnionType):
            kind = next(one for one in kind.types if not isinstance(one, msgspec.inspect.NoneType))
        if isinstance(kind, msgspec.inspect.DictType):
            label, kind = f"{label}.*", kind.value_type
        if isinstance(kind, msgspec.inspect.StructType):
            yield from _section(f"{label}.", kind.cls)
            continue
        is_tuning = type(field.default) in (int, float) and not SETTLED_NUMBERS.search(field.name)
        yield label if is_tuning or field.default is msgspec.NODEFAULT else f"{label} = {field.default!r}"
        kind = getattr(kind, "item_type", kind)
        yield from (f"{label} can be {word}" for word in getattr(kind, "values", ()))


def _metrics():
    for collector in vars(metrics).values():
        if isinstance(collector, MetricWrapperBase | Tally | Spread):
            [family] = collector.collect()
            yield f"metric {family.name} is a {family.type}"
            yield from (f"metric {family.name} has {label}" for label in collector._labelnames)


def _functions():
    for name, function in FUNCTIONS.items():
        yield from (f"expression {name} takes {count}" for count in range(4) if function.takes(count))


def _chart():
    for name, value in YAML(typ="safe").load(ROOT / "deploy/helm/waypost/values.yaml").items():
        yield f"chart {name}"
        if isinstance(value, dict) and name not in ("config", "resources"):
            yield from (f"chart {name}.{key}" for key in value)
