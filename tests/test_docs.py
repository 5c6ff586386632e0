"""The manual's links and its generated pages. `make docs` checks the site that is built from them."""

import re
import runpy

from helpers import ROOT


def test_every_link_in_the_docs_leads_somewhere():
    """As the repository is browsed, where paths are not those of the site."""
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
                anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
                assert anchor in anchors, (page.name, target, anchor)


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_generated_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        current = (ROOT / "docs" / name).read_text("utf-8") == text  # spares pytest a very long diff
        assert current, f"docs/{name} is out of date: run `make docs`"
