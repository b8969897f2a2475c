import asyncio
import base64
import contextlib
import json
import random
import time
from types import SimpleNamespace

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

import waypost
from tests.artifacts.support import MIB
from tests.conftest import running_broker
from tests.identity.carrying import carries_artifacts_until_withdrawn
from tests.identity.provider import AUDIENCE, Provider
from tests.identity.support import Visitor, claims_of, everywhere, login, new_client, reads, refused
from tests.tasks.support import collect, unique
from tests.trust.wire import outcome, until
from tests.webhooks.support import settings as webhooks_on_loopback
from waypost.errors import InvalidRequest, Unavailable
from waypost_broker import config
from waypost_broker.background import Background
from waypost_broker.jwts.key_sets import KeySet
from waypost_broker.net.loading import LazyHttpClient
from waypost_broker.settings import load_config

GROUPS = {
    "support": {"roles": ["agent"], "grants": ["scope:orders:read", "scope:orders:refund"]},
    "leads": {"roles": ["approver"]},
}
SUPPORT = {"groups": ["support"]}
QUICKLY = {"keys_retry_seconds": 0.05, "keys_refresh_seconds": 0.05}


def settings(provider, **rest):
    return {"issuer": provider.issuer, "audience": [AUDIENCE], "groups": GROUPS, **rest}


@pytest.fixture(scope="module")
def idps():
    with Provider() as corp, Provider() as partner, Provider() as shaky:
        yield SimpleNamespace(corp=corp, partner=partner, shaky=shaky)


@pytest.fixture(scope="module")
def broker(idps):
    keys = idps.corp.issuer.replace("/realm", "/keys")
    providers = {
        "corp": settings(idps.corp, agents={"svc-7": "billing"}),
        "staff": settings(
            idps.corp,
            audience=["staff"],
            jwks_url=keys,
            user_claim="email",
            groups_claim="realm.roles",
            scopes_claim="",
            local_names=True,
        ),
        "acme": settings(idps.partner, tenant="acme", required_claims={"org": "acme"}),
        "partner": settings(idps.partner, required_claims={"org": "ours"}),
        "shaky": settings(idps.shaky),
    }
    identity = {"identity": {"providers": providers, **QUICKLY}}
    with running_broker(config=identity | webhooks_on_loopback()) as started:
        yield started


def who(wire, token):
    return wire.call("GetCaller", token)


async def test_groups_give_roles_and_grants_which_the_tokens_scopes_limit(team, wire, idps):
    token = idps.corp.token(groups=["support", "leads", "others"], scope="openid orders:read payroll *")
    caller = who(wire, token)
    assert (caller.principal, caller.roles, caller.scopes) == (
        "user:corp:dana",
        ["agent", "approver"],
        ["orders:read"],
    )
    assert who(wire, idps.corp.token(**SUPPORT)).scopes == []
    for groups in ([], ["admin"], None, "others", {"support": 1}):
        assert outcome(who, wire, idps.corp.token(groups=groups, roles=["admin"])) == "PERMISSION_DENIED"

    agent = await team.hire(allowed_callers=["user:corp:dana"])
    task = await team.ended(await team.client(token=token).submit_task(agent, {}))
    claims = claims_of(team.broker, team.seen[agent][0].token, agent)
    assert (claims["sub"], claims["scope"]) == ("user:corp:dana", "orders:read")
    assert reads(team.broker, token, task) == everywhere("OK")
    many = ["support", *(f"group-number-{n}" for n in range(1200))]
    crowded = idps.corp.token(groups=many, scope="orders:read")
    assert reads(team.broker, crowded, task) == everywhere("OK")


async def test_an_outside_name_is_nobody_elses(team, wire, idps):
    agent = await team.agent()
    subjects = ["admin", "Admin", "%41dmin", "user:admin", agent, "auth0|7", "王\n"]
    tokens = [idps.corp.token(subject, **SUPPORT) for subject in subjects]
    tokens.append(idps.partner.token("admin", org="ours", **SUPPORT))
    names = [who(wire, token).principal for token in tokens]
    assert len({name.lower() for name in (*names, "user:admin", agent)}) == len(names) + 2
    assert names[:2] + names[5:] == [
        *("user:corp:admin", "user:corp:%41dmin", "user:corp:auth0%7c7"),
        *("user:corp:%e7%8e%8b%0a", "user:partner:admin"),
    ]
    await team.agent(allowed_callers=names)
    task = await team.admin.submit_task(agent, {})
    assert {outcome(wire.call, "GetTask", token, task_id=task.task_id) for token in tokens} == {"NOT_FOUND"}


