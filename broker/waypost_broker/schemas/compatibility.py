"""Finds why data that is valid under one schema might be refused by another.

An empty answer is a proof, under one assumption: a field that the source does not declare is absent.
Ignoring a rule of the source only widens it, which is safe. Every rule of the target must be shown to hold.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import msgspec

from waypost_broker.schemas.engine import DRAFT_4
from waypost_broker.schemas.equivalence import same_rules
from waypost_broker.schemas.graph import ASSERTED_TYPES, SchemaGraph
from waypost_broker.schemas.nodes import (
    ALL_TYPES,
    Node,
    at,
    certain,
    common_types,
    declared_defaults,
    exact,
    possible,
    type_of,
)
from waypost_broker.schemas.wording import MAX_REPORTED, demand, field_name, listed, shown, type_names

_MAX_STEPS = 500_000
_MAX_DEPTH = 64

# Each bound: its side (1 for lower, -1 for upper), and the keywords that limit the same quantity there.
_BOUNDS = {
    **dict.fromkeys(("minimum", "exclusiveMinimum"), (1, ("minimum", "exclusiveMinimum"))),
    **dict.fromkeys(("maximum", "exclusiveMaximum"), (-1, ("maximum", "exclusiveMaximum"))),
    **{keyword: (1, (keyword,)) for keyword in ("minLength", "minItems", "minProperties")},
    **{keyword: (-1, (keyword,)) for keyword in ("maxLength", "maxItems", "maxProperties")},
}
# Keywords that hold only when the source repeats them: the type that they constrain, if only one.
_OPAQUE_GROUPS = {
    ("not",): None,
    ("if", "then", "else"): None,
    ("contains", "minContains", "maxContains"): "array",
    ("propertyNames",): "object",
    ("contentEncoding", "contentMediaType"): "string",
}
_UNEVALUATED = {"object": "unevaluatedProperties", "array": "unevaluatedItems"}
_FINITE_TYPES: dict[str, list[Any]] = {"null": [None], "boolean": [True, False]}


class Incompatibility(msgspec.Struct, frozen=True):
    field: str
    message: str
    fixed_by_default: bool = False
    """The field may be missing, and `fill_defaults` with the target would supply it."""


def incompatibilities(source: dict[str, Any], target: dict[str, Any]) -> list[Incompatibility]:
    try:
        reasons = _Comparison(SchemaGraph(source), SchemaGraph(target)).run()
    except _TooComplex:
        return [Incompatibility("$", "cannot be shown compatible: the schemas are too complex to compare")]
    return [
        Incompatibility(reason.field.removeprefix(".") or "$", reason.message, reason.fixed_by_default)
        for reason in reasons
    ]


class _TooComplex(Exception):
    pass


@dataclass(frozen=True, slots=True)
class _Reason:
    message: str
    field: str = ""
    """Relative to the value being compared, so that a result can be reused at any place."""
    fixed_by_default: bool = False


def _below(step: str, reasons: Iterable[_Reason]) -> Iterator[_Reason]:
    return (replace(reason, field=step + reason.field) for reason in reasons)


def _field_step(name: str) -> str:
    step = field_name([name])
    return step if step.startswith("[") else f".{step}"


def _unproven(keyword: str) -> _Reason:
    return _Reason(f"cannot be shown compatible: the target's {keyword} differs from the source's")


_Question = tuple[frozenset[Node], frozenset[Node], frozenset[str]]


class _Comparison:
    """Throughout, `sources` and `targets` are lists of nodes that all apply to one value."""

    def __init__(self, source: SchemaGraph, target: SchemaGraph) -> None:
        self._source = source
        self._target = target
        self._refuses_whole_floats = target.draft == DRAFT_4 != source.draft
        self._integers_agree = (target.draft == DRAFT_4) == (source.draft == DRAFT_4)
        self._answers: dict[_Question, list[_Reason]] = {}
        self._open_questions: dict[_Question, bool] = {}
        """Each question being answered, and whether its answer was assumed meanwhile."""
        self._steps = 0

    def run(self) -> list[_Reason]:
        if self._same(self._source.root, self._target.root):
            return []
        return self._compare([self._source.root], [self._target.root])

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS or len(self._open_questions) > _MAX_DEPTH:
            raise _TooComplex

    def _same(self, source: Node, target: Node) -> bool:
        return self._integers_agree and same_rules(source, target, self._spend)

    def _compare(
        self, sources: list[Node], targets: list[Node], types: frozenset[str] = ALL_TYPES
    ) -> list[_Reason]:
        sources, targets = certain(sources), certain(targets)
        self._spend(1 + len(sources) + len(targets))
        types &= common_types(sources)
        if not types or not targets:
            return []
        question = (frozenset(sources), frozenset(targets), types)
        if question in self._answers:
            self._spend(len(self._answers[question]))
            return self._answers[question]
        if question in self._open_questions:
            # Data is finite, so recursive schemas agree if they agree on everything but the recursion.
            self._open_questions[question] = True
            return []
        self._open_questions[question] = False
        answered_before = len(self._answers)
        reasons = _first_distinct(self._reasons(sources, targets, types))
        if self._open_questions.pop(question) and reasons:
            # Whatever was concluded meanwhile may rest on an assumption that has just proved false.
            while len(self._answers) > answered_before:
                self._answers.popitem()
        self._answers[question] = reasons
        return reasons

    def _reasons(self, sources: list[Node], targets: list[Node], types: frozenset[str]) -> Iterator[_Reason]:
        if (values := self._finite_values(sources, types)) is not None:
            if refused := [value for value in values if not self._target_accepts(targets, value)]:
                yield _Reason(f"the source allows {listed(refused)}, which the target refuses")
            return
        if union := _undecided_union(sources):
            for branch in union:
                yield from self._compare([*sources, branch], targets, types)
            return
        accepted = common_types(targets)
        if not accepted:
            yield _Reason("the source allows it, but the target does not")
        elif types - accepted:
            allowed = "any type" if types == ALL_TYPES else type_names(types)
            yield _Reason(f"the source allows {allowed}, but the target takes only {type_names(accepted)}")
        shared = types & accepted
        for json_type in sorted(shared - {"integer"} if "number" in shared else shared):
            yield from self._of_type(sources, certain(targets, json_type), json_type)

    def _finite_values(self, sources: list[Node], types: frozenset[str]) -> list[Any] | None:
        """Every value that the source allows, if they can be listed."""
        options = next((node.options for node in sources if node.options is not None), None)
        if options is not None:
            values = [value for value in options.values() if type_of(value) in types]
        elif types <= _FINITE_TYPES.keys():
            values = [value for name in sorted(types) for value in _FINITE_TYPES[name]]
        else:
            return None
        self._spend(len(values) * len(sources))
        return [value for value in values if all(self._source.accepts(node, value) for node in sources)]

    def _target_accepts(self, targets: list[Node], value: Any) -> bool:
        self._spend(len(targets))
        spellings = [value, _with_whole_floats(value)] if self._refuses_whole_floats else [value]
        return all(self._target.accepts(node, spelling) for node in targets for spelling in spellings)

    def _of_type(self, sources: list[Node], targets: list[Node], json_type: str) -> Iterator[_Reason]:
        if json_type in _FINITE_TYPES:
            yield from self._compare(sources, targets, frozenset({json_type}))
            return
        for target in targets:
            self._spend(len(sources))
            if target.options is not None:
                options = listed(list(target.options.values()))
                yield _Reason(f"the target takes only {options}, but the source allows other values")
            if self._refuses_whole_floats and json_type == "integer" and "number" not in target.own_types:
                yield _Reason("the source allows integers written as 1.0, which a draft 4 target refuses")
            yield from _assertions(sources, target, json_type)
            yield from self._opaque_keywords(sources, target, json_type)
            for keyword, union in target.unions.items():
                if not self._union_holds(sources, target, keyword, union, json_type):
                    yield _Reason(
                        f"cannot be shown compatible with the alternatives of the target's {keyword}"
                    )
        if json_type == "object":
            yield from self._objects(sources, targets)
        elif json_type == "array":
            yield from self._arrays(sources, targets)

    def _opaque_keywords(self, sources: list[Node], target: Node, json_type: str) -> Iterator[_Reason]:
        for group, constrained_type in _OPAQUE_GROUPS.items():
            present = [name for name in group if name in target.others or name in target.other_assertions]
            applies = present and constrained_type in (None, json_type)
            if applies and not any(self._repeats(source, target, group) for source in sources):
                yield _unproven("/".join(present))
        keyword = _UNEVALUATED.get(json_type, "")
        if keyword in target.others and not any(self._same(source, target) for source in sources):
            yield _Reason(f"cannot be shown compatible: the schemas differ, and the target has {keyword}")

    def _repeats(self, source: Node, target: Node, keywords: Iterable[str]) -> bool:
        for keyword in keywords:
            ours, theirs = source.others.get(keyword), target.others.get(keyword)
            if not (self._same(ours, theirs) if ours and theirs else ours is theirs):
                return False
            if source.other_assertions.get(keyword) != target.other_assertions.get(keyword):
                return False
        return True

    def _union_holds(
        self, sources: list[Node], target: Node, keyword: str, union: list[Node], json_type: str
    ) -> bool:
        types = frozenset({json_type, "integer"} if json_type == "number" else {json_type})
        overlapping = [branch for branch in union if branch.types & types]
        if len(overlapping) == 1:
            # That branch is among the targets already.
            return True
        if any(self._same(source, target) for source in sources if keyword in source.unions):
            return True
        candidates = [branch for branch in overlapping if not self._excludes(sources, branch, json_type)]
        if keyword == "oneOf" and len(candidates) > 1:
            return False
        return any(not self._compare(sources, [branch], types) for branch in candidates)

    def _excludes(self, sources: list[Node], branch: Node, json_type: str) -> bool:
        """Whether a required tag field, such as `kind`, keeps all the source's objects out of the branch."""
        if json_type != "object":
            return False
        branch_nodes = certain([branch], "object")
        for name in _required(sources):
            self._spend(len(sources) + len(branch_nodes))
            tag_nodes = certain(at(sources, name))
            tags = self._finite_values(tag_nodes, common_types(tag_nodes))
            theirs = at(branch_nodes, name)
            if tags is not None and not any(
                all(self._target.accepts(node, tag) for node in theirs) for tag in tags
            ):
                return True
        return False

    def _arrays(self, sources: list[Node], targets: list[Node]) -> Iterator[_Reason]:
        prefix_length = max(len(node.prefix_items) for node in (*sources, *targets))
        longest = min((node.assertions.get("maxItems", math.inf) for node in sources), default=math.inf)
        for index in range(prefix_length + 1):
            items = at(sources, index)
            if index >= longest or not common_types(items):
                return
            step = "[]" if index == prefix_length else f"[{index}]"
            yield from _below(step, self._compare(_referents(items), _referents(at(targets, index))))

    def _objects(self, sources: list[Node], targets: list[Node]) -> Iterator[_Reason]:
        declaring = [*sources, *possible(part for node in sources for part in node.conditionals())]
        declared = _named_fields(declaring)
        has_catch_all = any(
            (rest := node.others.get("unevaluatedProperties")) and rest.types for node in declaring
        )

        def may_have(name: str) -> bool:
            self._spend(len(declaring) + len(targets))
            is_declared = name in declared or has_catch_all or at(declaring, name)
            return bool(is_declared and common_types(at(sources, name)))

        guaranteed = _required(sources)
        defaults = declared_defaults(targets)
        for name in _required(targets):
            if name not in guaranteed:
                status = "optional in" if may_have(name) else "absent from"
                fixed = name in defaults and self._target_accepts(at(targets, name), defaults[name])
                yield _Reason(f"required by the target, but {status} the source", _field_step(name), fixed)
        for name in declared | _named_fields(targets):
            if may_have(name):
                reasons = self._compare(_referents(at(sources, name)), _referents(at(targets, name)))
                yield from _below(_field_step(name), reasons)
        for target in targets:
            yield from _below(".*", self._unnamed_fields(sources, declaring, target))
            for trigger, names in target.dependent_required.items():
                promised = {name for node in sources for name in node.dependent_required.get(trigger, ())}
                for name in names:
                    if name not in guaranteed and name not in promised and may_have(trigger):
                        yield _Reason(
                            f"required by the target along with {shown(trigger)}", _field_step(name)
                        )
            for trigger, theirs in target.dependent_schemas.items():
                ours = [
                    node.dependent_schemas[trigger] for node in sources if trigger in node.dependent_schemas
                ]
                if may_have(trigger) and not any(self._same(node, theirs) for node in ours):
                    yield _unproven("dependentSchemas")

    def _unnamed_fields(self, sources: list[Node], declaring: list[Node], target: Node) -> Iterator[_Reason]:
        """Compare the fields that the source declares by pattern or as the values of a map."""
        rest = [target.additional_properties] if target.additional_properties else []
        any_rule = [*target.pattern_properties.values(), *rest]
        if not any_rule or any(_is_closed(node) for node in sources):
            return
        for node in declaring:
            self._spend(len(sources))
            same_patterns = (
                node in sources and node.pattern_properties.keys() == target.pattern_properties.keys()
            )
            for pattern, values in node.pattern_properties.items():
                yield from self._compare(
                    [values], [target.pattern_properties[pattern]] if same_patterns else any_rule
                )
            if node.additional_properties:
                yield from self._compare([node.additional_properties], rest if same_patterns else any_rule)
            if "unevaluatedProperties" in node.others:
                yield from self._compare([node.others["unevaluatedProperties"]], any_rule)


