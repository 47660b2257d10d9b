"""A real browser, for the reports and the dashboard."""

import importlib.util

import pytest

from tests.bot.report.browser import CHROMIUM, chromium
from tests.conftest import missing

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True, "color_scheme": "dark"},
}


@pytest.fixture(scope="module")
def browser():
    if not (CHROMIUM and importlib.util.find_spec("playwright")):
        missing("needs chromium on PATH, and playwright")
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser, request):
    """On a desktop, unless parametrised with a screen. Fails the test on an error, or a request to another host."""
    tab, complaints = browser.new_page(**SCREENS[getattr(request, "param", "desktop")]), []

    def logged(message):
        if not message.text.startswith("Failed to load resource"):  # as when a test stops its server
            complaints.append(message.text)

    def asked(request):
        if not (request.is_navigation_request() or request.url.startswith(("data:", "blob:", "http://127.0.0.1:"))):
            complaints.append(request.url)

    tab.on("console", logged)
    tab.on("pageerror", lambda error: complaints.append(error))
    tab.on("request", asked)
    tab.set_default_timeout(30_000)
    yield tab
    tab.close()
    assert complaints == []
