"""Gathers what is wrong with a definition, so that its author learns all of it at once."""

from collections.abc import Sequence

from waypost.errors import InvalidFlow
from waypost.v1.flows_pb2 import FlowProblem
from waypost_broker import protojson

Place = tuple[str | int, ...]

_MAX_PROBLEMS = 200
_IN_MESSAGE = 3


def pointer(place: Place) -> str:
    return "".join(f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in place)[:1000]


class Problems:
    def __init__(self) -> None:
        self.found: list[FlowProblem] = []
        self.node_ids: Sequence[str] = ()
        self._unread: set[Place] = set()

    def add(self, code: str, place: Place, message: str, column: int = 0) -> None:
        follows_from_another = any(place[:length] in self._unread for length in range(len(place) + 1))
        if follows_from_another or len(self.found) == _MAX_PROBLEMS:
            return
        problem = FlowProblem(code=code, message=message, location=pointer(place), column=column)
        if problem not in self.found:
            self.found.append(problem)

    def unreadable(self, place: Place, message: str) -> None:
        """The value is left out, and nothing more is said of it."""
        self.add("bad-value", place, message)
        self._unread.add(place)

    def listed(self) -> list[FlowProblem]:
        for problem in self.found:
            match problem.location.split("/"):
                case ["", "nodes", index, *_] if int(index) < len(self.node_ids):
                    problem.node_id = self.node_ids[int(index)][:128]
        return self.found

    def raise_any(self) -> None:
        if problems := self.listed():
            first = " ".join(map(_sentence, problems[:_IN_MESSAGE]))
            rest = f" And {len(problems) - _IN_MESSAGE} more." if len(problems) > _IN_MESSAGE else ""
            raise InvalidFlow(
                f"The flow is invalid. {first}{rest}", problems=list(map(protojson.to_plain, problems))
            )


def _sentence(problem: FlowProblem) -> str:
    column = f", column {problem.column}" if problem.column else ""
    end = "" if problem.message.endswith((".", "?")) else "."
    return f"{problem.location or '/'}{column}: {problem.message}{end}"
