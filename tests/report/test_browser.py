import math
import os
import shutil

import pandas as pd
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
        page = browser.new_context(offline=True, viewport={"width": 1280, "height": 900}).new_page()
        complaints, requests = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        yield page
        assert page.evaluate("window.hit") is None
        assert [text for text in complaints if "willReadFrequently" not in str(text)] == []
        assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [page.url]
        browser.close()


def open_report(page, path):
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-ready]")


def point_at(page, figure, x, y):
    """Move the pointer to a place in a plot's own units, and return it."""
    plot = page.locator(f"{figure} .plot")
    plot.scroll_into_view_if_needed()
    place = plot.evaluate(
        """(element, [x, y]) => {
            const view = views.get(element), box = view.el.getBoundingClientRect();
            return [box.x + view.frame.x_scale.compute(x), box.y + view.frame.y_scale.compute(y)];
        }""",
        [x, y],
    )
    page.mouse.move(*place, steps=3)
    return place


def drawn(page, figure, renderer, column):
    script = "(element, [k, name]) => [...views.get(element).model.renderers[k].data_source.data[name]]"
    return page.locator(f"{figure} .plot").evaluate(script, [renderer, column])


def test_a_report_of_60000_genes_sorts_and_searches_offline(page, tmp_path):
    from playwright.sync_api import expect

    fit = awkward_fit(60_000)
    table, path = fit.results(), tmp_path / "report.html"
    path.write_text(bulk_report(fit, [table], AWKWARD), encoding="utf-8")
    assert path.stat().st_size < 5_000_000
    open_report(page, path)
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
    page.get_by_label("Which genes to show").select_option("up")
    expect(status).to_have_text(f"1–15 of {table.summary().up}")

    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4


def test_plots_and_table_answer_to_the_pointer_and_text_stays_text(page, tmp_path):
    from playwright.sync_api import expect

    fit = awkward_fit()
    table, counts = fit.results(), fit.normalized_counts()
    fit.report(tmp_path / "report.html", title=AWKWARD[0])
    open_report(page, tmp_path / "report.html")
    expect(page.locator("h1")).to_have_text(AWKWARD[0])

    heading, gene = page.locator(".counts h3"), table.iloc[1]
    place = point_at(page, ".ma", gene["baseMean"], gene["log2FoldChange"])
    expect(page.locator(".bk-tooltip-content").get_by_text(AWKWARD[1]).first).to_be_visible()
    page.mouse.click(*place)
    expect(heading).to_contain_text(AWKWARD[1])
    assert drawn(page, ".counts", 2, "y") == pytest.approx(counts[gene.name].to_numpy() + 0.5, rel=1e-3)

    gene = table.loc[table["pvalue"].idxmin()]
    page.mouse.click(*point_at(page, ".volcano", gene["log2FoldChange"], -math.log10(gene["pvalue"])))
    expect(heading).to_contain_text(gene.name)
    page.get_by_role("searchbox").fill("Sym25")
    page.locator(".genes tbody tr").first.click()
    expect(heading).to_have_text("Sym25 (g25)")
    assert drawn(page, ".counts", 2, "y") == pytest.approx(counts["g25"].to_numpy() + 0.5, rel=1e-3)

    with page.expect_download() as download:
        page.locator(".genes .download").click()
    saved = pd.read_csv(download.value.path(), sep="\t", index_col=0)
    assert set(saved.index) == {"g25", *(f"g25{k}" for k in range(10))}
    assert saved.loc["g25", "log2 FC"] == pytest.approx(table.loc["g25", "log2FoldChange"], abs=0.01)

    scores = fit.pca().scores
    page.locator("#components select").nth(1).select_option(index=2)
    assert drawn(page, "#components", 1, "x") == pytest.approx(scores["PC3"].to_numpy(), abs=0.01)
    point_at(page, "#components", *scores[["PC3", "PC2"]].iloc[0])
    expect(page.locator(".bk-tooltip-content").get_by_text(AWKWARD[0]).first).to_be_visible()

    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("document.documentElement.scrollWidth <= 375")
