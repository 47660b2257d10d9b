"""The dashboard and the snapshot in a real browser."""

from datetime import timedelta

import pytest

from bot.cli.paper.run import write_page
from bot.report.dashboard.wording import shorten_timestamps
from tests.bot.paper.brokers.fake_alpaca import FakeAlpaca
from tests.bot.paper.world import HOLD, RISE_FALL, World, lively
from tests.bot.report.browser import BLANK, OVERFLOW, SMALL_TARGETS, drag, load, place
from tests.bot.web.serving import SECRET, served

LIVE = "live = true\n"
ON_BOTH = pytest.mark.parametrize("tab", ["desktop", "phone"], indirect=True)


def drawn(tab):
    tab.wait_for_selector("html[data-drawn]")
    assert tab.locator(".plot").evaluate_all(BLANK) == []
    assert tab.evaluate(OVERFLOW) == 0
    if tab.evaluate("navigator.maxTouchPoints"):
        assert tab.evaluate(SMALL_TARGETS) == []


@ON_BOTH
def test_from_the_overview_to_a_day_s_reasons_and_a_confirmed_command(tab, tmp_path):
    world = World(tmp_path, lively(0, 20), LIVE + RISE_FALL)
    with world.daemon():
        world.live(range(20))
    with served(world) as address:
        tab.goto(address)
        drawn(tab)
        tab.get_by_role("link", name="main").click()
        tab.wait_for_url("**/account?*")
        drawn(tab)
        tab.get_by_role("link", name="S1").first.click()
        tab.wait_for_url("**/symbol?*")
        drawn(tab)
        for row in 6, 11:
            where = place(tab.locator(".plot"), world.label(row))
            (tab.touchscreen.tap if tab.evaluate("navigator.maxTouchPoints") else tab.mouse.click)(**where)
            tab.locator(".facts", has_text=f"After the close of{world.label(row)}").wait_for()
            assert f"close {world.bars.close[row, 1]:,.2f}" in tab.locator(".facts").text_content()
        drag(tab.locator(".plot"), world.label(3), world.label(15))

        tab.get_by_role("link", name="Flatten S1").click()
        tab.get_by_label("Secret").fill(SECRET)
        assert world.sql("SELECT * FROM commands") == []
        tab.get_by_role("button", name="Flatten").click()
        tab.get_by_text("Recorded flatten S1 for main").wait_for()
    assert world.status()["accounts"]["main"]["kept_out"] == ["S1"]


def test_it_follows_the_daemon_through_a_late_feed_and_its_death_and_says_when_it_cannot(tab, tmp_path):
    world = World(tmp_path, lively(0, 12), LIVE + HOLD)
    world.live(range(9))
    with served(world) as address:
        with world.serving(running=True) as service:  # which ends without a clean stop
            service.wake()
            tab.goto(address)
            drawn(tab)
            assert "The daemon is running." in tab.get_by_role("status").text_content()
            drag(tab.locator(".plot"), world.label(2), world.label(6))
            zoom = tab.locator(".plot").evaluate("plot => plot.layout.xaxis.range")
            world.publish(9)
            world.after_close(9)
            service.wake()
            tab.get_by_text(f"{world.equity():,.2f}").wait_for()  # by itself
            tab.get_by_role("button", name="Reset zoom").wait_for()
            assert tab.locator(".plot").evaluate("plot => plot.layout.xaxis.range") == zoom

            world.after_close(10, minutes=300)
            problems = service.wake()
            tab.evaluate("update()")
            shown = tab.locator(".unwell").text_content()
            assert problems and all(shorten_timestamps(text) in shown for text in problems.values())
        tab.evaluate("update()")
        assert "is not running" in (health := tab.locator(".unwell").text_content()) and "died" in health
    tab.evaluate("update()")
    assert "Not updating" in tab.get_by_role("alert").text_content()
    assert not tab.locator(".health").is_visible()


@pytest.mark.parametrize("tab", ["phone"], indirect=True)
def test_an_account_at_alpaca_behind_a_login(tab, tmp_path):
    with FakeAlpaca() as alpaca:
        world = World(tmp_path, lively(0, 4), LIVE + HOLD, alpaca)
        world.live(range(3))
    with served(world, names=["bot.example"]) as address:
        tab.goto(f"{address}/account?account=main")
        tab.get_by_label("Secret").fill(SECRET)
        tab.get_by_role("button", name="Log in").click()
        drawn(tab)
        assert "alpaca broker" in tab.locator(".subtitle").text_content()
        assert sorted(tab.locator('[data-title="Positions of main"] td a').all_text_contents()) == ["S0", "S1", "S2"]


@pytest.mark.parametrize(("days", "stale"), [(0.5, False), (42, True)])
def test_the_snapshot_tells_by_the_browsers_clock_that_it_is_stale(tab, tmp_path, days, stale):
    world = World(tmp_path, lively(0, 3), f'{LIVE}page = "page.html"\n{HOLD}')
    with world.serving(running=True, write_page=write_page) as service:
        for _ in world.moments(range(3)):
            service.wake()
    tab.clock.set_fixed_time(world.clock.now() + timedelta(days=days))
    load(tab, tmp_path / "page.html")
    assert tab.get_by_text("out of date").is_visible() == stale
    assert tab.get_by_text("The daemon was running").is_visible() != stale
    assert tab.locator(".plot").evaluate_all(BLANK) == []
    assert tab.locator("a:not([href^='#'])").count() == 0
