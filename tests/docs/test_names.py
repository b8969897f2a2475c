"""What the manual names is there: commands, flags, make targets, settings, metrics, routes and methods."""

import itertools
import re
from collections import defaultdict

import pytest

import waypost
from tests.docs.pages import PAGES, ROOT
from tests.release.surface import facts

FACTS = [line.split() for line in facts()]
SETTINGS = {words[1] for words in FACTS if words[0] == "config"}
ROUTES = [words[1:] for words in FACTS if words[0] == "route"]
# The flags of curl, pip and the conformance kit that the pages speak of.
FOREIGN_FLAGS = {"--data-binary", "--editable", "--requirements", "--values"}


def command_flags():
    """The flags of each command, by its words after `waypost`."""
    connecting = {words[3] for words in FACTS if words[:3] == ["command", "that", "connects"]}
    flags = defaultdict(lambda: {"--help"})
    for words in (words[2:] for words in FACTS if words[:2] == ["command", "waypost"]):
        name = tuple(itertools.takewhile(re.compile(r"(?!-|needs$|takes$|connects$)").match, words))
        flags[name] |= connecting if words[-1] == "connects" else {word for word in words if word[0] == "-"}
    return dict(flags)


COMMANDS = command_flags()
PROGRAM_FLAGS = {
    flag
    for file in (*ROOT.glob("perf/**/*.py"), ROOT / "tests/chaos/__main__.py")
    for flag in re.findall(r'\(\s*"(--[a-z-]+)"', file.read_text())
}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", text))


def is_command(text):
    """`text` follows `waypost`. As in the pages, `a|b` stands for either word."""
    words, names = text.split(), [()]
    while words and re.fullmatch(r"[a-z][a-z|-]*", words[0]) and any(_is_group(name) for name in names):
        choices = words.pop(0).split("|")
        names = [(*name, choice) for name in names for choice in choices]
    return all(name in COMMANDS and flags_in(text) <= COMMANDS[name] for name in names)


def _is_group(name):
    return any(other[:-1] == name for other in COMMANDS if other)


def is_setting(key):
    """A page writes a name of the user's choice in capitals, or gives an example of one."""
    parts = key.split(".")
    return any(
        len(known) >= len(parts) and all(one in ("*", part) for one, part in zip(known, parts, strict=False))
        for known in (setting.split(".") for setting in SETTINGS)
    )


def is_variable(name):
    if "__" in name:
        return is_setting(name.removeprefix("WAYPOST_").lower().replace("__", "."))
    return ["variable", name] in FACTS


def is_metric(name):
    return any(words[:2] == ["metric", name.removesuffix("_total")] for words in FACTS)


def is_route(verb, path):
    patterns = (
        words[-1] if len(words) == 1 else words[1] for words in ROUTES if words[0] == verb or not words[1:]
    )
    return any(re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", pattern), path) for pattern in patterns)


def named(pattern, blocks=True):
    """Each page with each match in its inline code and, unless `blocks` is false, in its blocks."""
    found = []
    for page in PAGES.values():
        pieces = page.inline_code()
        for block in page.blocks if blocks else ():
            pieces += block.commands() if block.language == "sh" else [block.text]
        found += [(page.name, match) for piece in pieces for match in re.findall(pattern, piece)]
    assert found
    return found


def test_commands_and_their_flags():
    # One ends where a comment, a substitution or another command starts.
    commands = named(r"(?:^|\$\(|^# |: |^[A-Z_]+=\S+ )waypost ((?:(?! [#|&]|\$\(|\)|\n).)+)")
    assert [(page, text) for page, text in commands if not is_command(text)] == []


def test_commands_that_leave_out_the_programs_name():
    first_words = "|".join({name[0] for name in COMMANDS if name})
    commands = named(rf"^(?:{first_words}) [a-zA-Z\[-].*", blocks=False)
    assert [(page, text) for page, text in commands if not is_command(text)] == []


def test_flags_that_stand_alone():
    known = FOREIGN_FLAGS.union(PROGRAM_FLAGS, *COMMANDS.values())
    assert [(page, text) for page, text in named(r"^--.*", blocks=False) if flags_in(text) - known] == []


def test_the_page_on_the_command_line_has_every_command():
    manual = PAGES["docs/cli.md"].path.read_text()
    rows = [row for row in manual.splitlines() if row.startswith("| `")]
    missing = [
        name
        for name in COMMANDS
        if not _is_group(name)
        and not any(all(re.search(rf"\b{word}\b", row) for word in name) for row in rows)
    ]
    assert missing == []


def test_make_targets_and_benchmarks():
    def targets(page):
        files = [ROOT / "Makefile", *PAGES[page].path.parent.glob("Makefile")]
        return [target for file in files for target in re.findall(r"^([\w-]+):", file.read_text(), re.M)]

    calls = named(r"(?:^|&& )make ((?:[a-z][\w-]* ?)+)")
    assert [(page, words) for page, words in calls if not set(words.split()) <= set(targets(page))] == []
    modules = [(page, ROOT / name.replace(".", "/")) for page, name in named(r"python -m (perf[\w.]*)")]
    assert [one for one in modules if not (one[1].is_dir() or one[1].with_suffix(".py").exists())] == []
    options = named(r"(?:make (?:bench|load|chaos) ARGS=|python -m perf).*")
    assert [(page, text) for page, text in options if flags_in(text) - PROGRAM_FLAGS] == []


def test_settings_and_variables():
    sections = "|".join({setting.split(".")[0] for setting in SETTINGS})
    keys = named(rf"^(?:config\.)?((?:{sections})(?:\.\w+)+)(?:$|:)", blocks=False)
    assert [(page, key) for page, key in keys if not (is_setting(key) or key.endswith(".py"))] == []
    assert [(page, name) for page, name in named(r"WAYPOST_[A-Z_0-9]+") if not is_variable(name)] == []


def test_metrics():
    metrics = named(r"\bwaypost_(?!broker\b|sdk\b)[a-z_]+")
    assert [(page, name) for page, name in metrics if not is_metric(name)] == []


def test_the_manual_has_every_metric_and_header():
    named_metrics = {name.removesuffix("_total") for _, name in named(r"\bwaypost_[a-z_]+")}
    assert {words[1] for words in FACTS if words[0] == "metric"} - named_metrics == set()
    headers = {
        words[3] if words[2] == "reads" else words[5] for words in ROUTES if {"reads", "sends"} & {*words}
    }
    assert headers - set(PAGES["docs/api.md"].inline_code()) == set()


def test_routes():
    routes = named(r"^(GET|HEAD|POST|PUT|PATCH|DELETE) (/v1/[^\s?]+)")
    assert [one for one in routes if not is_route(one[1][0].replace("HEAD", "GET"), one[1][1])] == []


def test_the_table_of_the_sdks_methods():
    table = PAGES["docs/sdk.md"].path.read_text().partition("| Area | Methods |")[2].partition("\n\n")[0]
    methods = {name for name in dir(waypost.Client) if not name.startswith("_")}
    assert set(re.findall(r"`(\w+)`", table)) == methods - {"close"}


@pytest.mark.parametrize(
    "text", ["backup", "tasks send", "tasks get|send ID", "tasks submit a --no-such", "serve --token T"]
)
def test_a_wrong_command_is_found(text):
    assert not is_command(text)


def test_other_wrong_names_are_found():
    assert not (is_setting("limits.bytes") or is_setting("server.port.number"))
    assert not (is_variable("WAYPOST_URL") or is_metric("waypost_calls_total"))
    assert not (is_route("PUT", "/v1/tasks") or is_route("GET", "/v1/tasks/ID/parts"))
