"""Builds the Config from flags, WAYPOST_* variables and a file, in that order of precedence."""

import difflib
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgspec

from waypost.errors import InvalidRequest
from waypost_broker.config import Config
from waypost_broker.documents import parse_document
from waypost_broker.jwts.providers import check_providers
from waypost_broker.kafka.settings import check_kafka
from waypost_broker.webhooks.changes import header_value, notice_webhook
from waypost_broker.webhooks.destinations import Destinations

_Key = tuple[str, ...]
_Layer = dict[str, Any]

_PREFIX = "WAYPOST_"
_SHORT_NAMES: dict[str, _Key] = {
    "host": ("server", "host"),
    "port": ("server", "port"),
    "grpc_port": ("server", "grpc_port"),
    "workers": ("server", "workers"),
    "dev": ("server", "dev"),
    "data_dir": ("storage", "data_dir"),
    "database_url": ("storage", "database_url"),
}
_NAMES_WITHOUT_A_KEY = (
    *("config", "address", "token", "key_file", "ca_file"),
    *("client_id", "client_secret", "tls_cert_file", "tls_key_file"),
)
_PATH_KEYS = ("data_dir", "path", "cert_file", "key_file", "client_ca_file")
_SYNONYMS = {"postgresql": "postgres", "warn": "warning"}
_NO_CONTENT = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s++|#[^\r\n]*+|---|\.\.\.)*+")

_HOST = r"([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])"
_PUBLIC_URL = re.compile(rf"https?://{_HOST}(:[0-9]{{1,5}})?(/[A-Za-z0-9_.~%/-]*)?")
_HOST_AND_PORT = re.compile(rf"{_HOST}:[0-9]{{1,5}}")


def load_config(file: Path | None, flags: Mapping[str, Any], environ: Mapping[str, str]) -> Config:
    """`flags` has the short names, such as `grpc_port`. None, like an empty variable, means not given."""
    if file is None and environ.get("WAYPOST_CONFIG"):
        file = Path(environ["WAYPOST_CONFIG"])
    return _config(_file_layer(file) if file else {}, _variable_layer(environ), _flag_layer(flags))


def config_of(sections: dict[str, Any], data_dir: Path) -> Config:
    """For a program that gives the file's sections itself."""
    return _config(_section(sections, Config, (), "config"), _flag_layer({"data_dir": data_dir}))


def _config(*layers: _Layer) -> Config:
    settings: _Layer = {}
    for layer in layers:
        _settle_storage(layer.get("storage", {}))
        _merge(settings, layer)
    try:
        config = msgspec.convert(settings, Config)
    except msgspec.ValidationError as error:
        raise InvalidRequest(f"The settings are incomplete: {error}.") from None
    _check_whole(config)
    return config


def _file_layer(file: Path) -> _Layer:
    try:
        source = file.read_bytes()
    except OSError as error:
        raise InvalidRequest(f"The config file {file} cannot be read: {error.strerror}.") from None
    if _NO_CONTENT.fullmatch(source):
        return {}
    # The newline spares a one-line file the advice that is meant for curl.
    document = parse_document(source + b"\n", what=f"config file {file}")
    return _section(document, Config, (), str(file))


def _variable_layer(environ: Mapping[str, str]) -> _Layer:
    layer: _Layer = {}
    # Short names go last, so they win over the long form of the same key.
    for variable in sorted(environ, key=lambda variable: "__" not in variable):
        name = variable.removeprefix(_PREFIX).lower()
        if not variable.startswith(_PREFIX) or name in _NAMES_WITHOUT_A_KEY or not environ[variable]:
            continue
        if "__" not in name and name not in _SHORT_NAMES:
            known = [*_SHORT_NAMES, *_NAMES_WITHOUT_A_KEY, *("__".join(key) for key in _keys(Config))]
            # Other programs use the prefix too, as Kubernetes does for a service named waypost.
            for nearest in difflib.get_close_matches(name, known, 1, cutoff=0.85):
                raise InvalidRequest(f"Unknown variable {variable}. Did you mean {_PREFIX}{nearest.upper()}?")
            continue
        _put(layer, _SHORT_NAMES.get(name) or tuple(name.split("__")), environ[variable], variable)
    return layer


def _flag_layer(flags: Mapping[str, Any]) -> _Layer:
    layer: _Layer = {}
    for name, value in flags.items():
        if value is not None:
            given = str(value) if isinstance(value, Path) else value
            _put(layer, _SHORT_NAMES[name], given, "--" + name.replace("_", "-"))
    return layer


def _put(layer: _Layer, key: _Key, value: Any, source: str) -> None:
    for name in reversed(key):
        value = {name: value}
    _merge(layer, _section(value, Config, (), source))


def _merge(lower: _Layer, higher: _Layer) -> None:
    for name, value in higher.items():
        if isinstance(value, dict):
            _merge(lower.setdefault(name, {}), value)
        else:
            lower[name] = value


def _settle_storage(storage: _Layer) -> None:
    """Make one layer's choice of database whole, so that it replaces the choice of any layer below."""
    if storage.get("database_url"):
        if storage.get("type") == "sqlite":
            raise InvalidRequest("storage.type is sqlite, but storage.database_url is set too. Remove one.")
        storage["type"] = "postgres"
    elif storage.get("type") == "sqlite":
        storage["database_url"] = ""


