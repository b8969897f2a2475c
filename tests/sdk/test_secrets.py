import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from waypost._secrets import Finding, _walk, find_in_text, find_secrets

SECRET_NAMES = [
    *("password", "Password", "DB_PASSWORD", "password2", "passwordConfirm", "pwd", "db_pass", "token"),
    *("apiKey", "APIKEY", "api-key", "X-Api-Key", "api_keys", "openai_api_key", "aws_secret_access_key"),
    *("access_token", "accessToken", "client_secret", "secret", "credentials", "Authorization"),
    *("密码", "用户密码", "db_密码", "访问令牌", "私钥"),
]
PLAIN_NAMES = [
    *("token_budget", "max_tokens", "tokens", "keyword", "Turkey", "key", "keys", "primary_key", "monkey"),
    *("idempotency_key", "next_page_token", "secretary", "password_policy", "public_key", "trade_secret"),
    *("pass", "boarding_pass", "passport", "prior_authorization", "密码策略", "公钥", "", "123"),
]
SECRET_TEXTS = {
    "see -----BEGIN EC PRIVATE KEY-----\nMHc": "private_key",
    "postgres://app:hunter2@db/main": "url_password",
    "redis://:hunter2@cache": "url_password",
    "Bearer eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln": "jwt",
    "AKIA" + "A" * 16: "api_key",
    "ghp_" + "a" * 36: "api_key",
}
PLAIN_TEXTS = [
    *("-----BEGIN PUBLIC KEY-----", "https://example.com:8443/@ada", "ssh://git@example.com:22/x"),
    *("my password is long", "risk-ant-" + "a" * 50, "eyJust a word"),
]


def scan(value, **options):
    return find_secrets(value, json.dumps(value, **{"ensure_ascii": False} | options).encode())


@pytest.mark.parametrize("name", SECRET_NAMES)
def test_a_credential_like_name_is_found(name):
    assert scan({"a": [{name: "x"}]}) == [Finding(("a", 0, name), "field_name")]


@pytest.mark.parametrize("name", PLAIN_NAMES)
def test_a_look_alike_name_passes(name):
    assert scan({name: "x"}) == []


@pytest.mark.parametrize("value", [None, True, False, "", [], {}])
def test_a_credential_field_with_nothing_in_it_passes(value):
    assert scan({"password": value}) == []


@pytest.mark.parametrize(("text", "kind"), SECRET_TEXTS.items())
def test_a_secret_value_is_found_wherever_it_is(text, kind):
    assert scan(text) == [Finding((), kind)]
    assert scan({"note": ("fine", text)}) == [Finding(("note", 1), kind)]
    assert scan({"seen": {text: 1}}) == [Finding(("seen",), kind)]


@pytest.mark.parametrize("text", PLAIN_TEXTS)
def test_a_look_alike_value_passes(text):
    assert find_in_text(text) is None


@pytest.mark.parametrize("raw", [rb'{"p\u0061ssword": 1}', rb'{"u": "x:\/\/a:b@c"}', rb'{"\u5bc6\u7801": 1}'])
def test_escapes_hide_nothing(raw):
    assert find_secrets(json.loads(raw), raw)


def test_findings_are_not_capped():
    assert len(scan([{"password": 1}] * 5000)) == 5000


def test_depth_does_not_overflow_the_stack():
    value = {"password": 1}
    for _ in range(20_000):
        value = [value]
    assert len(find_secrets(value, b"password")[0].path) == 20_001


@pytest.mark.parametrize("unit", ["eyJ", "eyJaaaaaaaaa.", "://", "://a:", ":", "-----BEGIN ", "xoxb-1", "Aa"])
def test_a_megabyte_of_near_misses_finishes(unit):
    text = "://" + unit * (2**20 // len(unit))
    scan({text: text, "key": "@"})


documents = st.recursive(
    st.sampled_from([1, None, *SECRET_TEXTS, *PLAIN_TEXTS]) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(SECRET_NAMES + PLAIN_NAMES) | st.text(max_size=8), inner, max_size=3
        )
    ),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(documents, st.booleans())
def test_the_prefilter_never_skips_a_finding(value, escaped):
    assert scan(value, ensure_ascii=escaped) == _walk(value)
