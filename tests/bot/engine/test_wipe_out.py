"""An account whose equity reaches zero during a bar is closed out there, whatever the bar does next."""

import pytest

import bot
from strategies import buy, flatten, strategy
from tests.bot.engine.test_books import fills, trade
from tests.bot.engine.test_orders import candles, scripted
from tests.commands import sinnbot
from tests.markets import bars_of, write_files

CALM = (100,) * 4
MARGIN = {"gross_limit": 4, "margin_rate": 0}


def around(bar):
    return candles(CALM, bar, CALM, CALM)


@pytest.mark.parametrize(
    ("weight", "bar", "price", "equity"),
    [
        (4, (72, 100, 72, 100), 72, -120),
        (4, (100, 100, 72, 100), 75, 0),
        (4, (100, 100, 75, 100), 75, 0),
        (-4, (128, 128, 100, 100), 128, -120),
        (-4, (100, 128, 100, 100), 125, 0),
        (-1, (100, 210, 100, 100), 200, 0),
    ],
)
def test_it_is_closed_out_at_the_open_or_where_its_equity_is_zero(weight, bar, price, equity):
    result = trade(bars_of(A=around(bar)), [weight] * 5, short=weight < 0, **MARGIN)
    assert fills(result)[1:] == [(2, "A", -10 * weight, pytest.approx(price))]
    assert result.equity.tolist() == [1000, 1000, equity, equity, equity]
    assert result.fills["reason"].iloc[-1] == "bankrupt" and result.summary.max_drawdown <= -1
    assert result.notes == ["Trading stopped on 2024-01-03: bankrupt."]


def test_a_low_that_leaves_some_equity_closes_nothing():
    assert trade(bars_of(A=around((100, 100, 75.01, 100))), [4] * 5, **MARGIN).equity.iloc[-1] == 1000


@pytest.mark.parametrize(
    ("rule", "price"), [({"stop_loss": 0.1}, 90), ({"stop_loss": 0.3}, 75), ({"take_profit": 0.05}, 75)]
)
def test_only_a_stop_that_comes_first_saves_it(rule, price):
    result = trade(bars_of(A=around((100, 110, 60, 100))), [4] * 5, **rule, **MARGIN)
    assert fills(result)[1:] == [(2, "A", -40, pytest.approx(price))]


@pytest.mark.parametrize(
    ("a", "b", "equity"),
    [
        ((100, 100, 70, 100), (100, 100, 70, 100), 1000),
        ((100, 100, 45, 100), (100, 110, 100, 100), 1000),
        ((100, 100, 45, 100), (100, 104, 100, 100), 0),
        ((100, 100, 70, 70), (100, 100, 70, 70), 0),
        ((70, 100, 70, 100), (70, 100, 70, 100), -200),
    ],
    ids=["lows may not coincide", "the other may have been up", "one low proves it", "the closes", "the opens"],
)
def test_several_holdings_are_closed_out_only_if_the_bar_proves_it(a, b, equity):
    result = trade(bars_of(A=around(a), B=around(b)), [2] * 5, [2] * 5, **MARGIN)
    assert result.equity.iloc[-1] == equity


@pytest.mark.parametrize(
    ("orders", "equity"),
    [
        ({0: buy(shares=400)}, 0),
        ({1: buy(shares=400)}, 0),
        ({1: buy(shares=400, limit_price=95)}, 0),
        ({1: buy(shares=200, stop_price=125)}, 5000),  # the low may have come before the entry
        ({0: buy(shares=400), 1: flatten(stop_price=90)}, 6000),
        ({0: buy(shares=400), 1: flatten(stop_price=90, limit_price=101)}, 0),
        ({0: buy(shares=400), 1: flatten(at_close=True)}, 0),
    ],
)
def test_a_steps_orders_meet_the_same_rule(orders, equity):
    result, _ = scripted(bars_of(A=around((100, 130, 60, 100))), orders, **MARGIN)
    assert result.equity.iloc[-1] == equity


def test_no_order_fills_at_an_open_that_wipes_the_account_out():
    bars = bars_of(A=around((72, 100, 72, 100)), B=around(CALM))
    assert set(trade(bars, [4, 0, 0, 0, 0], [0, 1, 1, 1, 1], **MARGIN).fills["symbol"]) == {"A"}


def test_a_sweep_and_the_commands_agree(tmp_path):
    bars = bars_of(A=candles(*[CALM] * 40, (100, 100, 72, 100), *[CALM] * 40))
    levered = strategy()(lambda bars, times=4.0: bars.close * 0 + times)
    swept = bot.sweep(levered, bars, {"times": [1.0, 4.0]}, slippage_bps=0, **MARGIN)
    assert sorted(swept.table["final_equity"]) == [0, 100_000]
    (tmp_path / "levered.py").write_text("def levered(bars):\n    return bars.close * 0 + 4\n")
    run = [f"{tmp_path}/levered.py:levered", write_files(bars, tmp_path / "prices"), "--gross-limit", "4"]
    run += ["--margin-rate", "0", "--slippage-bps", "0"]
    assert sinnbot("backtest", *run, "--json").json["final_equity"] == 0
    assert sinnbot("backtest", *run).code == 0
    assert sinnbot("compare", "--strategy", *run, "--out", tmp_path / "report.html").code == 0
