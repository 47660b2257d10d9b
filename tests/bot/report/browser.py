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


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


def load(tab, path):
    tab.goto(path.as_uri())
    tab.wait_for_selector("html[data-drawn]", timeout=120_000)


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
