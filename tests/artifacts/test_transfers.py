"""Content going in and out over REST, plain gRPC, the SDK and the command line."""

import asyncio
import io
import os
import subprocess
from email.message import EmailMessage

import grpc
import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.artifacts.support import MIB, content_digest, noise, reason, sha256
from tests.cli.support import COMMAND, NO_SETTINGS, QuickShell
from tests.outbound.support import one_store
from tests.tasks.support import collect, until
from waypost import errors, generate_key
from waypost.signing import sign_call, sign_http
from waypost.v1 import artifacts_pb2 as pb
from waypost_broker.edges.rest.downloads import read_range

UPLOAD = "/waypost.v1.ArtifactService/UploadArtifact"


async def signer(depot):
    key = generate_key()
    await depot.agent(public_key=key.public_key)
    return key


@pytest.mark.parametrize("size", [0, 1, MIB + 1, 17 * MIB])
async def test_content_comes_back_whole_and_in_ranges(shelf, size):
    content, http = noise(size), shelf.http()
    stored = (await http.post("/v1/artifacts", content=content)).json()
    assert (stored["sha256"], stored.get("size", 0)) == (sha256(content), size)
    url = f"/v1/artifacts/{stored['artifact_id']}/content"
    whole = await http.get(url)
    assert (whole.content, whole.headers["Repr-Digest"]) == (content, content_digest(content))
    assert (await http.head(url)).headers["Content-Length"] == str(size)
    assert await shelf.admin.read_artifact(stored["artifact_id"]) == content
    if size:
        start, end = size // 3, size - size // 20
        some = await http.get(url, headers={"Range": f"bytes={start}-{end - 1}"})
        assert (some.status_code, some.content) == (206, content[start:end])
        assert some.headers["Content-Range"] == f"bytes {start}-{end - 1}/{size}"
        part = await shelf.admin.read_artifact(stored["artifact_id"], offset=start, length=end - start)
        assert part == content[start:end]
        past = await http.get(url, headers={"Range": f"bytes={size}-"})
        assert (past.status_code, past.headers["Content-Range"]) == (416, f"bytes */{size}")
        changed = await http.get(url, headers={"Range": "bytes=0-0", "If-Range": '"other"'})
        assert (changed.status_code, changed.content) == (200, content)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 20), st.none() | st.integers(0, 25), st.none() | st.integers(0, 25))
def test_a_range_is_the_slice_that_it_names(size, first, last):
    header = f"bytes={'' if first is None else first}-{'' if last is None else last}"
    every = list(range(size))
    try:
        span = read_range({"range": header}, pb.StoredArtifact(size=size))
    except errors.RangeNotSatisfiable:
        span = []
    if first is None:
        expected = None if last is None else every[::-1][:last][::-1]
    else:
        expected = every[first:] if last is None else every[first : last + 1] if first <= last else None
    assert (span if span is None else list(span)) == expected


@one_store
@pytest.mark.parametrize(
    ("given", "served"),
    [
        ("text/html", "application/octet-stream"),
        ("image/svg+xml", "application/octet-stream"),
        ("text/javascript", "application/octet-stream"),
        ("text/plain; a=b, text/html", "application/octet-stream"),
        ("text/plain; charset=UTF-8", "text/plain; charset=utf-8"),
    ],
)
async def test_a_browser_saves_what_it_downloads(depot, given, served):
    stored = await depot.admin.upload_artifact(b"<p>", media_type=given, filename='../发票 "1"\r\n.html')
    headers = (await depot.http().get(f"/v1/artifacts/{stored.artifact_id}/content")).headers
    assert (stored.media_type, headers["Content-Type"]) == (given, served)
    assert (headers["X-Content-Type-Options"], "sandbox" in headers["Content-Security-Policy"]) == (
        "nosniff",
        True,
    )
    for parameter, name in zip(
        headers["Content-Disposition"].split("; ")[1:], ("___ _1___.html", '_发票 "1"__.html'), strict=True
    ):
        parsed = EmailMessage()
        parsed["Content-Disposition"] = f"attachment; {parameter}"
        assert parsed.get_filename() == name
    assert headers["Content-Disposition"].startswith("attachment;")


