"""The daemon on intraday bars, against simulations of both vendors."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import data
from bot.cli.paper.run import write_page
from tests.bot.paper.trading_day import SLIPPAGE, wealth
from tests.bot.paper.world import BUSY, HOLD
from tests.commands import sinnbot
from tests.data.readers.alpaca.fake_market_data import dividend
from tests.data.readers.vendors.exchange import assert_same, new_york

BREAKOUT = f"{Path(__file__).parents[3]}/examples/opening_range.py:breakout"


@pytest.mark.parametrize(
    ("feed", "first_wake", "fill_bar", "bars_late"),
    [("yahoo", "10:05:40", "10:10", 1), ("alpaca-iex", "10:05:40", "10:10", 1), ("alpaca", "10:20:40", "10:25", 4)],
)
def test_an_order_has_the_first_open_after_it_is_made_and_the_audit_prices_the_wait(
    day, feed, first_wake, fill_bar, bars_late
):
    world = day(feed, f"slippage_bps = 0\n{HOLD}")
    assert world.at(f"2024-11-26 {first_wake}") == {}
    world.run("2024-11-26 10:21" if feed == "alpaca" else "2024-11-26 10:06", "2024-11-26 11:00")
    cost = 0
    for time, symbol, shares, price in world.fills():
        opens = world.exchange.truth(symbol, 5, "2024-11-26 10:05", f"2024-11-26 {fill_bar}")["open"]
        assert (pd.Timestamp(time), price) == (opens.index[-1], opens.iloc[-1])
        cost += shares * (opens.iloc[-1] - opens.iloc[0])
    assert world.causes() == {"delay"}
    assert f"2 fills came {bars_late}.0 bars later" in (said := world.audit().causes["delay"])
    assert f"{'cost' if cost > 0 else 'gained'} {abs(cost):,.2f}," in said


def test_it_asks_for_nothing_by_night_or_on_a_holiday_and_sums_up_once_a_day(day):
    world = day("alpaca-iex", minutes=15)
    with world.daemon():
        world.run("2024-11-27 09:30", "2024-11-27 23:00")
        asked = len(world.alpaca_data.calls)
        for time in "2024-11-27 23:00", "2024-11-28 12:00", "2024-11-29 09:44":
            assert world.at(time) == {}
        assert len(world.alpaca_data.calls) == asked
        assert world.status()["next_run"] == "2024-11-29T14:45:35Z"
        assert len(data.stored("A", feed="alpaca-iex", interval="15m")) == 3 * 26
        world.run("2024-11-29 09:45", "2024-11-29 23:00")
    assert [title for title, _ in world.alerts] == [f"Summary for 2024-11-{day}" for day in (26, 27, 29)]
    closes, summary = dict(world.sql("SELECT time, equity_cents FROM equity")), world.alerts[-1][1]
    before, after = closes["2024-11-27T20:45:00"], closes["2024-11-29T17:45:00"]
    assert f"equity {after / 100:,.2f} ({(after - before) / 100:+,.2f})" in summary
    assert f"Fills in main: {sum(fill[0] > '2024-11-29' for fill in world.fills())}." in summary
    shown = sinnbot("paper", "trades", "--config", world.config_file).out
    assert "America/New_York" in shown and "2024-11-29 1" in shown and "T1" not in shown


def test_a_quiet_symbol_holds_up_nothing_and_a_feed_that_stops_is_reported_once(day):
    world = day("alpaca-iex", f"patience_minutes = 20\n{BUSY}")
    trades = world.exchange.trades
    trades["B"] = trades["B"].drop(trades["B"].loc[new_york("2024-11-26 10:15") : new_york("2024-11-26 10:40")].index)
    with world.daemon():
        world.run("2024-11-26 10:00", "2024-11-26 11:00")
        assert world.status()["accounts"]["main"]["time"] == "2024-11-26T15:55:00"
        world.alpaca_data.meddle = lambda path, query: "bars" in path and (200, {"bars": {}, "next_page_token": None})
        problems = [world.wake() for _ in world.times("2024-11-26 11:05", "2024-11-26 12:00")]
    assert [bool(each) for each in problems] == [False] * 4 + [True] * 8
    assert "no bars for 2024-11-26 11:55 America/New_York" in problems[-1]["feed"]
    assert world.titles("Problem") == ["Problem"]


def test_a_wrong_bar_and_a_dividend_that_is_listed_days_late_are_corrected(day):
    world = day("alpaca-iex", HOLD, dividends={("A", "2024-11-27"): 1.0})
    world.alpaca_data.actions, trades = [], world.exchange.trades
    right = trades["B"].copy()
    trades["B"].loc[new_york("2024-11-26 10:05"), ["open", "low"]] *= 0.99
    with world.daemon():
        world.run("2024-11-26 10:00", "2024-11-26 10:15")
        trades["B"] = right
        world.run("2024-11-26 10:20", "2024-11-26 10:25")
        assert world.at("2024-11-27 12:00:40") == {}
        world.alpaca_data.actions = [dividend("A", "2024-11-27", 1.0)]
        assert world.at("2024-12-02 12:00:40") == {}
    truth = {symbol: world.exchange.truth(symbol, 5, until="2024-12-02 11:55") for symbol in "AB"}
    assert world.equity() == pytest.approx(wealth([fill[:3] for fill in world.fills()], truth), abs=0.05)
    assert world.causes() >= {"revised data"} and len(world.audit().corrections) == 2
    shown = [
        sinnbot("paper", *words, "--config", world.config_file).out
        for words in (["audit"], ["why", "B", "2024-11-26T15:00"])
    ]
    assert all("the open of 2024-11-26 10:05 America/New_York" in " ".join(text.split()) for text in shown)
    assert any("the dividend of 2024-11-27 09:30 America/New_York" in body for _, body in world.alerts)


def test_commands_the_page_and_a_stated_correction(day):
    world, pages = day("alpaca-iex", 'page = "status.html"\n' + HOLD, dividends={("A", "2024-11-26"): 0.5}), []

    def writing(*arguments):
        pages.append(world.exchange.now.strftime("%H:%M"))
        write_page(*arguments)

    with world.serving(running=True, write_page=writing) as world.service:
        world.run("2024-11-26 10:00", "2024-11-26 10:30")
        assert pages == ["15:00", "15:15", "15:30"]
        world.state("source", "A")
        world.command("flatten")
        assert world.at("2024-11-26 10:32") == {}
        world.run("2024-11-26 10:35", "2024-11-26 10:45")
    assert [fill[0][11:16] for fill in world.fills()] == ["15:05"] * 2 + ["15:35"] * 2 and not world.holdings()
    assert "America/New_York" in (world.folder / "status.html").read_text()
    why = sinnbot("paper", "why", "A", "2024-11-26", "--config", world.config_file).out
    assert "2024-11-26 10:40 America/New_York" in why
    assert world.causes() == {"delay", "commands"}


def test_a_summary_counts_its_corrections_in_one_line_and_names_the_days_it_covers(day):
    world = day("alpaca-iex", HOLD)
    with world.daemon():
        world.at("2024-11-25 17:00")
        world.run("2024-11-26 09:35", "2024-11-26 09:40")
        for time in "09:45", "09:50":
            world.exchange.trades["A"].loc[new_york("2024-11-26 09:30"), ["open", "low"]] *= 0.99
            world.run(f"2024-11-26 {time}", f"2024-11-26 {time}")
        world.at("2024-11-27 17:00")
    assert world.titles("") == ["Summary for 2024-11-25", "Summary for 2024-11-26 to 2024-11-27"]
    assert world.alerts[-1][1].count("Correction in main") == 1 and "Correction in main: 2." in world.alerts[-1][1]


def test_a_summary_after_downtime_counts_only_its_own_days_fills(day):
    world = day("alpaca-iex", HOLD)
    for time in "2024-11-26 15:56", "2024-11-27 10:00:40", "2024-11-27 17:00":
        assert world.at(time) == {}
    assert [time[:10] for time, *_ in world.fills()] == ["2024-11-27"] * 2
    summaries = dict(world.alerts)
    assert "Fills" not in summaries["Summary for 2024-11-26"]
    assert "Fills in main: 2." in summaries["Summary for 2024-11-27"]


def test_a_log_keeps_its_interval(day):
    world = day("alpaca-iex")
    world.at("2024-11-26 10:00:40")
    for interval in "15m", "1d":
        world.configure(world.top.replace("5m", interval) + BUSY)
        assert "began with another interval" in world.at("2024-11-26 17:00")["feed"]
    assert world.sql("SELECT count(*) FROM equity") == [(1,)]


def test_files_that_grow_follow_the_clock_too(day):
    world = day("yahoo")
    world.configure(f'interval = "5m"\nzone = "UTC"\n{HOLD}')
    for _ in world.times("2024-11-26 10:00", "2024-11-26 10:15"):
        world.write("A", world.exchange.printed("A", world.exchange.now).tz_convert(None).to_csv(index_label="time"))
        assert world.wake() == {}
    assert_same(world.archived().history("A"), world.exchange.truth("A", 5, until="2024-11-26 10:10"))
    assert [fill[0] for fill in world.fills()] == ["2024-11-26T15:05:00"]
    world.configure(f'interval = "15m"\nzone = "UTC"\n{HOLD}')
    assert "files have bars of 5 minutes" in world.wake()["feed"]


def test_daily_bars_from_alpaca(day):
    world = day("alpaca")
    world.configure(world.top.replace("5m", "1d") + HOLD)
    for time in "2024-11-26 16:31", "2024-11-27 16:29", "2024-11-27 16:31":
        assert world.at(time) == {}
    assert [fill[0] for fill in world.fills()] == ["2024-11-27"] * 2 and world.causes() == set()


def test_orders_go_to_alpaca_at_once_and_wait_overnight_for_the_open(day, alpaca):
    world = day("alpaca-iex", broker=alpaca)
    with world.daemon():
        for time in world.times("2024-11-26 14:00", "2024-11-27 11:00"):
            prices = {name: world.exchange.printed(name, world.exchange.now)["close"].tolist()[-1] for name in "AB"}
            move = alpaca.open if "09:30" <= time[6:] < "16:00" else alpaca.close
            move(prices)
            assert world.wake() == {}
            assert not world.sql("SELECT * FROM order_status WHERE status = 'lapsed'")
    for time in "11:05:40", "11:10:40":
        world.command("pause")
        world.at(f"2024-11-27 {time}")
    assert len(world.fills()) == len(alpaca.orders) > 5
    assert world.holdings() == {symbol: shares for symbol, shares in alpaca.positions.items() if shares}
    assert "the broker's fills" in world.causes()


@pytest.mark.parametrize(("feed", "settings"), [("alpaca-iex", ", exit_minutes = 15"), ("alpaca", "")])
def test_the_opening_range_breakout_is_flat_at_a_half_days_close_on_a_late_feed_too(day, feed, settings):
    account = f'[accounts.main]\nstrategy = "{BREAKOUT}"\nset = {{ minutes = 5{settings} }}\n'
    world = day(feed, account, span=("2024-11-27", "2024-11-29"))
    for frame in world.exchange.trades.values():  # a steady rise, so that only the close ends a position
        frame[["open", "high", "low", "close"]] = np.linspace([100] * 4, [120] * 4, len(frame)).round(2)
    with world.daemon():
        world.run("2024-11-29 09:50", "2024-11-29 23:00")
    assert len(world.fills()) == 4 and not world.holdings() and not world.status()["accounts"]["main"]["orders"]
    world.assert_no_fill_precedes_its_order()
    assert world.causes() == {"delay"}


def test_a_priced_order_cannot_fill_on_the_bar_that_had_begun_and_its_stop_works_between_decisions(day):
    world = day("alpaca-iex", span=("2024-11-26", "2024-11-26"))
    (world.folder / "bid.py").write_text(
        "from strategies import buy, per_bar\n"
        "def bid(bars):\n"
        "    return per_bar(step, since=bars.minutes_since_open)\n"
        "def step(bar, position, account):\n"
        "    if bar.since == 30:\n"
        "        return buy(shares=10, limit_price=99.0, stop_loss_price=95.0, good_for=6)\n"
    )
    world.configure(f'{world.top}[accounts.main]\nstrategy = "bid.py:bid"\ntrade = ["A"]\n')
    trades = world.exchange.trades["A"]
    trades.loc[:, :"close"] = 100.0
    for time, low in ("10:00", 98.0), ("10:10", 98.5), ("10:25", 94.0):
        trades.loc[new_york(f"2024-11-26 {time}"), "low"] = low
    with world.daemon():
        world.run("2024-11-26 10:00", "2024-11-26 10:35")
    stopped = pytest.approx(95 * (1 - SLIPPAGE))
    assert world.fills() == [("2024-11-26T15:10:00", "A", 10, 99), ("2024-11-26T15:25:00", "A", -10, stopped)]
    assert world.causes() == {"delay"}


def test_alpaca_refuses_a_step_with_stops_on_intraday_bars(day, alpaca):
    world = day("alpaca-iex", broker=alpaca, accounts='[accounts.main]\nstrategy = "mine.py:guarded"\n')
    (world.folder / "mine.py").write_text(
        "from strategies import buy, per_bar\n"
        "def guarded(bars):\n"
        "    return per_bar(step)\n"
        "def step(bar, position, account):\n"
        "    return buy(shares=1, stop_loss_price=bar.close / 2)\n"
    )
    assert "cannot honour stop_loss_price" in world.at("2024-11-26 10:05:40")["account main"] and not alpaca.posts()


def flat_day(day, feed, step, **prices):
    """A at 100 all day, but for `prices`: for each field, its value by the minute. `step` is the function's body."""
    world = day(feed, span=("2024-11-26", "2024-11-26"))
    (world.folder / "mine.py").write_text(
        "from strategies import buy, move_stops, per_bar\n"
        "def mine(bars):\n"
        "    return per_bar(step, since=bars.minutes_since_open)\n"
        f"def step(bar, position, account):\n{step}"
    )
    world.configure(f'{world.top}slippage_bps = 0\n[accounts.main]\nstrategy = "mine.py:mine"\ntrade = ["A"]\n')
    trades = world.exchange.trades["A"]
    trades.loc[:, :"close"] = 100.0
    for field, values in prices.items():
        for time, price in values.items():
            trades.loc[new_york(f"2024-11-26 {time}"), field] = price
    return world


