"""A file as people save it gives what the clean one does, or a message that names the cause."""

import base64
import json
from functools import partial

import httpx
import pytest
import yaml

from tests.access.world import Holder
from tests.cli.support import QuickShell
from tests.conftest import running_broker
from tests.fuzz import samples
from tests.identity.authority import Authority
from waypost import load_key, load_public_key
from waypost.audit import verify_bundle
from waypost.errors import WaypostError
from waypost_broker.cli.credentials import public_pem
from waypost_broker.cli.remote import read_secret
from waypost_broker.documents import parse_document
from waypost_broker.schemas.definition import parse_schema
from waypost_broker.secrets import key_file
from waypost_broker.settings import load_config

ANY_TEXT = {
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: f"\n{text}\n\n",
    "no last newline": str.rstrip,
}
JSON = ANY_TEXT | {"tabs": lambda text: text.replace("  ", "\t")}
YAML = ANY_TEXT | {"markers": lambda text: f"# note\n---\n{text}...\n"}
FLOW = {"flow_id": "saved", "description": "审核", "nodes": [{"node_id": "no", "approval": {}}]}

as_yaml = partial(yaml.safe_dump, allow_unicode=True)


def as_json(value):
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """By kind: a clean file's text, the ways to save it, and what reads it."""
    with Holder() as server, running_broker() as broker, broker.blocking_client() as admin:

        def post(path, file):
            headers = {
                "Authorization": f"Bearer {broker.admin_token}",
                "Content-Type": "Application/JSON; Charset=UTF-8",
                "X-Context-Schema-ID": "anything",
            }
            reply = httpx.post(broker.url + path, content=file.read_bytes(), headers=headers, trust_env=False)
            if reply.is_error:
                raise WaypostError(reply.json()["error"]["message"])
            return reply.json()

        def cli(*arguments):
            try:
                return QuickShell(broker).json(*arguments)
            except AssertionError as failure:
                raise WaypostError(str(failure)) from None

        admin.register_schema({"type": "object"}, type="anything")
        admin.register_agent("idle")
        bundle, keys = admin.export_case(admin.submit_task("idle", {}).task_id), admin.get_broker_keys()
        issued = Authority(tmp_path_factory.mktemp("keys")).issue("agent")
        card = as_json(samples.OLD_CARD | {"url": server.url, "additionalInterfaces": []})
        schema, data = as_yaml(samples.FIELD_SCHEMA), as_json({"city": "北京", "sizes": [1, 2.5]})
        yield {
            "config": (as_yaml(samples.CONFIG), YAML, lambda file: load_config(file, {}, {})),
            "schema, REST": (schema, YAML, lambda file: post("/v1/schemas", file)["schema_id"]),
            "schema, SDK": (schema, YAML, lambda file: admin.register_schema(file).schema_id),
            "JSON Schema, CLI": (
                as_json(samples.JSON_SCHEMA),
                JSON | YAML,
                lambda file: cli("schemas", "register", file)["schema_id"],
            ),
            "flow, REST": (
                as_yaml(FLOW),
                YAML,
                lambda file: post("/v1/flow-checks?return_definition=true", file),
            ),
            "card, CLI": (card, JSON, lambda file: cli("agents", "register", "--card", f"@{file}")["skills"]),
            "card, SDK": (card, JSON, lambda file: admin.register_agent("greeter", card=file).skills),
            "request, REST": (
                as_json({"agent_type": "saved", "description": "问候"}),
                JSON,
                lambda file: post("/v1/agents", file)["description"],
            ),
            "data, REST": (
                data,
                JSON,
                lambda file: admin.get_context(post("/v1/contexts", file)["context_id"]).data,
            ),
            "data, CLI": (
                data,
                JSON,
                lambda file: admin.get_task(cli("tasks", "submit", "idle", f"@{file}")["task_id"]).input,
            ),
            "private key": (issued.tls_key_file.read_text(), ANY_TEXT, lambda file: load_key(file).key_id),
            "certificate": (
                issued.tls_cert_file.read_text(),
                ANY_TEXT,
                lambda file: load_public_key(public_pem(file)).key_id,
            ),
            "token": ("a-token\n", ANY_TEXT, lambda file: read_secret(f"@{file}")),
            "master key": (base64.b64encode(bytes(32)).decode() + "\n", ANY_TEXT, key_file.read),
            "bundle": (
                as_json(json.loads(bundle)),
                JSON,
                lambda file: verify_bundle(file.read_bytes(), keys),
            ),
        }


KINDS = (
    *("config", "schema, REST", "schema, SDK", "JSON Schema, CLI", "flow, REST", "card, CLI", "card, SDK"),
    *(
        "request, REST",
        "data, REST",
        "data, CLI",
        "private key",
        "certificate",
        "token",
        "master key",
        "bundle",
    ),
)


@pytest.mark.parametrize("kind", KINDS)
def test_ways_of_saving_read_alike(files, kind, tmp_path):
    (text, forms, read), file = files[kind], tmp_path / "saved"
    file.write_bytes(text.encode())
    clean = read(file)
    assert clean
    for name, save in forms.items():
        file.write_bytes(save(text).encode())
        assert read(file) == clean, name

    # As Windows PowerShell's `>` saves it.
    file.write_bytes(text.encode("utf-16"))
    try:
        assert read(file) == clean
    except WaypostError as refusal:
        assert "UTF-8" in refusal.message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('```json\n{"a": 1}\n```\n', "Markdown fence"),
        ('// note\n{\n  "a": 1\n}\n', "comment"),
        ('{"a": 1, /* note */ "b": 2}', "comment"),
        ('{"a":\xa01}', "no-break"),
        ('{"a"：1}', "full-width colon"),
        ('{"a": \u201cb\u201d}', "straight double quotes"),
    ],
)
@pytest.mark.parametrize("kind", ["schema, REST", "request, REST", "data, REST"])
def test_a_slip_in_json_is_named(files, kind, text, cause, tmp_path):
    (file := tmp_path / "saved").write_bytes(text.encode())
    with pytest.raises(WaypostError, match=cause):
        files[kind][2](file)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a:\xa01\nb: 2\n", "no-break"),
        ("a: 1\nb:\xa02\nc: 3\n", "no-break"),
        ("a:\n\xa0\xa0b: 1\n", "no-break"),
        ("a:\n\u3000b: 1\n", "full-width space"),
        ("a：1\nb: 2\n", "full-width colon"),
        ("a: 注意：好\nb: c: d\n", "mapping values"),
    ],
)
def test_a_slip_in_yaml_is_named(text, cause):
    with pytest.raises(WaypostError, match=cause):
        parse_document(text.encode(), what="flow")


def test_enum_values_are_what_was_written_or_need_quotes():
    schema = b"type: t\nfields:\n- {name: a, type: string, enum: [%b]}\n"
    assert parse_schema(schema % b"no, On, '1.0'").json_schema["properties"]["a"]["enum"] == [
        "no",
        "On",
        "1.0",
    ]
    for word in (b"null", b"1.0", b"true"):
        with pytest.raises(WaypostError, match="put it in quotes"):
            parse_schema(schema % word)


def test_a_quoted_number_in_a_flow_is_named(files, tmp_path):
    (file := tmp_path / "saved").write_bytes(as_json(FLOW | {"stop": {"max_rounds": "5"}}).encode())
    assert files["flow, REST"][2](file)["problems"][0]["message"].endswith("not text")