async def test_claims_choose_the_tenant(team, wire, idps):
    await team.admin.create_tenant("acme")
    assert who(wire, idps.partner.token(org="acme", **SUPPORT)).tenant == "acme"
    assert who(wire, idps.partner.token(org="ours", tenant="acme", **SUPPORT)).tenant == "default"
    assert outcome(who, wire, idps.partner.token(org="other", **SUPPORT)) == "UNAUTHENTICATED"


async def test_a_person_with_a_local_name_is_one_person_however_they_sign_in(team, wire, idps):
    name = f"{unique('lee')}@example.test"
    await team.admin.save_user(name, roles=["approver"])
    local = team.client(token=(await team.admin.create_token("user-token", name)).token)
    claims = {"aud": "staff", "email": name.upper(), "realm": {"roles": ["support", "leads"]}}
    assert outcome(who, wire, idps.corp.token(**claims)) == "UNAUTHENTICATED"
    for stolen in ("corp:dana", "\u212aim@example.test"):
        assert (
            outcome(who, wire, idps.corp.token(**claims | {"email": stolen}, email_verified=True))
            == "UNAUTHENTICATED"
        )
    token = idps.corp.token(**claims, email_verified=True)
    outside = team.client(token=token)
    task = await outside.submit_task(await team.agent(), {}, approval=waypost.ApprovalPolicy())
    assert (task.end_user, task.scopes) == (f"user:{name}", ("orders:read", "orders:refund"))
    for same in (outside, local):
        assert await refused(same.approve(task.approval_id)) == "PERMISSION_DENIED"
    decided = await team.client(token=idps.corp.token("kim", groups=["leads"])).approve(task.approval_id)
    assert decided.decided_by == "user:corp:kim"

    with Visitor(team.broker, token) as visitor:
        endings = visitor.watches(task)
        await team.admin.save_user(name, disabled=True)
        assert endings() == visitor.reads(task) == everywhere("CREDENTIAL_REVOKED")


async def test_streams_are_cut_at_expiry_unless_the_session_is_renewed(team, idps):
    await team.admin.register_agent("billing")
    made, expired = [], asyncio.Event()

    def fresh():
        made.append(idps.corp.token("svc-7", seconds=5))
        return made[-1]

    async def outlast(task):
        await expired.wait()
        return task.attempt

    await team.serve("billing", outlast, key=None, token=fresh)
    task = await team.admin.submit_task("billing", {})
    with Visitor(team.broker, fresh()) as visitor:
        assert await asyncio.to_thread(visitor.watches(task)) == everywhere("CREDENTIAL_EXPIRED")
        assert visitor.reads(task) == everywhere("CREDENTIAL_EXPIRED")
    expired.set()
    assert (await team.ended(task)).output == 1


async def test_a_token_function_carries_artifacts_and_tickets_and_webhooks_end_with_the_account(team, idps):
    client = team.client(token=lambda: idps.corp.token("leaver", **SUPPORT))
    await carries_artifacts_until_withdrawn(
        team, client, lambda: team.admin.save_user("corp:leaver", roles=["agent"], disabled=True)
    )


async def test_an_oauth_client_carries_artifacts_and_its_tickets_and_webhooks_end_with_it(team):
    made = await new_client(team)
    client = team.client(**login(made))
    await carries_artifacts_until_withdrawn(
        team, client, lambda: team.admin.revoke_credential(made.client_id)
    )
    assert await refused(client.upload_artifact(bytes(MIB + 1))) == "CREDENTIAL_REVOKED"


async def test_a_download_outlasts_its_token_and_a_function_that_fails_once(team, wire, idps):
    stored, made = await team.admin.upload_artifact(content := bytes(40 * MIB), readers="*"), []

    def fresh():
        made.append(idps.corp.token(seconds=600 if made else 2, **SUPPORT))
        if len(made) == 2:
            raise ConnectionError
        return made[-1]

    pieces = team.client(token=fresh).stream_artifact(stored.artifact_id)
    first = await anext(pieces)
    await asyncio.to_thread(until, lambda: outcome(who, wire, made[0]) == "CREDENTIAL_EXPIRED")
    assert (b"".join([first, *await collect(pieces)]) == content, len(made)) == (True, 3)
    stale = team.client(token=lambda: made[0])
    assert await refused(stale.read_artifact(stored.artifact_id)) == "CREDENTIAL_EXPIRED"


