"""The pages in a real browser: offline, without errors, and with every chart drawn."""

import importlib.util

import pandas as pd
import pytest

import bot
from bot.report.pages import AccountStatus, comparison_page, status_page
from tests.bot.report.browser import CHROMIUM, chromium, load
from tests.bot.report.reading import ODD_NAMES, oddly_named
from tests.commands import sinnbot
from tests.conftest import missing
from tests.markets import bars_of

MARKS = ".trace path, .heatmaplayer image"
BLANK = f"plots => plots.filter(plot => !plot.querySelector('{MARKS}')).map(plot => plot.ariaLabel)"
OVERFLOW = "document.documentElement.scrollWidth - innerWidth"
LINE_COLOURS = "lines => lines.map(line => line.style.stroke)"


@pytest.fixture(scope="module")
def browser():
    if not (CHROMIUM and importlib.util.find_spec("playwright")):
        missing("needs chromium on PATH, and playwright")
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser):
    """Fails the test if the page logs anything or asks for anything but itself."""
    tab, complaints = browser.new_page(), []
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)
    tab.on("request", lambda request: request.is_navigation_request() or complaints.append(request.url))
    yield tab
    tab.close()
    assert [each for each in complaints if not str(each).startswith(("data:", "blob:"))] == []


@pytest.mark.parametrize(
    ("command", "charts"),
    [(["compare"], 17), (["sweep", "crossover", "--grid", "fast=5,10", "--grid", "slow=20,40", "--workers", 1], 3)],
)
def test_every_chart_is_drawn_and_fits_a_phone(tab, tmp_path, command, charts):
    assert sinnbot(*command, "--end", "2002-06-28", "--out", tmp_path / "page.html").code == 0
    tab.set_viewport_size({"width": 375, "height": 700})
    load(tab, tmp_path / "page.html")
    plots = tab.locator(".plot:visible")
    assert (plots.count(), plots.evaluate_all(BLANK)) == (charts, [])
    assert tab.evaluate(OVERFLOW) == 0


def test_names_stay_text_and_the_controls_work(tab, tmp_path):
    load(tab, comparison_page(tmp_path / "page.html", bot.compare(["rise-fall", "crossover"], oddly_named())))
    assert sorted(tab.get_by_label("Profit by symbol").locator(".xtick").all_text_contents()) == sorted(ODD_NAMES)

    tab.locator("label", has_text="Symbol").locator("select").select_option(index=1)
    assert tab.locator(".choice .plot:visible").evaluate_all(BLANK) == []

    lines = tab.get_by_label("Equity", exact=True).locator(".js-line")
    before = lines.count()
    tab.get_by_role("button", name="crossover").first.click()
    assert lines.count() == before - 1

    with tab.expect_download() as download:
        tab.locator("[download='performance.csv']").click()
    assert list(pd.read_csv(download.value.path())["strategy"][:2]) == ["rise-fall", "crossover"]


def test_one_bar_draws_without_errors(tab, tmp_path):
    load(tab, comparison_page(tmp_path / "page.html", bot.compare(["hold", "rise-fall"], bars_of(A=[100]))))
    assert tab.get_by_label("Equity", exact=True).evaluate_all(BLANK) == []


def test_charts_follow_dark_mode_and_print_light(tab, tmp_path):
    equity = pd.Series([1000.0, 1010.0], pd.date_range("2024-01-02", periods=2))
    page = status_page(tmp_path / "page.html", [AccountStatus("main", "neural", equity, 0)])
    load(tab, page)
    light = tab.locator(".js-line").evaluate_all(LINE_COLOURS)
    tab.emulate_media(color_scheme="dark")
    load(tab, page)
    assert tab.locator(".js-line").evaluate_all(LINE_COLOURS) != light
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert tab.locator(".js-line").evaluate_all(LINE_COLOURS) == light
