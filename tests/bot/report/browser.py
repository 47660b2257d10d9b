"""Headless Chromium, and the picture of the report. To remake that:

python -m tests.bot.report.browser docs/report.png
"""

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    "--disable-gpu", "--disable-quic", "--no-first-run",
    "--disable-background-networking", "--disable-component-update", "--disable-sync",
]  # fmt: skip
MARKS = ".trace path, .heatmaplayer image"
BLANK = f"plots => plots.filter(plot => !plot.querySelector('{MARKS}')).map(plot => plot.ariaLabel)"
OVERFLOW = "document.documentElement.scrollWidth - innerWidth"
SMALL_TARGETS = """[...document.querySelectorAll("button, select, input, a")]
    .filter(each => each.offsetWidth && Math.min(each.offsetWidth, each.offsetHeight) < 44)
    .map(each => each.outerHTML)"""
PLACE = """(plot, time) => {
    const area = plot.querySelector(".nsewdrag").getBoundingClientRect();
    const [from, to] = plot.layout.xaxis.range.map(millisecondsOf);
    return { x: area.left + (area.width * (millisecondsOf(time) - from)) / (to - from), y: area.top + area.height / 2 };
}"""


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


def load(tab, path):
    tab.goto(path.as_uri())
    tab.wait_for_selector("html[data-drawn]", timeout=120_000)


def place(plot, time):
    """Where a time is on the screen."""
    plot.scroll_into_view_if_needed()
    return plot.evaluate(PLACE, time)


def drag(plot, start, end):
    """From one time to another: with a finger on a touch screen, else with the mouse."""
    tab, (first, last) = plot.page, (place(plot, time) for time in (start, end))
    before = plot.evaluate("plot => String(plot.layout.xaxis.range)")
    if tab.evaluate("navigator.maxTouchPoints"):
        session = tab.context.new_cdp_session(tab)
        for kind, points in ("touchStart", [first]), ("touchMove", [last]), ("touchEnd", []):
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    else:
        tab.mouse.move(**first)
        tab.mouse.down()
        tab.mouse.move(**last, steps=3)
        tab.mouse.up()
    tab.wait_for_function(
        "([plot, was]) => String(plot.layout.xaxis.range) != was", arg=[plot.element_handle(), before]
    )


def picture(destination):
    """The top of the sample's report, down to the equity chart."""
    import bot
    import data
    from bot.report.pages import comparison_page
    from bot.research.significance import trials

    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        os.environ["SINNBOT_HOME"] = folder  # an empty trial log
        tab = browser.new_page(viewport={"width": 1000, "height": 800})
        load(tab, comparison_page(Path(folder, "report.html"), bot.compare(data.load())))
        last = tab.get_by_label("Equity", exact=True).bounding_box()
        clip = {"x": 0, "y": 16, "width": 1000, "height": last["y"] + last["height"]}
        tab.screenshot(path=destination, full_page=True, clip=clip)
        trials.write()


if __name__ == "__main__":
    picture(sys.argv[1])