TRAILING = """
    if bar.since == 30:
        return buy(shares=10, stop_loss_price=95.0)
    if bar.since >= 60 and position.shares:
        return move_stops(stop_loss_price={} + (bar.since - 60) / 100, take_profit_price=105.0)
"""


@pytest.mark.parametrize(
    ("feed", "level", "prices", "sold"),
    [
        ("alpaca-iex", 99, {"low": {"10:30": 98, "10:35": 98}}, ("15:35", 99)),
        ("alpaca-iex", 99, {"high": {"10:30": 106, "10:35": 106}}, ("15:35", 105)),
        ("alpaca-iex", 90, {"low": {"10:30": 94}}, ("15:30", 95)),
        ("alpaca", 101, {}, ("15:50", 100)),
    ],
)
def test_stops_that_move_on_every_bar_keep_their_old_levels_until_the_decisions_bar(day, feed, level, prices, sold):
    world = flat_day(day, feed, TRAILING.format(level), **prices)
    with world.daemon():
        world.run(*(f"2024-11-26 {time}" for time in (("10:15", "11:15") if feed == "alpaca" else ("10:00", "10:45"))))
    assert [(time[11:16], price) for time, _, shares, price in world.fills() if shares < 0] == [sold]
    assert world.causes() <= {"delay"}


