"""Splits the text of an expression into tokens."""

import re
import unicodedata
from typing import Any, NamedTuple

from waypost_broker.expressions import arithmetic
from waypost_broker.expressions.errors import ExpressionError
from waypost_broker.expressions.values import is_unicode
from waypost_broker.schemas.wording import shown

_NUMERAL = r"[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
_TOKEN = re.compile(
    rf"""(?P<space>\s+)
    |(?P<number>{_NUMERAL})
    |(?P<word>[^\W\d]\w*)
    |(?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
    |(?P<symbol>==|!=|<=|>=|&&|\|\||[-+*/%<>!()\[\],$])""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", '"': '"', "'": "'"}
_SUBTRACTED = re.compile(rf"-{_NUMERAL}(?![\w.\[]|-+\w)|-\w+\s*\(")
_SYNONYMS = {
    "&&": "and",
    "||": "or",
    "!": "not",
    **{spelling: word for word in ("and", "or", "not", "in") for spelling in (word, word.upper())},
}
_CONSTANTS = {"true": True, "false": False, "null": None}
_ADVICE = {
    "=": "; compare with ==",
    "&": "; write && or `and`",
    "|": "; write || or `or`",
    "{": "; build objects in the mapping around the expression",
    "?": "; write if(condition, a, b) or default(a, b)",
}


class Token(NamedTuple):
    kind: str
    """"literal", "word", "field", "end", or the operator or bracket itself."""
    value: Any
    column: int


def tokens(text: str) -> list[Token]:
    found: list[Token] = []
    position = 0
    while position < len(text):
        column = position + 1
        if text[position] == ".":
            position = name_end(text, column)
            if position == column:
                raise ExpressionError('a name must follow the dot; write an unusual one as ["a b"]', column)
            _refuse_ambiguous_hyphen(text, column, position)
            found.append(Token("field", text[column:position], column))
        elif match := _TOKEN.match(text, position):
            position = match.end()
            if match.lastgroup != "space":
                found.append(_token(match, column))
        else:
            raise _stray(text[position], column)
    return [*found, Token("end", None, max(len(text), 1))]


def name_end(text: str, start: int) -> int:
    """Where the field name at `start` ends. It may hold hyphens, but not end with one."""
    end = start
    for position in range(start, len(text)):
        character = text[position]
        if character.isalnum() or character == "_" or unicodedata.category(character)[0] == "M":
            end = position + 1
        elif character != "-":
            break
    return end


def _refuse_ambiguous_hyphen(text: str, start: int, end: int) -> None:
    """`$.count-1` and `$.count-abs(...)` read both as a name and as a subtraction."""
    for position in range(start, end):
        if _SUBTRACTED.match(text, position):
            name = shown(text[start:end])
            message = f"this - is ambiguous: put spaces around it to subtract, or write [{name}] for the name"
            raise ExpressionError(message, position + 1)


def _token(match: re.Match[str], column: int) -> Token:
    text = match[0]
    if text in _SYNONYMS:
        return Token(_SYNONYMS[text], text, column)
    if text in _CONSTANTS:
        return Token("literal", _CONSTANTS[text], column)
    try:
        if match.lastgroup == "number":
            return Token("literal", arithmetic.from_text(text), column)
        if match.lastgroup == "string":
            return Token("literal", _unquoted(text), column)
    except ExpressionError as error:
        error.place(column)
        raise
    return Token("word" if match.lastgroup == "word" else text, text, column)


def _unquoted(quoted: str) -> str:
    # An unknown escape keeps its backslash, so that a pattern can say "\d".
    text = _ESCAPE.sub(
        lambda escape: chr(int(escape[1], 16)) if escape[1] else _ESCAPED.get(escape[2], escape[0]),
        quoted[1:-1],
    )
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise ExpressionError("the string holds half of a surrogate pair") from None


def _stray(character: str, column: int) -> ExpressionError:
    if character in "\"'":
        return ExpressionError("the string has no closing quote", column)
    plain = unicodedata.normalize("NFKC", character)
    advice = f"; write the ASCII {plain}" if plain != character and plain.isascii() else ""
    name = shown(character) if is_unicode(character) else "half of a surrogate pair"
    return ExpressionError(f"unexpected {name}{_ADVICE.get(character, advice)}", column)
