import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from waypost.errors import MalformedInput, TooLarge
from waypost_broker import payloads
from waypost_broker.config import Limits

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
names = st.text(alphabet='ab:"\\{é密😀', max_size=2)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**80), 2**80)
    | st.floats(allow_nan=False, allow_infinity=False)
    | names,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=8,
)


def parse(source):
    return payloads.parse(source, "data", Limits())


def dumps(value, **options):
    return json.dumps(value, **options).encode()


def merge_patch(target, patch):
    if not isinstance(patch, dict):
        return patch
    target = target if isinstance(target, dict) else {}
    kept = {name: value for name, value in target.items() if name not in patch}
    return kept | {name: merge_patch(target.get(name), v) for name, v in patch.items() if v is not None}


@seeded
@given(values, st.booleans())
def test_any_json_is_kept_as_it_came(value, escaped):
    source = dumps(value, ensure_ascii=escaped)
    raw, parsed = parse(source)
    assert (raw, repr(parsed)) == (source, repr(value))


@seeded
@given(names, values, values, st.booleans())
def test_a_repeated_key_is_refused_however_it_is_spelled(name, first, second, escape_colons):
    padding = b'"\\u003a"' if escape_colons else b"0"
    members = (dumps(name), dumps(first), dumps(name, ensure_ascii=False), dumps(second), padding)
    with pytest.raises(MalformedInput, match="twice"):
        parse(b"[{%b:%b,%b:%b},%b]" % members)


@seeded
@given(values, values)
def test_merging_follows_rfc_7396(target, patch):
    merged = json.loads(payloads.merged(dumps(target), dumps(patch)))
    assert dumps(merged, sort_keys=True) == dumps(merge_patch(target, patch), sort_keys=True)


@pytest.mark.parametrize(
    "source", [b"", b"NaN", b"1e999", b"{} {}", b'"\xff"', b'"\\ud800"', b"9" * 5000, b"[1,]"]
)
def test_what_is_not_json_is_malformed(source):
    with pytest.raises(MalformedInput):
        parse(source)


def test_nesting_is_limited_at_the_stated_depth():
    parse(b"[" * 64 + b"]" * 63 + b",[]]")
    for depth in (65, 100_000):
        with pytest.raises(TooLarge, match="64 levels"):
            parse(b"[" * depth + b"]" * depth)


def test_nesting_that_hides_behind_a_repeated_key_is_refused_at_every_depth():
    for depth in range(65, sys.getrecursionlimit() + 10):
        with pytest.raises((TooLarge, MalformedInput)):
            parse(b'{"a":%b{}%b,"a":1}' % (b"[" * depth, b"]" * depth))