def test_why_and_trades_heed_an_offset(day):
    world = flat_day(day, "alpaca-iex", TRAILING.format(101))
    with world.daemon():
        world.run("2024-11-26 10:00", "2024-11-26 10:45")

    def said(*words):
        found = sinnbot("paper", *words, "--config", world.config_file)
        return " ".join((found.out + found.err).split())

    early, late = (said("trades", flag, "2024-11-26T10:20-05:00") for flag in ("--end", "--start"))
    assert "10:05" in early and "10:35" not in early and "10:35" in late and "10:05" not in late
    assert "No fills" in said("trades", "--end", "2024-11-25T19:00-05:00")  # which is midnight in UTC
    assert "the new levels hold from 2024-11-26 10:35 America/New_York" in said("why", "A", "2024-11-26T10:25-05:00")
    assert "before 2024-11-26 05:25 America/New_York. A time of day is UTC" in said("why", "A", "2024-11-26 10:25")


def test_the_wait_of_an_order_at_the_close_is_priced_by_closes_and_that_of_a_limit_is_not_priced(day):
    step = """
    if bar.since == 30:
        return buy(shares=10, at_close=True)
    if bar.since == 45:
        return buy(shares=10, limit_price=99.0, good_for=6)
"""
    prices = {"close": {"10:05": 102}, "high": {"10:05": 102, "10:25": 103}, "open": {"10:25": 103}}
    world = flat_day(day, "alpaca-iex", step, low={"10:25": 98}, **prices)
    with world.daemon():
        world.run("2024-11-26 10:00", "2024-11-26 10:35")
    found = world.audit()
    assert [fill[3] for fill in world.fills()] == [102, 99] and found.backtest_equity - found.equity == 20
    assert "1 fill came 1.0 bars later" in (said := found.causes["delay"])
    assert "cost 20.00," in said and "not counted here. There were 1." in said


