"""The document that every benchmark writes, its schema, and the work that flows do on it."""

import random
from collections.abc import Callable
from typing import Any

STEPS = 3
"""Of the flow that is compared with DBOS."""

AHEAD = {"ahead": True}
"""As a task's metadata: the agent reports its artifact, waits until that is stored, and then completes."""

SCHEMA_NAME = "loan_application_v1"
SCHEMA = f"""
type: {SCHEMA_NAME}
fields:
  - {{name: applicant_id, type: string, required: true, pattern: "^A[0-9]+$"}}
  - {{name: round, type: integer, required: true, min: 0}}
  - {{name: amount, type: number, required: true, min: 0, max: 1000000}}
  - {{name: stage, type: string, required: true, enum: [received, checked, scored]}}
  - name: address
    type: object
    required: true
    fields:
      - {{name: city, type: string, required: true}}
      - {{name: postcode, type: string, required: true}}
  - {{name: flags, type: array, items: {{type: string}}}}
  - {{name: notes, type: string}}
"""

_NOTES = ("Income was checked against the last three statements and agrees with the form. " * 6)[:434]


def document(number: int, version: int) -> dict[str, Any]:
    """600 bytes of compact JSON, give or take the digits of the version."""
    return {
        "applicant_id": f"A{number:08}",
        "round": version,
        "amount": 12500.5,
        "stage": "checked",
        "address": {"city": "杭州", "postcode": "310000"},
        "flags": ["first_loan", "salaried"],
        "notes": _NOTES,
    }


def sized_documents(size: int) -> Callable[[int, int], dict[str, Any]]:
    """Like `document`, filled to `size` bytes with 50-byte items, each of which is validated and scanned."""
    words, chance = _NOTES.split(), random.Random(size)
    # Shuffled, or the database would compress it to almost nothing.
    flags = [" ".join(chance.choices(words, k=20))[:47] for _ in range((size - 600) // 50)]
    return lambda number, version: document(number, version) | {"flags": ["first_loan", "salaried", *flags]}


def step(given: dict[str, Any]) -> dict[str, Any]:
    """The work of one node or step: the document's next version."""
    return {**given, "round": given["round"] + 1}