def _check_whole(config: Config) -> None:
    url = config.storage.database_url
    if config.storage.type == "postgres" and not url:
        raise InvalidRequest("storage.type is postgres, so storage.database_url must be set.")
    if url and not url.startswith(("postgres://", "postgresql://")):
        raise InvalidRequest("storage.database_url must start with postgres:// or postgresql://.")
    if not config.server.host:
        raise InvalidRequest("server.host is empty. Use 0.0.0.0 to listen on every interface.")
    if (public := config.server.public_url) and not _PUBLIC_URL.fullmatch(public):
        raise InvalidRequest("server.public_url must read http(s)://HOST[:PORT][/PREFIX].")
    if (public := config.server.public_grpc_address) and not _HOST_AND_PORT.fullmatch(public):
        raise InvalidRequest("server.public_grpc_address must read HOST:PORT.")
    if (endpoint := config.tracing.otlp_endpoint) and not _PUBLIC_URL.fullmatch(endpoint):
        raise InvalidRequest("tracing.otlp_endpoint must read http(s)://HOST[:PORT][/PREFIX].")
    audit = config.audit
    if audit.delete_after_seconds and (audit.erase_after_seconds or math.inf) > audit.delete_after_seconds:
        raise InvalidRequest(
            "audit.delete_after_seconds needs an audit.erase_after_seconds that is no longer,"
            " because a task is erased before it is deleted."
        )
    if audit.business_key_seconds and not audit.delete_after_seconds:
        raise InvalidRequest("audit.business_key_seconds needs audit.delete_after_seconds.")
    check_providers(config)
    if config.kafka:
        if not all(map(_HOST_AND_PORT.fullmatch, config.kafka.bootstrap_servers)):
            raise InvalidRequest("Each of kafka.bootstrap_servers must read HOST:PORT.")
        check_kafka(config.kafka)
    Destinations.of(config.webhooks)
    if url := config.approvals.notify_url:
        notice_webhook(url, "approvals.notify_url", config.webhooks)
        header_value(config.approvals.notify_token, "approvals.notify_token")
    if s3 := config.artifacts.s3:
        if s3.ambient_credentials == bool(s3.access_key_id) or bool(s3.access_key_id) != bool(
            s3.secret_access_key
        ):
            raise InvalidRequest(
                "artifacts.s3 needs either access_key_id and secret_access_key, or ambient_credentials: true."
            )
        if s3.endpoint and not _PUBLIC_URL.fullmatch(s3.endpoint):
            raise InvalidRequest("artifacts.s3.endpoint must read http(s)://HOST[:PORT].")
    if config.server.workers > 1 and not config.storage.database_url:
        raise InvalidRequest(
            "server.workers over 1 needs PostgreSQL, because one process at a time can use SQLite. "
            "Set storage.database_url."
        )
    if config.server.workers > 1 and sys.platform != "linux":
        raise InvalidRequest("server.workers over 1 needs Linux, which shares a port among processes.")


def _members(section: Any) -> dict[str, Any]:
    return {field.name: _without_none(field.type) for field in msgspec.structs.fields(section)}


def _without_none(kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType):
        return next(option for option in get_args(kind) if option is not NoneType)
    return kind


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _keys(section: Any) -> Iterator[_Key]:
    for name, kind in _members(section).items():
        yield from ((name, *key) for key in _keys(kind)) if _is_section(kind) else [(name,)]


def _nearest(name: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(name.lower(), list(known), n=1, cutoff=0)[0]


def _section(given: Any, kind: Any, key: _Key, source: str) -> _Layer:
    if given is None:
        return {}
    if not isinstance(given, dict):
        raise _bad_value(key, source, "expected a section of `key: value` lines")
    if get_origin(kind) is dict:
        entry = get_args(kind)[1]
        read = _section if _is_section(entry) else _value
        return {name: read(value, entry, (*key, name), source) for name, value in given.items()}
    members = _members(kind)
    layer: _Layer = {}
    for name, value in given.items():
        if name not in members:
            raise _unknown_key((*key, name), members, source)
        if value is not None:
            read = _section if _is_section(members[name]) or get_origin(members[name]) is dict else _value
            layer[name] = read(value, members[name], (*key, name), source)
    return layer


def _value(given: Any, kind: Any, key: _Key, source: str) -> Any:
    """Errors never quote the value: a misplaced one may be a URL with a password."""
    if get_origin(kind) is tuple:
        items = given.replace(",", " ").split() if isinstance(given, str) else given
        if not isinstance(items, list | tuple):
            raise _bad_value(key, source, "expected a list")
        return [_value(item, get_args(kind)[0], key, source) for item in items]
    if isinstance(given, str):
        given = given.strip()
    if get_origin(kind) is Literal:
        word = str(given).lower()
        word = _SYNONYMS.get(word, word)
        if word not in get_args(kind):
            raise _bad_value(key, source, f"expected one of {', '.join(get_args(kind))}")
        return word
    try:
        value = msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        cause = "expected true or false" if kind is bool else str(error).replace("Expected", "expected")
        raise _bad_value(key, source, cause) from None
    if key[-1] in _PATH_KEYS and value.startswith("~/"):
        return str(Path(value).expanduser())
    return value


def _bad_value(key: _Key, source: str, cause: str) -> InvalidRequest:
    return InvalidRequest(f"Bad value for {'.'.join(key) or 'the settings'} in {source}: {cause}.")


def _unknown_key(key: _Key, siblings: Iterable[str], source: str) -> InvalidRequest:
    # A key that is spelled right may sit in the wrong section.
    elsewhere = (known for known in _keys(Config) if known[-1] == key[-1])
    nearest = ".".join(next(elsewhere, (*key[:-1], _nearest(key[-1], siblings))))
    # With no space after its colon, a key runs on into its value.
    name = ".".join(key).partition(":")[0]
    return InvalidRequest(f"Unknown key {name} in {source}. Did you mean {nearest}?")