def test_a_day_whose_last_bar_never_comes_is_summed_up_when_patience_runs_out(day):
    world = day("yahoo")
    world.configure(f'interval = "5m"\nzone = "UTC"\n{HOLD}')
    for _ in world.times("2024-11-29 12:40", "2024-11-29 12:55"):
        world.write("A", world.exchange.truth("A", 5, until="2024-11-29 12:50").to_csv(index_label="time"))
        assert world.wake() == {}
    world.at("2024-11-29 13:30")
    assert not world.titles("Summary")
    for time in "13:50", "14:00":
        assert "The last was that of 2024-11-29 12:50" in world.at(f"2024-11-29 {time}")["feed"]
        assert world.titles("Summary") == ["Summary for 2024-11-29"]


def test_mistakes_in_the_config_are_named_by_its_keys(day):
    world = day("yahoo")
    world.configure(f'interval = "90m"\n{HOLD}')
    with pytest.raises(ValueError, match="`interval` is 1d, or"):
        world.wake()
    world.configure(f'interval = "5m"\n{HOLD}')
    world.write("A", world.exchange.truth("A", 5).to_csv(index_label="time"))
    said = world.at("2024-11-26 10:00:40")["feed"]
    assert "Set `zone` with" in said and 'such as zone = "UTC"' in said and "--" not in said


def test_alpaca_refuses_stops_on_intraday_bars(day, alpaca):
    world = day("alpaca-iex", f"{HOLD}trailing_stop = 0.1\n", broker=alpaca)
    with pytest.raises(ValueError, match="cannot honour trailing_stop on intraday bars"):
        world.at("2024-11-26 10:05:40")
