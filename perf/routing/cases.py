"""The skills and queries of the evaluation, and their split into two halves."""

from hashlib import sha256
from pathlib import Path
from typing import Literal, NamedTuple

from ruamel.yaml import YAML

from waypost import Skill

Half = Literal["tuning", "held-out"]

_LANGUAGES = ("zh", "en")
_DATA = YAML(typ="safe").load(Path(__file__).with_name("cases.yaml"))

SKILLS = [
    Skill(skill_id, entry["description"], name=entry["name"], tags=entry["tags"])
    for skill_id, entry in _DATA["skills"].items()
]


class Case(NamedTuple):
    query: str
    skill_id: str
    """Empty if no skill serves the query."""
    languages: str
    """The query's, then the skill's."""


def cases(half: Half) -> list[Case]:
    found = []
    for language in _LANGUAGES:
        for skill_id, entry in _DATA["skills"].items():
            pair = f"{language} → {'en' if entry['description'].isascii() else 'zh'}"
            found += [Case(query, skill_id, pair) for query in _share(entry[language], half)]
        found += [Case(query, "", "") for query in _share(_DATA["unserved"][language], half)]
    return found


def _share(queries: list[str], half: Half) -> list[str]:
    """By hash, so that nobody chooses which queries are held out."""
    return sorted(queries, key=lambda query: sha256(query.encode()).digest())[half == "held-out" :: 2]
