import codecs
import socket

import httpx
import msgspec
import pytest

import waypost
from tests.cli.support import QuickShell
from tests.conftest import running_broker
from tests.flows.support import Team, echo
from tests.identity.authority import Authority, Files
from tests.identity.carrying import carries_artifacts_until_withdrawn
from tests.identity.support import Visitor, everywhere, refused
from tests.tasks.support import collect
from tests.trust.wire import outcome
from tests.webhooks.support import settings
from waypost.errors import InvalidKey
from waypost_broker.config import Config
from waypost_broker.edges.grpc.server import GrpcServer


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


def as_windows_saves(*files):
    joined = b"\n".join(file.read_bytes() for file in files)
    (copy := files[0].with_suffix(".crt")).write_bytes(codecs.BOM_UTF8 + joined.replace(b"\n", b"\r\n"))
    return copy


def tls(authority, **rest):
    authorities, certificate, key = (str(as_windows_saves(file)) for file in authority.issue("broker"))
    return {
        "server": {"tls": {"cert_file": certificate, "key_file": key, "client_ca_file": authorities, **rest}}
    }


@pytest.fixture(scope="module")
def broker(authority, postgres):
    with running_broker(config=tls(authority) | settings(), database_url=postgres.new_database()) as started:
        yield started


class CertifiedTeam(Team):
    """Its administrator has a token, and a certificate that names no agent."""

    def __init__(self, broker, files):
        self._files = files._asdict()
        super().__init__(broker)

    def client(self, **options):
        return super().client(**self._files | {"token": self.broker.admin_token} | options)


@pytest.fixture
async def team(broker, authority):
    async with CertifiedTeam(broker, authority.issue("operator")) as entered:
        yield entered


async def test_a_certificate_is_its_agent_on_every_edge_until_it_is_revoked(team, authority):
    agent = await team.agent()
    task = await team.admin.submit_task(agent, {})
    with Visitor(team.broker, tls=authority.issue(agent)) as visitor:
        assert visitor.reads(task) == everywhere("OK")
        assert outcome(visitor.call, "CreateToken") == "PERMISSION_DENIED"
        [seen] = await collect(team.admin.list_credentials(principal=agent))
        assert (seen.kind, seen.credential_id) == ("certificate", visitor.call("GetCaller").credential_id)
        endings = visitor.watches(task)
        await team.admin.revoke_credential(seen.credential_id)
        assert endings() == visitor.reads(task) == everywhere("CREDENTIAL_REVOKED")
    await team.serve(agent, echo, key=None, **authority.issue("next", f"waypost://{agent}")._asdict())
    assert (await team.ended(task)).state == "completed"


async def test_a_certificate_carries_artifacts_and_its_tickets_and_webhooks_end_with_it(team, authority):
    client = team.client(token="", **authority.issue(await team.agent())._asdict())
    credential_id = (await client.get_caller()).credential_id
    await carries_artifacts_until_withdrawn(
        team, client, lambda: team.admin.revoke_credential(credential_id), authority.issue("operator")
    )


async def test_a_certificate_is_not_a_signature(team, authority):
    key = waypost.generate_key()
    agent = await team.agent(public_key=key.public_key, grants=["secret:db"], require_signatures=True)
    await team.admin.put_secret("db", "value")
    certified = authority.issue(agent)._asdict() | {"token": ""}
    client = team.client(**certified)
    for call in (client.fetch_secret("db"), client.submit_task(agent, {})):
        assert await refused(call) == "SIGNATURE_REQUIRED"
    assert (await team.client(**certified, key=key).fetch_secret("db")).value == "value"


async def test_names_and_their_refusals(team, authority):
    agent, other = await team.agent(), await team.agent()
    task = await team.admin.submit_task(agent, {})
    for names, reason in [
        ((other, f"waypost://default/{agent}", "https://example.test"), "OK"),
        ((agent, f"waypost://acme/{agent}"), "UNAUTHENTICATED"),
        ((agent, f"waypost://{agent}", f"waypost://{other}"), "UNAUTHENTICATED"),
        ((agent, "spiffe://elsewhere/web"), "UNAUTHENTICATED"),
        (("user:admin",), "UNAUTHENTICATED"),
        ((f"{agent}\0",), "UNAUTHENTICATED"),
    ]:
        with Visitor(team.broker, tls=authority.issue(*names)) as visitor:
            assert visitor.reads(task) == everywhere(reason), names
    with Visitor(team.broker, "wpt_unknown", authority.issue(agent)) as visitor:
        assert visitor.reads(task) == everywhere("UNAUTHENTICATED")