@one_store
async def test_the_sdk_takes_and_gives_every_kind_of_source(depot, tmp_path):
    client, content = depot.client(key=await signer(depot)), noise(2 * MIB + 5)
    (path := tmp_path / "scan.pdf").write_bytes(content)
    (file := io.BytesIO(b"skipped" + content)).seek(7)

    async def pieces():
        yield content[:9]
        yield content[9:]

    sources = (content, path, str(path), file, pieces(), [content[:3], content[3:]])
    stored = [await client.upload_artifact(source) for source in sources]
    assert {artifact.sha256 for artifact in stored} == {sha256(content)}
    assert (stored[1].filename, stored[1].media_type) == ("scan.pdf", "application/pdf")
    assert await client.download_artifact(stored[0].artifact_id, tmp_path / "copy") == stored[0]
    assert (tmp_path / "copy").read_bytes() == content

    def without_a_loop():
        with depot.broker.blocking_client() as blocking:
            return b"".join(blocking.stream_artifact(blocking.upload_artifact(path).artifact_id))

    assert await asyncio.to_thread(without_a_loop) == content


@one_store
@pytest.mark.parametrize(
    ("header", "outcome"),
    [
        ("sha-512=:AAAA:, {right};by=proxy", "stored"),
        ("{unpadded}", "stored"),
        ("{right}, {wrong}", "DIGEST_MISMATCH"),
        ('note="a, {right}, b"', "INVALID_REQUEST"),
        ("sha-256=:AAAA:", "INVALID_REQUEST"),
    ],
)
async def test_an_upload_reads_content_digest_as_a_signature_does(depot, header, outcome):
    right, wrong = content_digest(b"scan"), content_digest(b"other")
    digest = header.format(right=right, wrong=wrong, unpadded=f"{right[:-2]}:")
    reply = await depot.http().post("/v1/artifacts", content=b"scan", headers={"Content-Digest": digest})
    assert ("stored" if reply.is_success else reason(reply)) == outcome


@one_store
async def test_a_signature_covers_the_content_over_rest(depot):
    key, http, content = await signer(depot), depot.http(token="", version=""), noise(MIB)
    url = f"{depot.broker.url}/v1/artifacts?filename=a"

    def signed(body=content):
        return sign_http(key, "POST", url, {}, io.BytesIO(body))

    headers = signed()
    stored = (await http.post(url, content=content, headers=headers)).json()
    assert reason(await http.post(url, content=content, headers=headers)) == "REPLAYED"
    assert reason(await http.post(url, content=b"other", headers=signed())) == "DIGEST_MISMATCH"
    swapped = signed() | {"Content-Digest": content_digest(b"other")}
    assert reason(await http.post(url, content=b"other", headers=swapped)) == "INVALID_SIGNATURE"
    retyped = signed() | {"Content-Type": "text/plain"}
    assert reason(await http.post(url, content=content, headers=retyped)) == "INVALID_SIGNATURE"
    url, first = f"{depot.broker.url}/v1/artifacts/{stored['artifact_id']}/content", {"Range": "bytes=0-9"}
    assert (await http.get(url, headers=first | sign_http(key, "GET", url, first, b""))).content == content[
        :10
    ]
    assert len(await collect(depot.client(key=key).list_artifacts())) == 1


@one_store
async def test_a_generated_stub_streams_both_ways_and_its_signature_covers_the_content(depot):
    key, stub = await signer(depot), depot.stub()

    async def upload(*contents, **heading):
        first = pb.UploadArtifactRequest(more=True, **heading)
        rest = [pb.UploadArtifactRequest(content=piece, more=piece is not contents[-1]) for piece in contents]
        call = stub.UploadArtifact(metadata=sign_call(key, UPLOAD, first))
        await call.write(first)
        for piece in rest if "waypost-continue" in await call.initial_metadata() else ():
            await call.write(piece)
        return await call

    stored = await upload(b"ab", b"cd", sha256=sha256(b"abcd"))
    request = pb.DownloadArtifactRequest(artifact_id=stored.artifact_id, offset=1)
    [piece] = await collect(stub.DownloadArtifact(request, metadata=depot.as_admin))
    assert (piece.content, piece.artifact) == (b"bcd", stored)
    for heading, cause in (
        ({"sha256": sha256(b"abcd")}, "SHA-256 is"),
        ({}, "must give the content's SHA-256"),
    ):
        with pytest.raises(grpc.aio.AioRpcError, match=cause):
            await upload(b"ab", b"xx", **heading)
    unfinished = pb.UploadArtifactRequest(content=noise(), more=True)
    with pytest.raises(grpc.aio.AioRpcError, match="nothing was stored"):
        await stub.UploadArtifact([unfinished], metadata=depot.as_admin)
    assert not await collect(depot.admin.list_artifacts(sha256=sha256(unfinished.content)))


async def test_a_key_gives_the_first_result_only_for_the_same_content(depot):
    http, content, key = depot.http(), noise(2 * MIB), {"Idempotency-Key": noise().hex()}
    first, again = [(await http.post("/v1/artifacts", content=content, headers=key)).json() for _ in range(2)]
    assert first == again
    other = await http.post("/v1/artifacts", content=content[:-1], headers=key)
    assert reason(other) == "IDEMPOTENCY_KEY_REUSED"