def test_a_session_is_renewed_only_for_the_same_caller(broker, idps):
    others = {
        "UNAVAILABLE": [
            idps.corp.token("kim", **SUPPORT),
            idps.corp.token(groups=["leads"]),
            broker.admin_token,
        ]
    }
    for reason, tokens in (others | {"UNAUTHENTICATED": ["wpt_unknown"]}).items():
        for token in tokens:
            with Visitor(broker, idps.corp.token(**SUPPORT)) as visitor:
                session = visitor.session()
                session.send(session.frame(None, 2, renewal=token))
                assert outcome(session.reply) == reason


@pytest.mark.parametrize(
    ("claims", "reason"),
    [
        ({"aud": ["other", AUDIENCE], "nbf": time.time(), "headers": {"typ": "at+JWT", "tid": 1}}, "OK"),
        ({"aud": "other"}, "UNAUTHENTICATED"),
        ({"aud": None}, "UNAUTHENTICATED"),
        ({"iss": "https://other.test"}, "UNAUTHENTICATED"),
        ({"iss": ["list"]}, "UNAUTHENTICATED"),
        ({"exp": None}, "UNAUTHENTICATED"),
        ({"exp": "9999999999"}, "UNAUTHENTICATED"),
        ({"exp": 10**30}, "OK"),
        ({"seconds": -1}, "CREDENTIAL_EXPIRED"),
        ({"nbf": 2**35}, "CREDENTIAL_EXPIRED"),
        ({"sub": None}, "UNAUTHENTICATED"),
        ({"sub": "x" * 256}, "UNAUTHENTICATED"),
        ({"cnf": {"jkt": "bound"}}, "UNAUTHENTICATED"),
        ({"headers": {"typ": "logout+jwt"}}, "UNAUTHENTICATED"),
        ({"headers": {"typ": "waypost-task+jwt"}}, "UNAUTHENTICATED"),
        ({"headers": {"crit": ["new"], "new": 1}}, "INVALID_SIGNATURE"),
    ],
)
def test_each_claim_is_checked(wire, idps, claims, reason):
    assert outcome(who, wire, idps.corp.token(**SUPPORT, **claims)) == reason


@pytest.mark.filterwarnings("ignore::jwt.InsecureKeyLengthWarning")
def test_only_strong_public_key_signatures_of_the_provider_itself_count(wire, idps):
    corp = idps.corp
    strong = rsa.generate_private_key(65537, 2048)
    kinds = {"RS256": strong, "PS384": strong, "EdDSA": ed25519.Ed25519PrivateKey.generate()}
    for algorithm, key in (kinds | {"ES384": ec.generate_private_key(ec.SECP384R1())}).items():
        corp.add_key(algorithm, key, algorithm)
    corp.add_key("weak", rsa.generate_private_key(65537, 1024), "RS256")
    for algorithm in (*kinds, "ES384"):
        until(lambda: outcome(who, wire, corp.token(kid=algorithm, **SUPPORT)) == "OK")  # noqa: B023
    claims = jwt.decode(corp.token(**SUPPORT), options={"verify_signature": False})
    for token in (
        corp.token(kid="weak", **SUPPORT),
        corp.token(kid="RS256", headers={"kid": "first"}, **SUPPORT),
        idps.partner.token(iss=corp.issuer, **SUPPORT),
        jwt.encode(claims, "shared", "HS256", {"kid": "shared"}),
        jwt.encode(claims, None, "none", {"kid": "first"}),
    ):
        assert outcome(who, wire, token) == "INVALID_SIGNATURE"


def test_a_damaged_token_is_refused_and_is_never_a_fault(wire, idps):
    chance, good = random.Random(5), idps.corp.token(**SUPPORT).split(".")
    values = [None, 1, [], {}, "", "a", ["alg"], True, "ES256", "\ud800", "\0"]
    for _ in range(200):
        parts, place = list(good), chance.randrange(2)
        document = json.loads(base64.urlsafe_b64decode(parts[place] + "=="))
        document[chance.choice([*document, "crit", "b64", "jwk", "nbf", "scope"])] = chance.choice(values)
        text = json.dumps(document if chance.random() < 0.9 else chance.choice(values))
        parts[place] = base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")
        assert wire.rest("GET", "/v1/caller", credential=".".join(parts)).status_code == 401, text


