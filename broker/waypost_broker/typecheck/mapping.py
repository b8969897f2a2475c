"""The static checks of mappings and expressions: for flows, and for a mapping between two schemas."""

import json
from typing import Any

from waypost_broker.expressions.mapping import compile_mapping
from waypost_broker.expressions.rules import OVERLAP, key_path
from waypost_broker.schemas.graph import SchemaGraph
from waypost_broker.schemas.nodes import possible
from waypost_broker.schemas.validation import Violation
from waypost_broker.schemas.wording import MAX_REPORTED, Path, abridged, field_name
from waypost_broker.typecheck.findings import Finding
from waypost_broker.typecheck.fit import check_fit
from waypost_broker.typecheck.inference import Sources, check_expression

__all__ = ["Finding", "Sources", "check_expression", "check_fit", "check_mapping"]


def check_mapping(source: dict[str, Any], target: dict[str, Any], mapping: dict[str, Any]) -> list[Violation]:
    """Here `$` is the source itself. Each violation is named by its target field."""
    graph = SchemaGraph(target)
    mapping = _with_declared_names_quoted(mapping, graph)
    faults: list[tuple[Path, str, int]] = []
    compiled = compile_mapping(mapping, lambda *fault: faults.append(fault), allow_root=True)
    findings = check_fit(Sources({(): source}), graph, compiled)
    unknown = {finding.location for finding in findings if finding.kind == "unknown-field"}
    violations = [
        _as_violation(mapping, location, message, column)
        for location, message, column in faults[:MAX_REPORTED]
        if message != OVERLAP or location not in unknown
    ]
    return [*violations, *(finding.violation for finding in findings if finding.violation)][:MAX_REPORTED]


def _with_declared_names_quoted(mapping: dict[str, Any], target: SchemaGraph) -> dict[str, Any]:
    """A key that the target declares names that very field, even if it has dots or is `expr` or `const`."""
    declared = {name for node in possible([target.root]) for name in node.properties}
    quoted = {}
    for key, rule in mapping.items():
        literal = f"[{json.dumps(key, ensure_ascii=False)}]"
        is_special = key in ("expr", "const") or key_path(key) != (key,)
        quoted[literal if key in declared and is_special and literal not in mapping else key] = rule
    return quoted


def _as_violation(mapping: Any, location: Path, message: str, column: int) -> Violation:
    field = field_name(
        step for key in location for step in (key_path(key) if isinstance(key, str) else [key])
    )
    if message == OVERLAP:
        return Violation(field, "one mapping", abridged(location[-1]), message)
    if not column:
        return Violation(field, "a constant or an expression", None, message)
    for key in location:
        mapping = mapping[key]
    text = mapping["expr"] if isinstance(mapping, dict) else mapping
    return Violation(field, "an expression", abridged(text), f"{message} (column {column})")
