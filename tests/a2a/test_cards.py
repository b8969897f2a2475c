"""Cards, checked with other libraries than the ones that signed them."""

import json

import jwt
import pytest
from a2a.client.card_resolver import parse_agent_card
from a2a.compat.v0_3 import types as legacy
from a2a.types import a2a_pb2 as a2a
from a2a.utils._jcs import canonicalize
from a2a.utils.signing import InvalidSignaturesError, create_signature_verifier
from google.protobuf.json_format import MessageToDict, ParseDict

from tests.a2a.support import BINDINGS, DEFAULT_AGENT, EXTENSION, Lobby, each_binding, sending
from tests.outbound.remote import Remote
from tests.outbound.support import one_store
from waypost import Skill, generate_key
from waypost.signing import sign_http

pytestmark = one_store

CARD = "/.well-known/agent-card.json"
# U+2028, an accent in two code points and one outside the basic plane are where JSON writers differ.
AWKWARD = '售后助手 "e\u0301" \u2028 😀 \x7f </script>'


async def published_keys(lobby):
    return jwt.PyJWKSet.from_dict((await lobby.http(token="").get("/.well-known/jwks.json")).json())


async def verifier(lobby):
    keys = await published_keys(lobby)
    return create_signature_verifier(lambda key_id, _: keys[key_id], ["ES256"])


@pytest.mark.parametrize("version", ["1.0", ""])
async def test_a_card_with_non_ascii_text_verifies(lobby, version):
    skill = Skill(skill_id="refund", name="退款", description=AWKWARD, tags=["售后"])
    agent = await lobby.agent(description=AWKWARD, skills=[skill])
    served = (await lobby.http(agent, token="", version=version).get(CARD)).text

    card, verify = parse_agent_card(json.loads(served)), await verifier(lobby)
    assert (card.description, card.skills[0].name) == (AWKWARD, "退款")
    verify(card)
    card.skills[0].name = "退货"
    with pytest.raises(InvalidSignaturesError):
        verify(card)

    # A verifier that knows no fields signs off on the JSON as it came.
    plain = json.loads(served)
    signature = plain.pop("signatures")[0]
    payload = jwt.utils.base64url_encode(canonicalize(plain).encode()).decode()
    token = f"{signature['protected']}.{payload}.{signature['signature']}"
    header = jwt.get_unverified_header(token)
    assert header["jku"] == f"{lobby.broker.url}/.well-known/jwks.json"
    assert jwt.decode(token, (await published_keys(lobby))[header["kid"]], ["ES256"]) == plain


async def test_a_card_lists_three_bindings_a_bearer_scheme_and_the_extension(lobby):
    agent = await lobby.agent()
    card = ParseDict((await lobby.http(agent, token="").get(CARD)).json(), a2a.AgentCard())

    current = [offer for offer in card.supported_interfaces if offer.protocol_version == "1.0"]
    assert {offer.protocol_binding for offer in current} == set(BINDINGS)
    [required] = card.security_requirements[0].schemes
    assert card.security_schemes[required].http_auth_security_scheme.scheme == "Bearer"
    assert [(offer.uri, offer.required) for offer in card.capabilities.extensions] == [(EXTENSION, False)]
    assert [skill.id for skill in card.skills] == [agent]


async def test_a_0_3_client_reads_the_default_agents_card_at_the_root(lobby):
    await lobby.admin.register_agent(DEFAULT_AGENT)
    for path in (CARD, "/.well-known/agent.json"):
        card = legacy.AgentCard.model_validate((await lobby.http(token="", version="").get(path)).json())
        assert card.url == f"{lobby.broker.url}/a2a/{DEFAULT_AGENT}"
        assert {offer.transport for offer in card.additional_interfaces} == set(BINDINGS)


async def test_a_client_that_drops_the_agents_name_is_not_sent_to_the_default_agent(lobby):
    await lobby.admin.register_agent(DEFAULT_AGENT)
    refused = await lobby.http(token="").get(f"/a2a{CARD}")
    assert (refused.status_code, "last slash" in refused.text) == (404, True)


async def test_a_card_follows_the_registration(lobby):
    agent = await lobby.agent(description="before")
    http = lobby.http(agent, token="")
    cached = {"If-None-Match": (await http.get(CARD)).headers["etag"]}
    assert (await http.get(CARD, headers=cached)).status_code == 304
    await lobby.admin.register_agent(agent, description="after")
    assert (await http.get(CARD, headers=cached)).json()["description"] == "after"
    assert (await lobby.http("nobody", token="").get(CARD)).status_code == 404


async def test_a_remote_agents_card_names_the_broker_and_not_the_server(lobby):
    remote = await lobby.enter_async_context(Remote())
    served = await lobby.http(await lobby.agent(card_url=remote.url), token="").get(CARD)
    card = parse_agent_card(served.json())
    assert (card.name, card.version, card.skills[0].id) == ("Echo Agent", "2.1", "echo")
    assert remote.url not in served.text
    (await verifier(lobby))(card)


@each_binding
async def test_the_extended_card_adds_the_schemas(lobby, binding):
    schema = await lobby.schema(["订单"], 订单={"type": "string"})
    caller = await lobby.dial(await lobby.agent(supported_schemas=[schema]), binding)
    card = await caller.call("get_extended_agent_card", a2a.GetExtendedAgentCardRequest())
    (await verifier(lobby))(card)
    terms = MessageToDict(card.capabilities.extensions[0].params)
    assert terms["inputSchemas"] == [schema]
    assert json.loads(terms["schemas"][schema])["required"] == ["订单"]


async def test_behind_a_path_prefix_the_card_has_only_the_public_address(new_broker):
    public = "https://agents.test/waypost"
    config = {"server": {"public_url": f"{public}/", "public_grpc_address": "grpc.agents.test:443"}}
    async with Lobby(new_broker(config=config)) as lobby:
        agent, key = await lobby.echoing(), generate_key()
        proxied = {"Host": "internal.test:8080", "X-Forwarded-Prefix": "/waypost"}
        served = await lobby.http(agent, token="", version="").get(CARD, headers=proxied)
        urls = {offer["url"] for offer in served.json()["supportedInterfaces"]}
        assert urls == {f"{public}/a2a/{agent}", "grpc.agents.test:443"}
        assert "internal" not in served.text
        assert "127.0.0.1" not in served.text

        # A caller signs the URL that the card gave it, and the proxy takes the prefix off.
        await lobby.agent(public_key=key.public_key)
        body, headers = json.dumps(sending()).encode(), {"A2A-Version": "1.0"}
        headers |= sign_http(key, "POST", f"{public}/a2a/{agent}/message:send", headers, body)
        sent = await lobby.http(agent, token="").post("/message:send", content=body, headers=headers)
        assert sent.json()["task"]["status"]["state"] == "TASK_STATE_COMPLETED"