def _first_distinct(reasons: Iterable[_Reason]) -> list[_Reason]:
    """Reasons that a default cannot fix come first, so the cap never hides that there is one."""
    distinct = sorted(dict.fromkeys(reasons), key=lambda reason: reason.fixed_by_default)
    return distinct[:MAX_REPORTED]


def _referents(nodes: list[Node]) -> list[Node]:
    """Step through bare references, so that a recursion is recognised on its first return."""
    return [node.all_of[0] if node.written.keys() == {"$ref"} else node for node in nodes]


def _undecided_union(sources: list[Node]) -> list[Node] | None:
    chosen = set(sources)
    unions = (union for node in sources for union in node.unions.values())
    return next((union for union in unions if chosen.isdisjoint(union)), None)


def _required(nodes: list[Node]) -> dict[str, None]:
    return dict.fromkeys(name for node in nodes for name in node.required)


def _named_fields(nodes: list[Node]) -> dict[str, None]:
    return dict.fromkeys(
        name
        for node in nodes
        for names in (node.properties, node.required, *node.dependent_required.values())
        for name in names
    )


def _is_closed(node: Node) -> bool:
    rest = node.additional_properties
    return rest is not None and not rest.types and not node.pattern_properties


def _with_whole_floats(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_whole_floats(item) for item in value]
    if isinstance(value, dict):
        return {name: _with_whole_floats(member) for name, member in value.items()}
    return float(value) if type(value) is int and abs(value) <= 2**53 else value


