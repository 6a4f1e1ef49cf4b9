import os
import shutil

import pytest
from picture_data import AWKWARD, awkward_fit

from nbfast.report import bulk_report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")


@pytest.fixture
def page():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--no-sandbox"] * is_root)
        yield browser.new_page()
        browser.close()


def test_a_report_of_60000_genes_sorts_and_searches_offline(page, tmp_path):
    from playwright.sync_api import expect

    fit = awkward_fit(60_000)
    table, path = fit.results(), tmp_path / "report.html"
    path.write_text(bulk_report(fit, [table], AWKWARD), encoding="utf-8")
    assert path.stat().st_size < 2_500_000
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    status, search = page.get_by_role("status"), page.get_by_role("searchbox")
    ids, symbols = (page.locator(f".genes td:nth-child({column})") for column in (1, 2))
    expect(status).to_have_text("1–15 of 60,000", timeout=30_000)
    expect(ids.first).to_have_text(table["pvalue"].idxmin())

    for first in (table["log2FoldChange"].idxmin(), table["log2FoldChange"].idxmax()):
        page.get_by_role("button", name="log2 FC").click()
        expect(ids.first).to_have_text(first)
    page.get_by_role("button", name="Mean count").click(click_count=2)
    expect(ids.first).to_have_text(table["baseMean"].idxmax())
    page.get_by_role("button", name="Next").click()
    expect(status).to_have_text("16–30 of 60,000")

    search.fill("sym599")
    expect(status).to_have_text("1–15 of 111")
    expect(symbols.first).to_have_text("Sym599")
    search.fill("G59999, Sym12345")
    expect(ids).to_have_text(["g12345", "g59999"])
    for name in AWKWARD:
        search.fill(name)
        expect(symbols).to_have_text([name])
    search.fill("nothing")
    expect(status).to_have_text("No gene matches.")
    search.fill("")
    page.get_by_role("combobox").select_option("up")
    expect(status).to_have_text(f"1–15 of {table.summary().up}")

    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
    assert page.evaluate("window.hit") is None
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
