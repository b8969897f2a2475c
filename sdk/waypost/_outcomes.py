"""How a handler ends its attempt without an output. Any other exception is retried."""

from dataclasses import dataclass

from waypost._content import Content, Message


@dataclass(frozen=True, slots=True)
class Reply:
    """Returned by a handler: completes the task with a message, which an A2A caller gets in its place."""

    content: Content | Message


class _Pause(Exception):
    def __init__(self, question: Content | Message) -> None:
        super().__init__(question)
        self.question = question


class InputRequired(_Pause):
    """Asks the caller a question. Once it is answered, the handler runs again with `task.answer`."""


class AuthRequired(_Pause):
    """Asks the caller for an authorisation. Once it is given, the handler runs again with `task.answer`."""


class Reject(Exception):
    """Declines the task, and says why."""


class PermanentFailure(Exception):
    """Fails the task with no further attempt."""
