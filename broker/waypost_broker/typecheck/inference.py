"""Infers the type of an expression from the schemas of what it reads."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, cast

from waypost_broker.expressions.functions import (
    ARRAY,
    BOOLEAN,
    FUNCTIONS,
    NUMBER,
    NUMBER_OR_STRING,
    PRESENT,
    STRING,
)
from waypost_broker.expressions.language import Expression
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
    Selection,
    Step,
    Term,
)
from waypost_broker.schemas.graph import SchemaGraph
from waypost_broker.schemas.nodes import ALL_TYPES, common_types, type_of
from waypost_broker.schemas.validation import Violation
from waypost_broker.schemas.wording import MAX_REPORTED, Path, abridged, field_name, type_names
from waypost_broker.typecheck.findings import Finding, mismatch
from waypost_broker.typecheck.shapes import (
    Shape,
    any_item,
    either,
    kinds_of,
    nearest_field,
    of_types,
    step_into,
    without_null,
)


class Sources:
    """The schemas of what expressions may read, by path prefix. Any other path may hold anything.

    A schema may be a SchemaGraph, a document or None. Making a Sources does no work and copies nothing, and
    a document is read when first needed. Give SchemaGraphs to share that reading between several Sources.
    """

    def __init__(self, schemas: Mapping[Path, SchemaGraph | dict[str, Any] | None]) -> None:
        self._schemas = schemas
        self._graphs: dict[int, SchemaGraph] = {}

    def locate(self, path: Path) -> tuple[int, Shape]:
        """The length of the path's longest listed prefix, and the shape there."""
        for length in range(len(path), -1, -1):
            if path[:length] in self._schemas:
                schema = self._schemas[path[:length]]
                return length, [] if schema is None else [self._graph(schema).root]
        return 0, []

    def _graph(self, schema: SchemaGraph | dict[str, Any]) -> SchemaGraph:
        if isinstance(schema, SchemaGraph):
            return schema
        if id(schema) not in self._graphs:
            self._graphs[id(schema)] = SchemaGraph(schema)
        return self._graphs[id(schema)]


def check_expression(sources: Sources, expression: Expression, wanted_type: str = "") -> list[Finding]:
    """Paths that the sources lack, and operands or a result that can never have the type needed."""
    inference = Inference(sources, expression)
    inference.expect(expression.tree, (wanted_type.replace("integer", "number"),) if wanted_type else ())
    return inference.findings[:MAX_REPORTED]


