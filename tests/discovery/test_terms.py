import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from waypost_broker.discovery.terms import fold, terms

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)

ASCII = st.text(string.ascii_letters + string.digits + string.punctuation + " ")
HAN = st.text(st.characters(min_codepoint=0x4E00, max_codepoint=0x9FFF), min_size=1, max_size=8)
MIXED = st.lists(ASCII | HAN | st.text(), max_size=4).map("".join)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("translating the documents", "Translates a document"),
        ("quality_check", "Quality checks"),
        ("qualityCheck", "quality-check"),
        ("parseXMLFile", "parse xml files"),
        ("ＳＱＬ查询，ｖ２", "sql 查询 v2"),
        ("the customer’s URLs", "customer url"),
    ],
)
def test_forms_of_the_same_words_agree(text, same):
    assert list(terms(text)) == list(terms(same)) != []


def test_chinese_gives_characters_and_pairs_without_fillers():
    assert list(terms("请帮我，质检A100的")) == ["质", "检", "质检", "a100"]


@seeded
@given(MIXED)
def test_any_text_gives_whole_terms(text):
    assert all(term and "_" not in term and not any(map(str.isspace, term)) for term in terms(text))
    assert fold(fold(text)) == fold(text)


@seeded
@given(MIXED, MIXED)
def test_a_comma_parts_terms(first, second):
    assert list(terms(f"{first}，{second}")) == [*terms(first), *terms(second)]


@seeded
@given(ASCII)
def test_width_makes_no_difference(text):
    wide = "".join("\u3000" if letter == " " else chr(ord(letter) + 0xFEE0) for letter in text)
    assert list(terms(wide)) == list(terms(text))


@seeded
@given(MIXED, HAN, MIXED)
def test_a_chinese_word_is_found_inside_any_text(before, word, after):
    assert set(terms(word)) <= set(terms(before + word + after))
