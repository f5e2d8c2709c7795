"""The manual's links lead somewhere, and its reference matches the code."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support import reference

CHECKOUT = Path(__file__).parents[2]
README = CHECKOUT / "README.md"
PAGES = sorted(CHECKOUT.glob("docs/**/*.md"))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    parts = (part for token in tokens(page) for part in token.children or ())
    targets = (part.attrs.get("href") or part.attrs.get("src") for part in parts)
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    parsed = tokens(page)
    titles = (parsed[i + 1].content for i, t in enumerate(parsed) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_every_link_finds_its_file_and_heading(page):
    for link in links(page):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert {str(page.relative_to(CHECKOUT)) for page in PAGES} <= set(links(README))


def test_the_reference_is_current_and_explains_everything():
    for name, text in reference.pages().items():
        published = (reference.FOLDER / name).read_text()
        assert published == text, "run `uv run python -m tests.support.reference`"
        assert not re.findall(r"^.*\|  \|$", text, re.MULTILINE), "give these a description"
