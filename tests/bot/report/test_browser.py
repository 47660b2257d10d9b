"""The pages in a real browser: offline, without errors, and with every chart drawn."""

import re

import pandas as pd
import pytest

import bot
import data
from bot.report.pages import backtest_page, comparison_page, sweep_page
from tests.bot.report.browser import BLANK, OVERFLOW, SMALL_TARGETS, drag, load, place
from tests.bot.report.reading import ODD_NAMES, oddly_named
from tests.commands import sinnbot
from tests.markets import bars_of, random_walks

LINE_COLOURS = "lines => lines.map(line => line.style.stroke)"
X_RANGE = "plot => plot.layout.xaxis.range"
ON_BOTH = pytest.mark.parametrize("tab", ["desktop", "phone"], indirect=True)


@pytest.mark.parametrize(
    ("command", "charts"),
    [(["compare"], 16), (["sweep", "crossover", "--grid", "fast=5,10", "--grid", "slow=20,40", "--workers", 1], 3)],
)
def test_every_chart_is_drawn_and_fits_a_phone(tab, tmp_path, command, charts):
    assert sinnbot(*command, "--end", "2002-06-28", "--out", tmp_path / "page.html").code == 0
    tab.set_viewport_size({"width": 375, "height": 700})
    load(tab, tmp_path / "page.html")
    plots = tab.locator(".plot:visible")
    assert (plots.count(), plots.evaluate_all(BLANK)) == (charts, [])
    assert tab.evaluate(OVERFLOW) == 0
    assert tab.evaluate(SMALL_TARGETS) == []


def test_names_stay_text_and_the_controls_work(tab, tmp_path):
    load(tab, comparison_page(tmp_path / "page.html", bot.compare(["rise-fall", "crossover"], oddly_named())))
    assert sorted(tab.get_by_label("Profit by symbol").locator(".xtick").all_text_contents()) == sorted(ODD_NAMES)

    tab.locator("label", has_text="Symbol").locator("select").select_option(index=1)
    tab.locator(".choice .plot:visible .js-line").wait_for()
    assert tab.locator(".choice .plot:visible").evaluate_all(BLANK) == []

    lines = tab.get_by_label("Equity", exact=True).locator(".js-line")
    before = lines.count()
    tab.get_by_role("button", name="crossover").first.click()
    assert lines.count() == before - 1

    with tab.expect_download() as download:
        tab.locator("[data-file='performance.csv']").click()
    assert list(pd.read_csv(download.value.path())["strategy"][:2]) == ["rise-fall", "crossover"]


def test_one_bar_draws_without_errors(tab, tmp_path):
    load(tab, comparison_page(tmp_path / "page.html", bot.compare(["hold", "rise-fall"], bars_of(A=[100]))))
    assert tab.get_by_label("Equity", exact=True).evaluate_all(BLANK) == []


def test_charts_follow_dark_mode_and_print_light(tab, tmp_path):
    page = backtest_page(tmp_path / "page.html", bot.backtest("hold", bars_of(A=[100, 101, 102])))
    load(tab, page)
    light = tab.locator(".js-line").evaluate_all(LINE_COLOURS)
    tab.emulate_media(color_scheme="dark")
    load(tab, page)
    assert tab.locator(".js-line").evaluate_all(LINE_COLOURS) != light
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert tab.locator(".js-line").evaluate_all(LINE_COLOURS) == light


def figure(tab, title):
    return tab.locator(f'figure[data-title="{title}"]')


def column(table, name):
    index = table.locator("th").all_text_contents().index(name)
    return table.locator(f"tbody td:nth-child({index + 1})").all_text_contents()


def point_at(plot, time):
    """The text that then shows."""
    tab, where = plot.page, place(plot, time)
    if tab.evaluate("navigator.maxTouchPoints"):
        tab.touchscreen.tap(**where)
    else:
        tab.mouse.move(**where)
    plot.locator(".hoverlayer text", has_text=time).first.wait_for(timeout=10_000)
    return " ".join(plot.locator(".hoverlayer text").all_text_contents())


@ON_BOTH
def test_a_zoomed_chart_has_every_day_exactly_and_stays_zoomed(tab, tmp_path):
    found = bot.compare(["rise-fall", "hold"], data.load())
    load(tab, comparison_page(tmp_path / "page.html", found))
    chart = figure(tab, "Equity")
    plot, reset = chart.locator(".plot"), chart.get_by_role("button", name="Reset zoom")
    whole = plot.evaluate(X_RANGE)
    assert not reset.is_visible()
    drag(plot, "2008-01-01", "2009-06-01")
    drag(plot, "2008-09-25", "2008-11-01")
    shown = point_at(plot, "2008-10-09")
    assert "Thu 2008-10-09" in shown
    assert all(f"{name} : {each.equity['2008-10-09']:,.2f}" in shown for name, each in found.all_results.items())

    zoom = plot.evaluate(X_RANGE)
    chart.get_by_role("button", name="hold").click()
    chart.get_by_role("button", name="vol-target").click()
    tab.set_viewport_size({"width": 700, "height": 600})
    tab.wait_for_function("plot => plot.layout.width == plot.offsetWidth", arg=plot.element_handle())
    assert plot.evaluate(X_RANGE) == zoom
    inside = found.results["rise-fall"].equity[zoom[0] : zoom[1]]
    low, high = (10**end for end in plot.evaluate("plot => plot.layout.yaxis.range"))
    assert 0.97 * inside.min() < low < inside.min() < inside.max() < high < 1.03 * inside.max()
    assert len(plot.locator(".ytick").all_text_contents()) >= 3

    reset.click()
    reset.wait_for(state="hidden")
    assert plot.evaluate(X_RANGE) == whole


