"""Text as the terms that lexical ranking compares."""

import functools
import re
import sys
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

# Han, kana and hangul. With no spaces to go by, pairs of characters stand in for words.
_UNSPACED = "\u3005\u3007\u3041-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
_RUN = re.compile(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_CLITIC = re.compile(r"(?<=\w)['’](?:s|t|d|m|ll|re|ve)\b")
_LONGEST_STEMMED = 30

_FILLER_CHARACTERS = frozenset(
    "的了吗呢吧啊呀请帮我你他她它们这那哪是在和与或把被给个些一么什怎有没不也都就还否"
)
_FILLER_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about all also am an and any are as at be been but by can could did do does for from get give
        had has have how i if in into is it its just like many me much my need no not now of on one or other
        our out over please should so some than that the their them then there these they this those to up
        us very want was we were what when where which who why will with would you your""",
    )
)


def fold(text: str) -> str:
    """Without the differences of letter case and width."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def terms(text: str) -> Iterator[str]:
    spaced = _HUMP.sub(" ", unicodedata.normalize("NFKC", text))
    for run in _RUN.finditer(_CLITIC.sub("", fold(spaced))):
        if run[1]:
            pieces = (*run[1], *map("".join, pairwise(run[1])))
            yield from (sys.intern(piece) for piece in pieces if not _FILLER_CHARACTERS.issuperset(piece))
        elif run[0] not in _FILLER_WORDS:
            yield _stem(run[0]) if len(run[0]) <= _LONGEST_STEMMED else run[0]


@functools.lru_cache(maxsize=2**16)
def _stem(word: str) -> str:
    # It loads thirty languages, which a broker that routes nothing should not hold.
    import snowballstemmer

    return str(snowballstemmer.stemmer("english").stemWord(word))
