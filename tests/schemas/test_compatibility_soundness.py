"""Random schemas and data, with the validator as the judge of what the comparison claims."""

import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from waypost_broker.schemas.compatibility import incompatibilities
from waypost_broker.schemas.engine import compile_schema
from waypost_broker.schemas.safety import check_json_schema
from waypost_broker.schemas.validation import Validator

NAMES = ["a", "b"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
SCALARS = [None, True, False, -1, 0, 1, 1.0, 1.5, 2, 3, "", "a", "ab", "b"]
SIZES = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"]
BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]


def random_value(rng, depth=2):
    kind = rng.randrange(3) if depth else 0
    if kind == 0:
        return rng.choice(SCALARS)
    if kind == 1:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return {name: random_value(rng, depth - 1) for name in rng.sample(NAMES, rng.randrange(3))}


def random_rule(rng, depth):
    def inner():
        return {"$ref": "#"} if rng.random() < 0.15 else random_schema(rng, depth - 1)

    def beside():
        return random_schema(rng, depth - 1)

    rules = [
        lambda: {"type": rng.choice(TYPES)},
        lambda: {"type": rng.sample(TYPES, 3)},
        lambda: {"enum": [random_value(rng, 1) for _ in range(3)]},
        lambda: {rng.choice(SIZES): rng.randrange(3)},
        lambda: {rng.choice(BOUNDS): rng.choice([0, 1, 1.5, 2])},
        lambda: rng.choice(
            [{"multipleOf": 0.5}, {"multipleOf": 2}, {"pattern": "^a"}, {"uniqueItems": True}]
        ),
        lambda: rng.choice([{"required": ["a"]}, {"required": ["b"]}, {"dependentRequired": {"a": ["b"]}}]),
    ]
    nested_rules = [
        lambda: {"properties": {rng.choice(NAMES): inner()}},
        lambda: {"patternProperties": {rng.choice(["^a", "."]): inner()}},
        lambda: {rng.choice(["items", "additionalProperties", "contains", "propertyNames"]): inner()},
        lambda: {rng.choice(["items", "additionalProperties"]): False},
        lambda: {"prefixItems": [inner()]},
        lambda: {rng.choice(["allOf", "anyOf", "oneOf"]): [beside(), beside()]},
        lambda: {rng.choice(["anyOf", "oneOf"]): [beside(), beside()]},
        lambda: rng.choice([{"not": beside()}, {"if": beside(), "then": beside()}]),
    ]
    return rng.choice(rules + nested_rules if depth else rules)()


def random_schema(rng, depth):
    return {key: rule for _ in range(rng.randrange(1, 4)) for key, rule in random_rule(rng, depth).items()}


def subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        for keyword, held in schema.items():
            if keyword in ("properties", "patternProperties"):
                held = list(held.values())
            if keyword not in ("enum", "dependentRequired"):
                for part in held if isinstance(held, list) else [held]:
                    yield from subschemas(part)


def edited(rng, schema):
    schema = copy.deepcopy(schema)
    part = rng.choice(list(subschemas(schema)))
    if rng.random() < 0.5:
        del part[rng.choice(list(part))]
    else:
        part.update(random_rule(rng, 1))
    return schema


def declaring_every_name(schema):
    """The same schema, but with no field left undeclared at any depth that random data reaches."""
    declarations = {}
    for _ in range(3):
        declarations = {"properties": dict.fromkeys(NAMES, declarations), "items": declarations}
    return {**schema, "allOf": [*schema.get("allOf", []), declarations]}


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(st.randoms(use_true_random=True))
def test_data_valid_under_the_source_is_valid_under_a_compatible_target(rng):
    original = random_schema(rng, 2)
    source, target = rng.sample([original, edited(rng, original)], 2)
    source = declaring_every_name(source)
    check_json_schema(source)
    check_json_schema(target)
    if incompatibilities(source, target) == []:
        in_source, in_target = compile_schema(source).is_valid, compile_schema(target).is_valid
        values = [random_value(rng) for _ in range(200)]
        assert [value for value in values if in_source(value) and not in_target(value)] == []


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.randoms(use_true_random=True))
def test_every_refusal_is_explained(rng):
    schema = random_schema(rng, 2)
    validator = Validator(schema)
    for _ in range(20):
        for violation in validator.violations(random_value(rng)):
            assert "schema" not in str(violation.expected)