@ON_BOTH
def test_every_trade_can_be_sorted_filtered_saved_and_explained(tab, tmp_path):
    result = bot.backtest("rise-fall", random_walks(0, 2500, 12), set={"rise": 0.02, "fall": 0.025})
    trades, symbol = result.trades, result.bars.symbols[-1]
    load(tab, backtest_page(tmp_path / "page.html", result))
    table = figure(tab, "Trades of rise-fall")
    assert table.locator(".count").text_content() == f"{len(trades):,} rows"
    assert 1000 < len(trades) < 3000
    table.get_by_role("button", name="Profit").click()
    table.locator("[aria-sort=ascending]").wait_for()
    assert column(table, "Profit") == [f"{profit:,.2f}" for profit in sorted(trades["profit"])[:1000]]
    table.locator(".scroll").evaluate("box => box.scrollTop = box.scrollHeight")
    table.locator("tbody tr").nth(1000).wait_for()

    tab.locator(".filters select").select_option(symbol)
    own = trades[trades["symbol"] == symbol]
    table.get_by_text(f"{symbol}: {len(own)} of").wait_for()
    assert column(table, "Profit") == [f"{profit:,.2f}" for profit in sorted(own["profit"])]
    assert set(column(table, "Exit reason")) - {"open"} == {"fell 2.5% from its high"}
    with tab.expect_download() as download:
        table.get_by_role("button", name="CSV").click()
    assert sorted(pd.read_csv(download.value.path())["profit"]) == sorted(trades["profit"])

    plot, sold = figure(tab, f"Price of {symbol}").locator(".plot"), own["exit_time"].iloc[len(own) // 2]
    plot.locator(".js-line").wait_for()
    for days in 400, 15:
        drag(plot, *(f"{sold + pd.Timedelta(days=side * days):%Y-%m-%d}" for side in (-1, 1)))
    assert re.search(
        rf"Sold on \w+ {sold:%Y-%m-%d} at [\d.,]+:fell 2.5% from its high", point_at(plot, f"{sold:%Y-%m-%d}")
    )


@pytest.mark.parametrize("tab", ["phone"], indirect=True)
def test_tables_can_be_read_on_a_phone(tab, tmp_path):
    load(tab, backtest_page(tmp_path / "page.html", bot.backtest("rise-fall", data.load())))
    table = figure(tab, "Trades of rise-fall")
    assert table.get_by_text("Scrolls sideways").is_visible()
    assert len({len(text.partition(".")[2]) for text in column(table, "Entry price")}) == 1
    name = table.locator("tbody td").first
    left = name.bounding_box()["x"]
    table.locator(".scroll").evaluate("box => box.scrollLeft = 400")
    assert name.bounding_box()["x"] == left
    statistics = figure(tab, "Performance")
    assert not statistics.get_by_text("Scrolls sideways").is_visible()
    named = statistics.locator("tbody tr").last.locator("td[data-name]")
    labels = named.evaluate_all("cells => cells.map(cell => getComputedStyle(cell, '::before').content)")
    assert labels == ['"rise-fall"', '"hold"', '"vol-target"']


def test_the_heat_map_names_its_settings_and_marks_the_best(tab, tmp_path):
    sweep = bot.sweep("crossover", random_walks(0), {"fast": [5, 10], "slow": [20, 40, 60]}, workers=1)
    load(tab, sweep_page(tmp_path / "page.html", sweep))
    plot = figure(tab, "Sharpe ratio by setting").locator(".plot")
    plot.scroll_into_view_if_needed()
    star = plot.locator(".annotation").bounding_box()
    tab.mouse.move(star["x"] + star["width"] / 2, star["y"] - 5)
    assert (
        plot.locator(".hoverlayer text").text_content().startswith("slow={slow}fast={fast}Sharpe".format(**sweep.best))
    )


@ON_BOTH
def test_the_next_close_is_on_the_first_screen(tab, tmp_path):
    assert sinnbot("forecast", "--end", "2002-06-28", "--out", tmp_path / "page.html").code == 0
    load(tab, tmp_path / "page.html")
    row = figure(tab, "Latest forecasts").locator("tbody tr").first.bounding_box()
    assert row["y"] + row["height"] < tab.viewport_size["height"]
