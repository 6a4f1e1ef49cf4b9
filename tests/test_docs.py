"""The manual's examples run, its links lead somewhere, and its API page is current."""

import re
import runpy
from pathlib import Path

import matplotlib
import pytest

import nbfast

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "bench/README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = ["bulk", "trust", "mixed", "cells", "scale", "from-deseq2"]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in WITH_EXAMPLES)])
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    exec(compile("\n".join(examples), page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", [page for page in PAGES if page.exists()], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_api_page_is_current_and_complete():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert text == runpy.run_path(str(ROOT / "docs/make_api.py"))["page"]()
    assert [name for name in nbfast.__all__ if f"### `{name}" not in text] == []