def test_keys_rotate_and_outlast_a_provider_that_is_down(wire, idps):
    shaky, old = idps.shaky, idps.shaky.token(**SUPPORT)
    moved = json.dumps({"issuer": "https://other.test", "jwks_uri": shaky.issuer}).encode()

    def failures():
        return wire.metric('waypost_provider_key_fetches_total{outcome="failed",provider="shaky"}')

    def answers_while_it_fails(token):
        seen, before = set(), failures()
        until(lambda: seen.add(outcome(who, wire, token)) or failures() > before)
        return seen

    for shaky.answer in ((500, b""), (200, b"<html>"), (200, moved), (200, b" " * 300_000)):
        assert answers_while_it_fails(old) == {"UNAVAILABLE"}
    assert outcome(who, wire, idps.corp.token(**SUPPORT)) == "OK"
    shaky.answer = None
    until(lambda: outcome(who, wire, old) == "OK")

    shaky.answer = (503, b"")
    assert answers_while_it_fails(old) == {"OK"}
    shaky.add_key("second")
    new = shaky.token(kid="second", **SUPPORT)
    assert outcome(who, wire, new) == "UNAVAILABLE"
    del shaky.keys["first"]
    shaky.answer = None
    until(lambda: outcome(who, wire, old) == "INVALID_SIGNATURE")
    assert outcome(who, wire, new) == "OK"


@contextlib.asynccontextmanager
async def key_set(provider, **times):
    http, background = LazyHttpClient(waypost.generate_key()), Background()
    try:
        yield KeySet(
            "corp",
            config.Provider(issuer=provider.issuer, audience=("a",)),
            config.Identity(**times),
            http,
            background,
        )
    finally:
        await background.close()
        await http.close()


async def test_unknown_keys_do_not_flood_the_provider():
    with Provider() as provider:
        async with key_set(provider, keys_retry_seconds=300) as keys:
            for _ in range(2):
                found = await asyncio.gather(*map(keys.named, [*"abcdefghij", "first", ""]))
                assert list(map(len, found)) == [0] * 10 + [1, 1]
        assert provider.key_fetches == 1


async def test_old_keys_are_not_trusted_unasked_or_for_ever():
    with Provider() as provider:
        async with key_set(provider, keys_retry_seconds=1e-9, keys_refresh_seconds=1e-9) as keys:
            assert await keys.named("first")
            provider.keys = {"second": provider.keys["first"]}
            assert not await keys.named("first")
        async with key_set(provider, keys_retry_seconds=0.01, keys_max_age_seconds=0.3) as keys:
            await keys.named("second")
            provider.answer = (503, b"")
            with pytest.raises(Unavailable):
                async with asyncio.timeout(30):
                    while await keys.named("second"):
                        await asyncio.sleep(0.01)


async def test_cards_and_metadata_name_the_providers_of_their_tenant(team, wire, idps):
    card = wire.http.get(f"/a2a/{await team.agent()}/.well-known/agent-card.json").json()
    assert set(card["securitySchemes"]) == {"bearer", "oauth2", "oidc-corp", "oidc-partner", "oidc-shaky"}
    assert httpx.get(card["securitySchemes"]["oidc-corp"]["openIdConnectUrl"], trust_env=False).json()[
        "jwks_uri"
    ]
    listed = wire.http.get("/.well-known/oauth-protected-resource").json()["authorization_servers"]
    assert listed[:2] == [team.broker.url, idps.corp.issuer]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"issuer": "http://login.example.test"}, "issuer must be an https"),
        ({"jwks_url": "file:///keys"}, "jwks_url must be an https"),
        ({"audience": []}, "audience` is required"),
        ({"groups": {"a": {"roles": ["task"]}}}, "expected one of admin"),
        ({"groups": {"a": {"grants": ["everything"]}}}, "takes KIND:NAME"),
        ({"agents": {"svc": "user:admin"}}, "agents` takes"),
    ],
)
def test_a_bad_provider_stops_the_start(tmp_path, given, words):
    provider = {"issuer": "https://login.example.test", "audience": "waypost"} | given
    (file := tmp_path / "waypost.yaml").write_text(
        json.dumps({"identity": {"providers": {"corp": provider}}})
    )
    with pytest.raises(InvalidRequest, match=words):
        load_config(file, {}, {})
