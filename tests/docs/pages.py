"""The manual's pages, as a Markdown parser sees them."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __repr__(self):
        return f"{self.page}:{self.line}"

    def commands(self):
        """Those of a shell block. One goes on over a backslash or an open quote."""
        commands, command = [], ""
        for line in self.text.replace("\\\n", " ").splitlines(keepends=True):
            command += line
            try:
                words = shlex.split(command, comments=True)
            except ValueError:
                continue
            commands += [command.strip()] if words else []
            command = ""
        assert not command, f"{self} leaves a quote open"
        return commands


class Page:
    def __init__(self, path):
        self.path, self.name = path, path.relative_to(ROOT).as_posix()

    @cached_property
    def tokens(self):
        return MarkdownIt().enable("table").parse(self.path.read_text())

    @cached_property
    def blocks(self):
        fences = (token for token in self.tokens if token.type == "fence")
        return [Block(self.name, fence.map[0] + 1, fence.info, fence.content) for fence in fences]

    def block(self, words):
        found = [block for block in self.blocks if words in block.text]
        assert len(found) == 1, f"{len(found)} blocks of {self.name} have {words!r}"
        return found[0]

    def inline_code(self):
        return [span.content for span in _spans(self.tokens) if span.type == "code_inline"]

    def links(self, tables_only=False):
        tokens = self.tokens
        if tables_only:
            tokens = [tokens[place + 1] for place, token in enumerate(tokens) if token.type == "td_open"]
        return [span.attrs[key] for span in _spans(tokens) for key in ("href", "src") if key in span.attrs]

    def anchors(self):
        """As GitHub makes them of the headings."""
        starts = (place for place, token in enumerate(self.tokens) if token.type == "heading_open")
        return {
            re.sub(r"[^\w -]", "", self.tokens[at + 1].content.lower()).replace(" ", "-") for at in starts
        }


def _spans(tokens):
    return [span for token in tokens for span in token.children or ()]


_FILES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/**/*.md")]
PAGES = {page.name: page for page in map(Page, sorted(_FILES)) if "node_modules" not in page.path.parts}
