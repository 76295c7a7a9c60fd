"""The manual against the published results, its own links and its limit in words."""

import re
from pathlib import Path
from runpy import run_path

import pytest

ROOT = Path(__file__).parents[1]
TOOL = run_path(str(ROOT / "docs/update_tables.py"))
MANUAL = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/README.md")]


@pytest.mark.parametrize("page", TOOL["PAGES"], ids=lambda page: page.name)
def test_the_tables_are_those_of_the_published_results(page):
    text = page.read_text(encoding="utf-8")
    assert text == TOOL["in_step"](text), "run `python docs/update_tables.py`, and read the prose"
    edited = re.sub(r"\| \+\d", "| +99", text, count=1)
    assert TOOL["in_step"](edited) != edited


def test_every_table_of_the_findings_is_drawn():
    text = (ROOT / "docs/findings.md").read_text(encoding="utf-8")
    assert "\n|" not in TOOL["MARKED_TABLE"].sub("", text)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*MANUAL, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_manual_stays_short():
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in MANUAL) <= 15_000