async def test_a_certificate_chooses_its_tenant_and_that_tenants_cards(team, authority):
    await team.admin.create_tenant("shop")
    await team.client(token=(await team.admin.create_tenant_token("shop")).token).register_agent("till")
    with Visitor(team.broker, tls=authority.issue("pod", "waypost://shop/till")) as visitor:
        assert visitor.call("GetCaller").tenant == "shop"
        assert visitor.http.get("/a2a/till/.well-known/agent-card.json").json()["name"] == "till"


async def test_both_ports_turn_away_a_connection_with_no_good_certificate(team, authority, tmp_path):
    agent = await team.agent()
    foreign = Authority(tmp_path).issue(agent)._replace(ca_file=authority.file)
    for files in (Files(authority.file), foreign, authority.issue(agent, seconds=-60)):
        with Visitor(team.broker, team.broker.admin_token, files) as visitor:
            with pytest.raises(ConnectionError):
                visitor.call("GetCaller")
            with pytest.raises(httpx.TransportError):
                visitor.http.get("/healthz")


@pytest.fixture(scope="module")
def lenient(authority):
    config = tls(
        authority, require_client_cert=False, mtls_grpc_port=0, client_uri_prefix="spiffe://corp/sa/"
    )
    with running_broker(config=config) as started:
        yield started


async def test_optional_certificates_have_a_grpc_port_of_their_own_and_are_cut_at_expiry(lenient, authority):
    async with CertifiedTeam(lenient, Files(authority.file)) as team:
        agent = await team.agent()
        task = await team.admin.submit_task(agent, {})
        with Visitor(lenient, lenient.admin_token, Files(authority.file)) as visitor:
            assert visitor.reads(task) == everywhere("OK")
            card = visitor.http.get(f"/a2a/{agent}/.well-known/agent-card.json").json()
            assert card["securitySchemes"]["mtls"]["type"] == "mutualTLS"
        files = authority.issue("pod", f"spiffe://corp/sa/{agent}", seconds=6)
        with Visitor(lenient, tls=files, address=lenient.mtls_address) as visitor:
            assert visitor.watches(task)() == everywhere("CREDENTIAL_EXPIRED")
            assert outcome(visitor.call, "GetCaller") == "CREDENTIAL_EXPIRED"


async def test_a_header_cannot_stand_in_for_a_certificate(lenient, authority):
    async with CertifiedTeam(lenient, Files(authority.file)) as team:
        pem = authority.issue(await team.agent()).tls_cert_file.read_bytes().replace(b"\n", b" ")
    plain = socket.create_connection(("127.0.0.1", lenient.port))
    with Files(authority.file).for_http().wrap_socket(plain, server_hostname="127.0.0.1") as connection:
        connection.sendall(b"GET /v1/caller HTTP/1.1\r\nHost: a\r\n:client-certificate: %b\r\n\r\n" % pem)
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


async def test_the_command_line_takes_one_file_with_both_as_windows_saves_it(lenient, authority):
    async with CertifiedTeam(lenient, Files(authority.file)) as team:
        _, certificate, key = authority.issue(agent := await team.agent())
    file = as_windows_saves(certificate, key)
    options = ("--address", lenient.mtls_address, "--ca-file", authority.file, "--tls-cert-file", file)
    assert QuickShell(lenient).json("whoami", *options)["principal"] == agent


def test_options_that_do_not_fit_are_named(authority):
    (_, certificate, key), stranger = authority.issue("a"), authority.issue("b").tls_key_file
    for options, words in [
        ({"tls_cert_file": certificate}, "does not hold the PEM private key"),
        ({"tls_cert_file": certificate, "tls_key_file": stranger}, "does not hold the PEM private key"),
        ({"tls_cert_file": key}, "holds no PEM certificate"),
        ({"tls_key_file": key}, "only with a TLS certificate"),
        ({"client_id": "a"}, "needs its secret"),
        ({"client_id": "a", "client_secret": "b", "token": "c"}, "not both"),
        ({"token": "c", "scopes": []}, "only with a client id"),
    ]:
        with pytest.raises(ValueError, match=words):
            waypost.Client("127.0.0.1:1", **options)


@pytest.mark.parametrize(
    ("name", "words"), [("absent.pem", "cannot be read"), ("empty.pem", "no PEM certificate")]
)
async def test_a_bad_file_of_authorities_stops_the_start(authority, tmp_path, name, words):
    (tmp_path / "empty.pem").touch()
    server = tls(authority, client_ca_file=str(tmp_path / name))["server"] | {"grpc_port": 0}
    with pytest.raises(InvalidKey, match=words):
        GrpcServer(None, None, {}, msgspec.convert({"server": server}, Config)).bind("127.0.0.1")
