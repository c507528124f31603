"""The manual covers the product, and its links lead somewhere."""

import re

import pytest
import typer

from healthlib.bundle import ROOT
from healthlib.cli import app
from healthlib.model.catalogue import PUBLIC

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readme_lists_every_command_and_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [name for name in typer.main.get_command(app).commands if f"`{name}" not in readme] == []
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_every_metric_is_described():
    text = (ROOT / "docs" / "checks.md").read_text(encoding="utf-8")
    assert [name for name in PUBLIC if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor


def test_the_files_named_for_developers_exist():
    named = re.findall(r"`(\w+/[\w/.-]*)`", (ROOT / "docs" / "development.md").read_text(encoding="utf-8"))
    assert len(named) > 30
    assert [path for path in named if not ((ROOT / path).exists() or (ROOT / "healthlib" / path).exists())] == []
