"""Phrases that several commands print."""

from collections.abc import Mapping, Sequence
from typing import Any

from waypost.v1.errors_pb2 import Error


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def describe_error(error: Error) -> str:
    """Empty for an unset error."""
    return error.reason and f"{error.reason}: {error.message}"


def count_problems(problems: Sequence[object]) -> str:
    return f"The flow has {counted(len(problems), 'problem')}."


def describe_problem(problem: Mapping[str, Any]) -> str:
    place = problem.get("location") or "/"
    if column := problem.get("column"):
        place += f", column {column}"
    if node_id := problem.get("node_id"):
        place += f" (node {node_id})"
    return f"{place}: {problem['message']} [{problem['code']}]"