class Inference:
    """An operand that only may be of the wrong type passes, since the expression may guard it."""

    def __init__(self, sources: Sources, expression: Expression, location: Path = ()) -> None:
        self.findings: list[Finding] = []
        self._sources = sources
        self._text = expression.text
        self._location = location

    def expect(self, term: Term, kinds: Collection[str]) -> Shape:
        return self._demand(self.shape_of(term), kinds, term.column)

    def shape_of(self, term: Term) -> Shape:
        match term:
            case Literal():
                return of_types(
                    {"integer", "number"} if (name := type_of(term.value)) == "number" else {name}
                )
            case ListOf():
                return of_types(ARRAY, items=either([self.shape_of(item) for item in term.items]))
            case Lookup():
                length, shape = self._sources.locate(term.path)
                return self._follow(shape, term.path[length:], term.path[:length], term.column)
            case Selection():
                trail = term.subject.path if isinstance(term.subject, Lookup) else ()
                return self._follow(self.shape_of(term.subject), term.steps, trail, term.column)
            case Call():
                return self._call(term)
            case Minus():
                self.expect(term.operand, NUMBER)
                return of_types(NUMBER)
            case Not():
                self.expect(term.operand, BOOLEAN)
            case Logic():
                for operand in term.operands:
                    self.expect(operand, BOOLEAN)
            case Comparison():
                self._comparison(term)
            case _:
                return self._calculation(cast(Calculation, term))
        return of_types(BOOLEAN)

    def _follow(self, shape: Shape, steps: tuple[Step, ...], trail: tuple[Step, ...], column: int) -> Shape:
        for step in steps:
            inner = step_into(shape, -1 if step is EACH else step)
            if inner is None and len(self.findings) >= MAX_REPORTED:
                return []
            if inner is None:
                advice = "" if step is EACH else nearest_field(shape, step)
                message = f"the source has no field {_written((*trail, *steps))}{advice}"
                violation = Violation("", "a field of the source", abridged(self._text), message)
                self._add("unknown-path", violation, column)
                return []
            shape = inner
        return of_types(ARRAY, items=shape) if EACH in steps else shape

    def _call(self, call: Call) -> Shape:
        function = FUNCTIONS[call.name]
        shapes = [self.expect(term, function.parameter(index)) for index, term in enumerate(call.arguments)]
        if function.item_kind:
            for term, shape in zip(call.arguments, shapes, strict=True):
                if kinds_of(shape) - {"null"} == {"array"}:
                    self._demand(any_item(shape), (function.item_kind,), term.column)
        match call.name:
            case "if":
                return either(shapes[1:])
            case "default" if call.arguments[1] == ListOf(0, ()) and kinds_of(shapes[0]) - {"null"} == {
                "array"
            }:
                # An empty list has no items to blur what is known of the others.
                return without_null(shapes[0])
            case "default":
                return either([without_null(shapes[0]), shapes[1]])
            case "first" | "last":
                return of_types(ARRAY, items=any_item(shapes[0]))
            case "compact":
                return of_types(ARRAY, items=without_null(any_item(shapes[0])))
            case "contains":
                self._search(shapes[0], shapes[1], ("string", "array"), call.arguments[1].column)
        return of_types({function.result})

    def _comparison(self, term: Comparison) -> None:
        if term.operator == "in":
            part, whole = self.expect(term.left, PRESENT), self.expect(term.right, ("array", "string"))
            self._search(whole, part, STRING, term.left.column)
        else:
            kinds = () if term.operator in ("==", "!=") else NUMBER_OR_STRING
            self._alike(self.expect(term.left, kinds), self.expect(term.right, kinds), term.column)

    def _search(self, whole: Shape, part: Shape, kinds_in_text: Collection[str], column: int) -> None:
        kinds = kinds_of(whole) - {"null"}
        if kinds == {"string"}:
            self._demand(part, kinds_in_text, column)
        elif kinds == {"array"}:
            self._alike(part, any_item(whole), column)

    def _alike(self, left: Shape, right: Shape, column: int) -> None:
        # Anything may be compared with null, since any path may be missing.
        if kinds_of(left) - {"null"}:
            self._demand(left, kinds_of(right) - {"null"}, column)

    def _calculation(self, term: Calculation) -> Shape:
        left, column = self.shape_of(term.first), term.first.column
        for operation in term.operations:
            kinds = NUMBER_OR_STRING if operation.operator == "+" else NUMBER
            sides = [self._demand(left, kinds, column), self.expect(operation.operand, kinds)]
            usable = [kinds_of(side).intersection(kinds) for side in sides]
            if {"string"} in usable:
                left = of_types(STRING)
            else:
                left = of_types(NUMBER) if usable == [{"number"}, {"number"}] else []
            column = operation.column
        return left

    def _demand(self, shape: Shape, kinds: Collection[str], column: int) -> Shape:
        """The shape, or after a mismatch anything, so that one mistake is reported once."""
        types = common_types(shape)
        if not kinds or not types or types == ALL_TYPES or not kinds_of(shape).isdisjoint(kinds):
            return shape
        self._add("type-mismatch", mismatch(type_names(types), type_names(kinds)), column)
        return []

    def _add(self, kind: str, violation: Violation, column: int) -> None:
        self.findings.append(Finding(kind, self._location, violation.message, column, violation))


def _written(steps: Iterable[Step]) -> str:
    text = ""
    for step in steps:
        name = "[*]" if step is EACH else field_name([step])
        text += name if name.startswith("[") or not text else f".{name}"
    return text
