"""Reads a password. Other users can see a command line, so it never comes from there."""

import contextlib
import getpass
import signal
import sys
from collections.abc import Iterator

from waypost.errors import InvalidRequest


def read_password(*, is_new: bool) -> str:
    """From a hidden prompt at a terminal, and otherwise from the first line of standard input."""
    with _interruptible():
        password = _ask(is_new) if sys.stdin.isatty() else _first_line()
    if not password:
        raise InvalidRequest("No password was given. Type it at the prompt, or send it on standard input.")
    return password


def ask_hidden(prompt: str) -> str:
    with _interruptible():
        return getpass.getpass(prompt)


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """The event loop's own handler would leave a blocked read waiting after Ctrl-C."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _ask(is_new: bool) -> str:
    password = getpass.getpass("New password: " if is_new else "Password: ")
    if is_new and password and getpass.getpass("The same again: ") != password:
        raise InvalidRequest("The two passwords differ.")
    return password


def _first_line() -> str:
    try:
        return sys.stdin.buffer.readline().decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise InvalidRequest("The password is not UTF-8.") from None
