import shutil
from contextlib import contextmanager

import pytest

from benchmark_core.report.board import Leaderboard

playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        yield chromium
        chromium.close()


@contextmanager
def opened(browser, folder, **options):
    """The page, which must log nothing, raise nothing, open no alert and request nothing else."""
    url, events = (folder / "index.html").as_uri(), []
    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(str(event)))
        page.on("request", lambda request: events.append(request.url))
        page.goto(url)
        yield page
    assert [event for event in events if not event.startswith("data:")] == [url]


@pytest.fixture(scope="module")
def site(result, tmp_path_factory):
    cells = (("V1", "all"), ("V1", "edge"), ("V2", "all"))
    results = []
    for where in ({"cells": cells}, {"dataset": "dogs"}):
        results += [
            result("gabor", (0.5, 0.1, 0.3), family="wavelet", **where),
            result("sta", (0.4, None, 0.2), family="classical", **where),
            result("net", (0.3, 0.4, 0.1), layer="best", **where),
            result("net", (0.2, 0.2, 0.4), layer="one", **where),
        ]
    results.append(result("gabor", 0.5, "toy", family="wavelet", simulated=True))
    folder = tmp_path_factory.mktemp("site")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("V1BENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        Leaderboard(results).write(folder)
    return folder


def names(page):
    return page.locator("main table").first.locator("tbody th").all_text_contents()


def titles(page):
    return page.locator(".ranking h2").all_text_contents()


def drawn_images(page):
    playwright.expect(page.locator("main img[src]").first).to_be_attached()
    return page.evaluate("Promise.all([...document.images].map(i => i.decode().then(() => i.alt)))")


def test_columns_sort(browser, site):
    with opened(browser, site) as page:
        page.select_option("[name=dataset]", "dogs")
        assert names(page) == ["gabor", "sta", "net:best", "net:one"]
        assert page.locator(".score").first.text_content() == "0.500"
        for column, order in (
            ("RDM match, fixed", ["net:best", "net:one", "gabor", "sta"]),
            ("RDM match, fixed", ["gabor", "net:one", "net:best", "sta"]),
            ("Model", ["gabor", "net:best", "net:one", "sta"]),
        ):
            page.get_by_role("button", name=column).click()
            assert names(page) == order


def test_filters(browser, site):
    with opened(browser, site) as page:
        real = ["Overall, real recordings", "cats, V1", "cats, V2", "dogs, V1"]
        assert titles(page) == [*real, "toy, V1 SIMULATED DATA"]
        page.select_option("[name=area]", "V2")
        assert titles(page) == ["cats, V2"]
        page.select_option("[name=area]", "V1")
        page.select_option("[name=subset]", "edge")
        assert titles(page) == ["cats, V1, subset edge"]
        page.select_option("[name=dataset]", "dogs")  # which has no such subset
        assert titles(page) == ["dogs, V1"]
        page.select_option("[name=family]", "net")
        assert names(page) == ["net:best", "net:one"]
        page.uncheck("[name=layers]")
        assert names(page) == ["net:best"]
        page.fill("[name=search]", "gabor")
        assert "No scores match" in page.text_content("main")


def test_a_model_shows_how_to_reproduce_it_and_any_two_can_be_plotted(browser, site):
    with opened(browser, site) as page:
        page.select_option("[name=dataset]", "dogs")
        page.select_option("[name=up]", "net:one")
        assert "net:one is higher for 0 of 24 units" in page.text_content(".scatter")
        assert page.locator(".scatter circle").count() == 24
        assert len(drawn_images(page)) == 4
        page.get_by_role("button", name="sta", exact=True).click()
        for fact in ("size=31", "Hubel (1959)", "12 s", "v1bench run -m sta -d dogs"):
            assert fact in page.text_content("dialog")


def test_it_fits_a_phone_in_light_and_dark(browser, site):
    papers = []
    for scheme in ("light", "dark"):
        phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": scheme}
        with opened(browser, site, **phone) as page:
            page.select_option("[name=dataset]", "cats")
            page.click("#guide summary")
            assert drawn_images(page)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
            papers.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert papers == ["rgb(255, 255, 255)", "rgb(20, 23, 26)"]


def test_awkward_names_stay_text(browser, result, awkward, tmp_path):
    where = {"dataset": awkward[1], "cells": ((awkward[0], "all"),)}
    results = [result(n, 0.9 - k / 10, family=n, **where) for k, n in enumerate(awkward)]
    Leaderboard(results).write(tmp_path)
    with opened(browser, tmp_path) as page:
        assert names(page) == awkward
        assert len(drawn_images(page)) == 4
        page.locator("tbody button").nth(1).click()
        assert page.text_content("dialog h2") == awkward[1]
        assert page.locator("script").count() == 2


def test_each_models_histograms_are_drawn_over_the_neurons(browser, tuned, awkward, tmp_path):
    results = [tuned(awkward[1], 0.8, [0, 20], awkward[0]), tuned("silent", 0, [0, 0], awkward[0])]
    Leaderboard(results).write(tmp_path)
    with opened(browser, tmp_path, viewport={"width": 360, "height": 700}) as page:
        first, second = (
            page.locator(".ranking .panels").first,
            page.locator(".ranking .panels").last,
        )
        neurons, units = (
            first.locator(path).evaluate("path => path.getBBox().height")
            for path in (".neurons", ".units")
        )
        assert neurons / units == pytest.approx(0.75)  # 30 of 40, beside 20 of 20
        assert "0.800, 20 units" in first.text_content()
        assert "no units" in second.text_content() and second.locator(".units").count() == 0
        assert page.locator(".ranking h3").all_text_contents() == [awkward[1], "silent"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.locator("tbody button").first.click()
        assert page.locator("dialog .panels svg").count() == 1
        assert page.locator("script").count() == 2


def test_100_models_on_10_datasets(browser, result, tmp_path):
    models = range(100)
    results = [result(f"m{m}", m / 150, f"set{d}") for m in models for d in range(10)]
    Leaderboard(results).write(tmp_path)
    assert (tmp_path / "index.html").stat().st_size < 3e6
    with opened(browser, tmp_path) as page:
        assert len(titles(page)) == 11
        page.get_by_role("button", name="Show all 100 models").first.click()
        assert names(page) == [f"m{m}" for m in reversed(models)]
        page.fill("[name=search]", "m42")
        assert page.locator("tbody th").all_text_contents() == ["m42"] * 11
