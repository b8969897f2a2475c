"""Turns the text of an expression into a tree, by recursive descent."""

from collections.abc import Callable

from waypost_broker.expressions.errors import ExpressionError
from waypost_broker.expressions.functions import FUNCTIONS
from waypost_broker.expressions.lexer import Token, tokens
from waypost_broker.expressions.limits import MAX_LENGTH, MAX_NESTING, MAX_PATH_STEPS
from waypost_broker.expressions.patterns import PatternCompiler
from waypost_broker.expressions.syntax import (
    EACH,
    Calculation,
    Call,
    Comparison,
    ListOf,
    Literal,
    Logic,
    Lookup,
    Minus,
    Not,
    Operation,
    PatternLiteral,
    Selection,
    Step,
    Term,
)
from waypost_broker.schemas.wording import shown, suggestion

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in")


def parse(text: str, patterns: PatternCompiler, *, allow_root: bool = False) -> Term:
    """`allow_root` admits `$` and `$[0]`, for an expression that is only checked against one schema."""
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"the expression is over {MAX_LENGTH} characters", MAX_LENGTH + 1)
    return _Parser(tokens(text), patterns, allow_root).whole()


class _Parser:
    def __init__(self, found: list[Token], patterns: PatternCompiler, allow_root: bool) -> None:
        self._patterns = patterns
        self._ahead = found[::-1]
        self._allow_root = allow_root
        self._nesting = 0

    def whole(self) -> Term:
        term = self._disjunction()
        self._expect("end", "an operator")
        return term

    def _disjunction(self) -> Term:
        return self._logic("or", self._conjunction)

    def _conjunction(self) -> Term:
        return self._logic("and", self._comparison)

    def _logic(self, operator: str, operand: Callable[[], Term]) -> Term:
        operands = [operand()]
        while self._take(operator):
            operands.append(operand())
        return Logic(operands[0].column, operator, tuple(operands)) if len(operands) > 1 else operands[0]

    def _comparison(self) -> Term:
        left = self._sum()
        term: Term
        if token := self._take("not"):
            self._expect("in", "`in` after `not`")
            term = Not(token.column, Comparison(token.column, "in", left, self._sum()))
        elif token := self._take(*_COMPARISONS):
            term = Comparison(token.column, token.kind, left, self._sum())
        else:
            return left
        if token := self._take(*_COMPARISONS):
            raise ExpressionError("comparisons do not chain; join them with `and`", token.column)
        return term

    def _sum(self) -> Term:
        return self._calculation(("+", "-"), self._product)

    def _product(self) -> Term:
        return self._calculation(("*", "/", "%"), self._prefixed)

    def _calculation(self, operators: tuple[str, ...], operand: Callable[[], Term]) -> Term:
        first = operand()
        operations = []
        while token := self._take(*operators):
            operations.append(Operation(token.column, token.kind, operand()))
        return Calculation(first.column, first, tuple(operations)) if operations else first

    def _prefixed(self) -> Term:
        if token := self._take("not"):
            return Not(token.column, self._nested(self._comparison, token))
        if token := self._take("-"):
            return Minus(token.column, self._nested(self._prefixed, token))
        if token := self._take("$"):
            return self._path(token)
        if token := self._take("literal"):
            return Literal(token.column, token.value)
        term = self._bracketed()
        steps = self._steps()
        return Selection(term.column, term, steps) if steps else term

    def _bracketed(self) -> Term:
        if token := self._take("["):
            return ListOf(token.column, self._sequence(token, "]"))
        if token := self._take("word"):
            return self._call(token)
        term = self._nested(self._disjunction, self._expect("(", "a value"))
        self._expect(")", "an operator or )")
        return term

    def _path(self, root: Token) -> Term:
        steps = self._steps()
        if not (self._allow_root or (steps and isinstance(steps[0], str))):
            raise ExpressionError("$ must be followed by a name, as in $.input", root.column)
        length = steps.index(EACH) if EACH in steps else len(steps)
        lookup = Lookup(root.column, tuple(step for step in steps[:length] if step is not EACH))
        return Selection(root.column, lookup, steps[length:]) if steps[length:] else lookup

    def _steps(self) -> tuple[Step, ...]:
        steps: list[Step] = []
        while token := self._take("field", "["):
            if len(steps) == MAX_PATH_STEPS:
                raise ExpressionError(f"the path has over {MAX_PATH_STEPS} steps", token.column)
            steps.append(token.value if token.kind == "field" else self._subscript())
        return tuple(steps)

    def _subscript(self) -> Step:
        step: Step = EACH
        if not self._take("*"):
            is_negative = self._take("-")
            token = self._ahead[-1]
            if token.kind != "literal" or type(token.value) not in ((int,) if is_negative else (int, str)):
                raise ExpressionError("expected a whole number, a quoted name or *", token.column)
            self._ahead.pop()
            step = -token.value if is_negative else token.value
        self._expect("]", "]")
        return step

    def _call(self, name: Token) -> Term:
        if not self._take("("):
            advice = suggestion(name.value, ("true", "false", "null"))
            advice = advice or "; a path starts with $. and text needs quotes"
            raise ExpressionError(f"unknown word {shown(name.value)}{advice}", name.column)
        if name.value not in FUNCTIONS:
            advice = suggestion(name.value, FUNCTIONS)
            raise ExpressionError(f"unknown function {shown(name.value)}{advice}", name.column)
        arguments = self._sequence(name, ")")
        function = FUNCTIONS[name.value]
        if not function.takes(len(arguments)):
            raise ExpressionError(f"wrong number of arguments; write {function.usage}", name.column)
        if name.value == "matches":
            arguments = (arguments[0], self._pattern(arguments[1]))
        return Call(name.column, name.value, arguments)

    def _pattern(self, term: Term) -> PatternLiteral:
        if not (isinstance(term, Literal) and isinstance(term.value, str)):
            raise ExpressionError("the pattern of matches() must be written out as one string", term.column)
        try:
            return PatternLiteral(term.column, term.value, self._patterns.compile(term.value))
        except ExpressionError as error:
            error.place(term.column)
            raise

    def _sequence(self, opening: Token, closing: str) -> tuple[Term, ...]:
        terms: list[Term] = []
        while not self._take(closing):
            if terms:
                self._expect(",", f"a comma or {closing}")
            terms.append(self._nested(self._disjunction, opening))
        return tuple(terms)

    def _nested(self, rule: Callable[[], Term], opening: Token) -> Term:
        if self._nesting == MAX_NESTING:
            raise ExpressionError(f"the expression nests deeper than {MAX_NESTING} levels", opening.column)
        self._nesting += 1
        term = rule()
        self._nesting -= 1
        return term

    def _take(self, *kinds: str) -> Token | None:
        return self._ahead.pop() if self._ahead[-1].kind in kinds else None

    def _expect(self, kind: str, wanted: str) -> Token:
        token = self._ahead.pop()
        if token.kind == kind:
            return token
        found = {"end": "the expression ends", "literal": "found a value", "field": "found a dot"}
        cause = found.get(token.kind) or f"found {shown(token.value)}"
        raise ExpressionError(f"expected {wanted}, but {cause}", token.column)
