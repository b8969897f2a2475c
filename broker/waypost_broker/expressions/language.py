"""Expressions: compiled once when a flow is published, and evaluated for every run."""

from typing import Any

from waypost_broker.expressions.errors import ExpressionError, wrong_type
from waypost_broker.expressions.evaluation import Scope, evaluator, subject_of
from waypost_broker.expressions.limits import Budget
from waypost_broker.expressions.parser import parse
from waypost_broker.expressions.patterns import PatternCompiler
from waypost_broker.expressions.references import Reference, references
from waypost_broker.expressions.syntax import Term

__all__ = ["Expression", "ExpressionError", "Reference", "Scope", "compile_expression"]


class Expression:
    __slots__ = ("evaluate_within", "references", "text", "tree")

    def __init__(self, text: str, tree: Term) -> None:
        self.text = text
        self.tree = tree
        self.evaluate_within = evaluator(tree)
        """`evaluate`, on a budget that is shared with other expressions."""
        self.references: tuple[Reference, ...] = tuple(references(tree))

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    def evaluate(self, scope: Scope) -> Any:
        """The value, or MISSING. Raises ExpressionError."""
        return self.evaluate_within(scope, Budget())

    def holds(self, scope: Scope) -> bool:
        """Raises ExpressionError unless the value is a boolean."""
        value = self.evaluate_within(scope, Budget())
        if isinstance(value, bool):
            return value
        raise wrong_type("a condition", ("boolean",), subject_of(self.tree), value, self.tree.column)


def compile_expression(text: str) -> Expression:
    """Raises ExpressionError."""
    return Expression(text, parse(text, PatternCompiler()))