async def test_an_upload_over_the_limit_names_it(shelf):
    async def endless():
        for _ in range(21):
            yield bytes(MIB)

    limit = {"limit": "artifacts.max_bytes", "maximum": 20 * MIB}
    with pytest.raises(errors.TooLarge) as refusal:
        await shelf.admin.upload_artifact(endless())
    assert refusal.value.details == limit
    assert (await shelf.http().post("/v1/artifacts", content=endless())).json()["error"]["details"] == limit
    await until(lambda: not shelf.incoming())


@pytest.mark.parametrize("shelf_broker", ["disk"], indirect=True)
async def test_transfers_that_stand_still_are_counted_and_then_cut(shelf):
    name, client = await shelf.member()
    token, stored = await shelf.token(name), await client.upload_artifact(noise(20 * MIB))
    http = shelf.http(token=token)
    request, credential = (
        pb.DownloadArtifactRequest(artifact_id=stored.artifact_id),
        (("authorization", f"Bearer {token}"),),
    )
    unread_pieces = aiter(shelf.stub().DownloadArtifact(request, metadata=credential))
    await anext(unread_pieces)
    async with http.stream("GET", f"/v1/artifacts/{stored.artifact_id}/content"):
        reader, _ = await shelf.begin_upload(100, b"some", token)
        await until(shelf.incoming)
        refused = (await http.post("/v1/artifacts", content=b"a")).json()["error"]
        assert refused["details"]["limit"] == "artifacts.transfers_per_caller"
        assert b"sent nothing for 2 seconds" in await reader.readuntil(b"}")

        async def has_room_for_three():
            await shelf.begin_upload(100, b"some", token)
            return len(shelf.incoming()) == 3

        await until(has_room_for_three)
    with pytest.raises(grpc.aio.AioRpcError, match="was not read for 2 seconds"):
        await collect(unread_pieces)


@one_store
async def test_revoking_a_credential_cuts_its_download(depot):
    name = await depot.agent()
    token = await depot.admin.create_token("agent-token", name)
    stored = await depot.admin.upload_artifact(bytes(64 * MIB), readers=name)
    pieces = depot.client(token=token.token).stream_artifact(stored.artifact_id)
    await anext(pieces)
    task = await depot.admin.submit_task(name, message=stored)
    shown = (await depot.http(name, token=token.token).get(f"/tasks/{task.task_id}")).json()
    async with (
        depot.http(token=token.token).stream("GET", f"/v1/artifacts/{stored.artifact_id}/content") as direct,
        depot.http(token="").stream("GET", shown["history"][0]["parts"][0]["url"]) as by_ticket,
    ):
        await depot.admin.revoke_credential(token.credential.credential_id)
        for reply in (direct, by_ticket):
            with pytest.raises(httpx.TransportError):
                await reply.aread()
    with pytest.raises(errors.CredentialRevoked):
        await collect(pieces)
    await depot.admin.delete_artifact(stored.artifact_id)


@one_store
async def test_curls_forms_are_understood_or_explained(depot):
    http = depot.http()
    plain = await http.post("/v1/artifacts", data={"a": "b"})
    assert plain.json()["media_type"] == "application/octet-stream"
    assert "--data-binary" in (await http.post("/v1/artifacts", files={"file": b"a"})).text


@one_store
def test_the_command_line_moves_files_and_pipes(broker, tmp_path):
    def run(*arguments, stdin=b""):
        environment = NO_SETTINGS | {"WAYPOST_ADDRESS": broker.address, "WAYPOST_TOKEN": broker.admin_token}
        command = [*COMMAND, "artifacts", *map(os.fspath, arguments)]
        return subprocess.run(command, input=stdin, env=environment, capture_output=True, check=True).stdout

    content = noise(2 * MIB)
    artifact_id = (
        run("upload", "-", "--filename", "a\x1b.bin", "--reader", "clerk", stdin=content).decode().strip()
    )
    assert run("download", artifact_id, "-") == content
    shell = QuickShell(broker)
    assert shell.json("artifacts", "update", artifact_id, "--ttl-seconds", 60)["readers"] == ["clerk"]
    assert r"a\u001b.bin" in shell("artifacts", "list", "--sha256", sha256(content))
    shell("artifacts", "delete", artifact_id)
    refusal = shell("artifacts", "download", artifact_id, tmp_path / "copy", status=1)
    assert (refusal.startswith("NOT_FOUND"), list(tmp_path.iterdir())) == (True, [])
