from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, ROOT


def leads_somewhere(page, link):
    parts = urlsplit(link)
    if parts.scheme:
        return True
    target = (page.path.parent / unquote(parts.path)).resolve() if parts.path else page.path
    if not (target.exists() and target.is_relative_to(ROOT)):
        return False
    return (
        not parts.fragment or unquote(parts.fragment) in PAGES[target.relative_to(ROOT).as_posix()].anchors()
    )


def test_every_link_leads_to_a_file_and_a_heading():
    links = [(page, link) for page in PAGES.values() for link in page.links()]
    assert links
    assert [f"{page.name}: {link}" for page, link in links if not leads_somewhere(page, link)] == []


@pytest.mark.parametrize("link", ["missing.md", "tasks.md#missing", "#missing", "../../README.md"])
def test_a_broken_link_is_found(link):
    assert not leads_somewhere(PAGES["docs/api.md"], link)


def test_the_readme_s_table_has_every_page():
    assert PAGES.keys() - set(PAGES["README.md"].links(tables_only=True)) == {"README.md"}
