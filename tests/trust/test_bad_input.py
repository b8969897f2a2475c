"""Whatever is malformed gets a refusal that blames the request."""

import re
import time

from google.protobuf.descriptor import FieldDescriptor
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from tests.trust.wire import RPCS, bearer, outcome, prepared, reason_of
from waypost import generate_key
from waypost.errors import CATALOGUE
from waypost.v1.session_pb2 import ClientFrame


def test_health_and_reflection_need_no_credential(wire):
    health = health_pb2_grpc.HealthStub(wire.channel).Check(health_pb2.HealthCheckRequest(), timeout=30)
    assert health.status == health.SERVING
    questions = [reflection_pb2.ServerReflectionRequest(file_containing_symbol="waypost.v1.ContextService")]
    [answer] = reflection_pb2_grpc.ServerReflectionStub(wire.channel).ServerReflectionInfo(iter(questions))
    assert b"ReplaceContext" in answer.file_descriptor_response.file_descriptor_proto[0]


def test_broken_protobuf(wire):
    assert {outcome(wire.send, name, b"\xff\xff", bearer(wire.broker.admin_token)) for name in RPCS} == {
        "MALFORMED_INPUT"
    }


def test_odd_text_in_any_field(wire, agent):
    for name, method in RPCS.items():
        for field in method.request_type.DESCRIPTOR.fields:
            if field.type == FieldDescriptor.TYPE_STRING and not method.streams:
                for text in ("a\0b", "密" * 3000):
                    reason = outcome(
                        wire.call, name, agent.key, **{field.name: [text] if field.is_repeated else text}
                    )
                    assert reason == "OK" or CATALOGUE[reason].http_status < 500, (name, field.name)


def test_broken_keys(wire, agent, tmp_path):
    generate_key().save(tmp_path / "key")
    pem = agent.key.public_key.pem
    for text in (
        "ssh-ed25519 AAAA",
        pem[:80],
        pem.replace("PUBLIC KEY", "CERTIFICATE"),
        (tmp_path / "key").read_text(),
    ):
        assert outcome(wire.call, "AddKey", agent_type=agent.name, public_key=text) == "INVALID_KEY"


def test_broken_frames(wire):
    for frame in (b"\xff\xff", ClientFrame(body=b"\xff\xff").SerializeToString()):
        with wire.session() as session:
            session.send(frame)
            assert outcome(session.reply) == "MALFORMED_INPUT"


def test_broken_grpc_signatures(wire, agent):
    body, metadata = prepared("GetCaller", agent.key)
    for name, _ in metadata:
        others = [pair for pair in metadata if pair[0] != name]
        for sent in (others, [*others, (name, "")], [*others, (name, "?")], [*others, (name, "9" * 400)]):
            assert outcome(wire.send, "GetCaller", body, sent) in ("INVALID_SIGNATURE", "UNAUTHENTICATED")


def test_broken_http_signatures(wire, agent):
    signed = dict(wire.http_request("GET", "/v1/caller", credential=agent.key).headers)
    described = signed["signature-input"]
    changes = [
        {name: text}
        for name in ("signature", "signature-input", "content-digest")
        for text in ("", "(", "waypost=1", "waypost=(1)", "waypost=::", "sha-256=1")
    ]
    for old, new in [
        (r"created=\d+", "created=999999999999999"),
        (r"created=\d+", "created=-999999999999999"),
        ("$", ';expires="x"'),
        ("$", ";expires=999999999999999"),
        (r'alg=".*"', "alg=1"),
        (r"\(.*\)", "1"),
        (r"\(", "(1 "),
        (r"\(", '("@status" "absent" '),
        (r"\(", '("@query-param" '),
        (r"\(", '("host";sf;key=1 '),
    ]:
        changes.append({"signature-input": re.sub(old, new, described)})
    reasons = [
        (change, reason_of(wire.http.get("/v1/caller", headers=signed | change))) for change in changes
    ]
    assert not [found for found in reasons if found[1] != "INVALID_SIGNATURE"]


def test_a_signature_from_another_time(wire, agent, monkeypatch):
    now = time.time()
    for shift in (-400, 400):
        with monkeypatch.context() as patched:
            patched.setattr(time, "time", lambda shift=shift: now + shift)
            call, request = (
                prepared("GetCaller", agent.key),
                wire.http_request("GET", "/v1/caller", credential=agent.key),
            )
        assert [outcome(wire.send, "GetCaller", *call), reason_of(wire.http.send(request))] == [
            "INVALID_SIGNATURE"
        ] * 2