def _assertions(sources: list[Node], target: Node, json_type: str) -> Iterator[_Reason]:
    whole = json_type == "integer"
    for keyword, limit in target.assertions.items():
        if ASSERTED_TYPES[keyword] != ("number" if whole else json_type):
            continue
        related = _BOUNDS[keyword][1] if keyword in _BOUNDS else (keyword,)
        ours = [
            (name, node.assertions[name]) for node in sources for name in related if name in node.assertions
        ]
        if keyword in _BOUNDS:
            always = {"minLength": 0, "minItems": 0, "minProperties": len(_required(sources))}
            implied = [(keyword, always[keyword])] if keyword in always else []
            needed = _tightness(keyword, limit, whole)
            holds = any(_tightness(name, bound, whole) >= needed for name, bound in (*ours, *implied))
        elif keyword == "multipleOf":
            steps = [step for _, step in ours] + ([1] if whole else [])
            holds = any(Fraction(exact(step)) % Fraction(exact(limit)) == 0 for step in steps)
        else:
            holds = (keyword, limit) in ours
        if not holds:
            theirs = f"in the target it must {demand(keyword, limit)}"
            if not ours:
                yield _Reason(f"{theirs}, and the source has no such rule")
            else:
                doubt = "cannot be shown compatible: " if keyword in ("pattern", "format") else ""
                yield _Reason(f"{doubt}{theirs}, but in the source it must {demand(*ours[0])}")


def _tightness(keyword: str, limit: float, whole: bool) -> tuple[Fraction | int, bool]:
    """Orders the bounds of one side, so that a greater one allows fewer values."""
    side, _ = _BOUNDS[keyword]
    bound = side * Fraction(exact(limit))
    exclusive = keyword.startswith("exclusive")
    if whole:
        return math.floor(bound) + 1 if exclusive else math.ceil(bound), False
    return bound, exclusive
