"""Prints results for a person or, with --json, in the shape that REST gives them."""

import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from google.protobuf.message import Message

from waypost.errors import WaypostError
from waypost_broker import protojson
from waypost_broker.cli.wording import count_problems, describe_problem

# Control characters drive the terminal, and directional overrides reorder what it shows.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NOT_PLAIN = re.compile("[^\n -~]")
_UNWRAPPED_WIDTH = 1_000_000
_LABEL_WIDTH = 8


class Printer:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json

    def record(self, message: Message, only: Sequence[str] = ()) -> None:
        """One field to a line. JSON has all of them, whatever `only` names."""
        if self.as_json:
            print_json(protojson.encode(message))
        else:
            fields = protojson.to_plain(message)
            print_fields({name: _cell(fields, name) for name in only if name in fields} or fields)

    def listing(self, message: Message, field: str, columns: Sequence[str]) -> None:
        """The items of a repeated field, one to a row."""
        if self.as_json:
            print_json(protojson.encode(message))
        else:
            print_rows(protojson.to_plain(message)[field], columns, if_empty=f"No {field}.")
        if getattr(message, "next_page_token", ""):
            print_note(f"There are more {field}. Raise --limit to see them.")

    def line(self, message: Message, *words: Any) -> None:
        """The words stand for the message, unless JSON is wanted."""
        if self.as_json:
            print_json(protojson.encode_line(message))
        else:
            print_words(*words)

    def refusal(self, error: WaypostError) -> None:
        if self.as_json:
            sys.stderr.buffer.write(protojson.encode_refusal(error) + b"\n")
        else:
            print_refusal(error)


def print_json(document: bytes) -> None:
    sys.stdout.buffer.write(document + b"\n")
    sys.stdout.buffer.flush()


def print_words(*words: Any) -> None:
    print("  ".join(filter(None, map(_inline, words))), flush=True)


def print_fields(fields: Mapping[str, Any]) -> None:
    _print_table([], [(name, _block(value)) for name, value in fields.items() if value != []])


def print_detail(label: str, value: Any) -> None:
    """An indented line under a heading, if there is anything to say."""
    if text := _inline(value):
        print(f"  {label:<{_LABEL_WIDTH}}  {text}", flush=True)


def print_document(document: bytes) -> None:
    """All of it, as indented JSON of the same value, with escapes for characters that cannot be seen."""
    print(_NOT_PLAIN.sub(_visible, msgspec.json.format(document, indent=2).decode()), flush=True)


def print_note(text: str) -> None:
    print(_printable(text), file=sys.stderr)


def print_rows(items: Sequence[Mapping[str, Any]], columns: Sequence[str], if_empty: str) -> None:
    if items:
        _print_table(columns, [[_inline(_cell(item, column)) for column in columns] for item in items])
    else:
        print(if_empty)


def print_refusal(error: WaypostError) -> None:
    problems = error.details.get("problems", ())
    # The broker's message would repeat the first few problems.
    print_note(f"{error.reason}: {count_problems(problems) if problems else error.message}")
    for problem in problems:
        print_note(f"  {describe_problem(problem)}")
    for violation in error.details.get("violations", ()):
        print_note(f"  {violation['field']}: {violation['message']}")
    if error.http_status >= 500 and error.trace_id:
        print_note(f"  trace_id: {error.trace_id}")


def _cell(fields: Mapping[str, Any], name: str) -> Any:
    value = fields.get(name)
    return f"{value['reason']}: {value['message']}" if name == "error" and value else value


def _printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _visible(found: re.Match[str]) -> str:
    is_unseen = unicodedata.category(found[0])[0] in "CZ"
    return json.dumps(found[0])[1:-1] if is_unseen else found[0]


def _inline(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    if value is None or isinstance(value, str):
        return _printable(value or "")
    return _printable(msgspec.json.format(msgspec.json.encode(value), indent=0).decode())


def _block(value: Any) -> str:
    if isinstance(value, str):
        text = value.rstrip("\n")
    elif isinstance(value, list):
        text = "\n".join(map(_inline, value))
    else:
        text = msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
    return "\n".join(map(_printable, text.split("\n")))


def _print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    # Slow to import, and neither `serve` nor --json needs it.
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=bool(header))
    for title in header or ("", ""):
        table.add_column(title.upper(), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED_WIDTH)
    with console.capture() as capture:
        console.print(table)
    print(*(line.rstrip() for line in capture.get().removesuffix("\n").split("\n")), sep="\n", flush=True)
