import contextlib
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from waypost.errors import MalformedInput, TooLarge, WaypostError
from waypost_broker.documents import parse_document

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)


def parse(source, **limits):
    return parse_document(source if isinstance(source, bytes) else source.encode(), what="file", **limits)


@pytest.mark.parametrize(
    "source",
    [
        "name: 北京\nsizes: [1, 2]\n",
        "\ufeffname: 北京\r\nsizes:\r\n  - 1\r\n  - 2\r\n",
        "# saved by hand\n---\nname: '北京'\nsizes: [1, 2]\n...\n",
        '\ufeff{\r\n\t"name": "\\u5317\\u4eac",\r\n\t"sizes": [\r\n\t\t1,\t2\r\n\t]\r\n}\r\n',
        '# a note\n{\n\t"name": "北京",\n\t"sizes": [1, 2]\n}\n',
        "{name: 北京, sizes: [1, 2]}",
    ],
)
def test_ways_of_saving_read_alike(source):
    assert parse(source) == {"name": "北京", "sizes": [1, 2]}


@pytest.mark.parametrize("word", ["no", "yes", "on", "Off", "2024-01-02", "12:30", "1_000", "=", "NaN"])
def test_words_and_dates_stay_strings(word):
    assert parse(f"value: {word}\n") == {"value": word}


@pytest.mark.parametrize("template", ['{"n": [%s]}', "n: [%s]\n"])
def test_numbers_stay_exact(template):
    numbers = parse(template % "2, 2.0, 1e3, 123456789012345678901234567890")["n"]
    assert repr(numbers) == "[2, 2.0, 1000.0, 123456789012345678901234567890]"


def test_escaped_surrogate_pair_is_one_character():
    assert parse('a: "\\ud83d\\ude00"\n') == {"a": "😀"}


def test_aliases_are_copies_and_merges_yield_to_own_keys():
    value = parse("base: &base {a: 1, b: [2]}\ncopy: *base\nmerged: {a: 3, <<: *base}\n")
    assert value["merged"] == {"a": 3, "b": [2]}
    assert value["copy"] == value["base"]
    assert value["copy"]["b"] is not value["base"]["b"]


@pytest.mark.parametrize(
    ("source", "cause", "line", "column"),
    [
        ("a: 1\na: 2\n", "duplicate key 'a'", 2, 1),
        ('{"a": 1,\n "a": 2}', "duplicate key 'a'", 2, 2),
        ("a: 1\n2: b\n", "not a string", 2, 1),
        ("a: 1\n[x]: b\n", "not a string", 2, 1),
        ("a: 1\n---\nb: 2\n", "second document", 2, 1),
        ("a: .nan\n", "NaN", 1, 4),
        ('{"a": -Infinity}', "infinity", 1, 7),
        ('{"a": 1e999}', "infinity", 1, 7),
        ("a: !!set {x}\n", "tags", 1, 4),
        ("a:\n\tb: 1\n", "tab", 2, 1),
        ("", "empty", 1, 1),
        ("---\n# nothing\n", "empty", 1, 1),
        ('{"a": "\\ud800"}', "lone surrogate", 1, 7),
        ('a: "\\udc00"\n', "lone surrogate", 1, 4),
        ('{"a": tru}', "invalid JSON", 1, 7),
        ('{"a": 1 // one\n}', "invalid JSON", 1, 9),
        ("a: *b\n", "no anchor", 1, 4),
        ("a: >\n \n   b\n", "more indented", 3, 4),
        ("a: {<<: 1}\n", "takes a mapping", 1, 9),
        ("%YAML 1.1\n---\na: no\n", "YAML 1.2", 1, 1),
        ("%YAML 1.3\n---\na: no\n", "directive", 1, 1),
        ("a: 1\nb: \x00\n", "control character", 2, 4),
        (b"\xef\xbb\xbfa: 1\nb: caf\xe9\n", "not UTF-8", 2, 7),
    ],
)
def test_malformed_input_names_cause_and_place(source, cause, line, column):
    with pytest.raises(MalformedInput, match=cause) as refusal:
        parse(source)
    assert refusal.value.details == {"line": line, "column": column}
    assert "--data-binary" not in refusal.value.message


@pytest.mark.parametrize("template", ['{"%s": 1, "%s": 2}', "a: *%s%s\n", "a: !%s!%s b\n"])
def test_long_input_is_not_echoed(template):
    with pytest.raises(MalformedInput) as refusal:
        parse(template % ("x" * 5000, "x" * 5000))
    assert len(refusal.value.message) < 300


@pytest.mark.parametrize("opening", ["", "# a comment\n", "---\n", "\ufeff# a comment\n"])
def test_stripped_newlines_are_recognised(opening):
    source = opening + "type: note\nfields:\n  - name: text\n    type: string\n"
    with pytest.raises(MalformedInput, match=r"strips newlines.*--data-binary"):
        parse(source.replace("\n", ""))


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))


@pytest.mark.parametrize(
    ("source", "limit", "maximum"),
    [
        pytest.param("a" * 262145, "document_bytes", 262144, id="size"),
        pytest.param(LAUGHS, "document_bytes", 262144, id="aliases"),
        pytest.param("a: &a [*a]\n", "document_bytes", 262144, id="recursive alias"),
        pytest.param("[" * 65 + "]" * 65, "document_depth", 64, id="json"),
        pytest.param("[" * 200_000, "document_depth", 64, id="unclosed"),
        pytest.param("- " * 100_000, "document_depth", 64, id="yaml"),
        pytest.param(
            f"a: &a {'[' * 40}{']' * 40}\nb: {'[' * 40}*a{']' * 40}", "document_depth", 64, id="alias"
        ),
        pytest.param("9" * 5000, "number_length", 1000, id="digits"),
    ],
)
def test_limits_are_named(source, limit, maximum):
    with pytest.raises(TooLarge) as refusal:
        parse(source)
    assert refusal.value.details == {"limit": limit, "maximum": maximum}


def test_limits_are_inclusive():
    assert parse("[[1]]", max_bytes=5, max_depth=2) == [[1]]


def test_json_is_read_without_importing_the_yaml_parser():
    script = (
        "import sys; from waypost_broker.documents import parse_document;"
        "parse_document(b'{}', what='file'); sys.exit('ruamel.yaml' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@seeded
@given(json_values, st.sampled_from([None, 2, "\t"]), st.booleans())
def test_any_json_round_trips(value, indent, ensure_ascii):
    assert repr(parse(json.dumps(value, indent=indent, ensure_ascii=ensure_ascii))) == repr(value)


FRAGMENTS = [
    *"[]{}:,-?#|>'\"\\\t\n\r !%@`a1.\x85\ufeff",
    *(": ", "- ", "&a ", "*a", "<<: ", "---\n", "...\n", "%YAML ", "%TAG ", "\\U", "FFFFFFFF", "|9", "0x"),
]


@seeded
@given(st.binary(max_size=30) | st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join))
def test_any_input_gives_json_values_or_a_refusal(source):
    with contextlib.suppress(WaypostError):
        json.dumps(parse(source), allow_nan=False, ensure_ascii=False).encode()
