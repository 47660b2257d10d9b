"""Per-bar strategies: worked bars for each type of order, other engines' answers, and random ones."""

import logging

import numpy as np
import pandas as pd
import pytest

import bot
import data
from strategies import buy, flatten, lag, move_stops, per_bar, rolling_high, rolling_low, sell, sma
from tests.bot.engine.reference_orders import OrderReference
from tests.bot.engine.test_books import fills
from tests.markets import bars_of, rough_market

nan = np.nan


def candles(*rows, **more):
    """Each row is open, high, low, close. A flat bar at 100 comes first."""
    return dict(zip(("open", "high", "low", "close"), np.array([[100] * 4, *rows], float).T, strict=True)) | more


def scripted(bars, *orders, **rules):
    """Each symbol's orders by row. Whole shares, 10,000 of cash and no costs, unless stated."""
    seen, log = [], logging.getLogger("scripted")  # a step may log, though it may not add to a list
    log.filters = [lambda record: seen.append(record.args)]

    def step(bar, position, account):
        log.warning("%s %s %s", bar, position, account)
        return orders[int(bar.column)].get(int(bar.row))

    def script(bars):
        return per_bar(step, row=np.arange(len(bars))[:, None], column=np.arange(len(bars.symbols))[None])

    result = bot.backtest(
        script, bars, check=False, **{"whole_shares": True, "slippage_bps": 0, "cash": 10_000} | rules
    )
    return result, seen


def prices(orders, *rows, **rules):
    return [
        (row, shares, round(price, 6))
        for row, _, shares, price in fills(scripted(bars_of(A=candles(*rows)), orders, **rules)[0])
    ]


@pytest.mark.parametrize("side", [1, -1], ids=["buy", "sell"])
@pytest.mark.parametrize(
    ("terms", "bar", "expected"),
    [
        ({}, (101, 103, 97, 102), (101, True)),
        ({"at_close": True}, (101, 103, 97, 102), (102, True)),
        ({"limit_price": 98}, (101, 103, 98, 102), (98, False)),
        ({"limit_price": 98}, (101, 103, 98.01, 102), None),
        ({"limit_price": 98}, (96, 103, 95, 102), (96, True)),
        ({"limit_price": 98}, (97.95, 103, 95, 102), (98, False)),
        ({"stop_price": 103}, (101, 103, 97, 102), (103, True)),
        ({"stop_price": 103}, (101, 102.99, 97, 102), None),
        ({"stop_price": 103}, (105, 106, 97, 102), (105, True)),
        ({"stop_price": 103, "limit_price": 104}, (101, 106, 97, 105), (103, True)),
        ({"stop_price": 103, "limit_price": 103}, (101, 106, 97, 105), (103, False)),
        ({"stop_price": 103, "limit_price": 104}, (105, 106, 104.5, 105), None),
        ({"stop_price": 103, "limit_price": 104}, (105, 106, 102, 105), (104, False)),
        ({"stop_price": 103, "limit_price": 101}, (100, 104, 97, 102), None),
        ({"stop_price": 103, "limit_price": 101}, (100, 104, 97, 99), (101, False)),
    ],
)
def test_where_each_type_of_order_fills(terms, bar, expected, side):
    def mirrored(price):
        return 100 + side * (price - 100)

    terms = {name: value if name == "at_close" else mirrored(value) for name, value in terms.items()}
    open_, high, low, close = map(mirrored, bar)
    order = (buy if side > 0 else sell)(shares=10, **terms)
    found = prices({0: order}, (open_, max(high, low), min(high, low), close), short=True, slippage_bps=10)
    level, slips = expected or (0, False)
    assert found == ([(1, 10 * side, round(mirrored(level) * (1 + side * slips * 0.001), 6))] if expected else [])


def test_an_order_expires_or_is_replaced():
    rows = (100, 101, 99, 100), (100, 101, 99, 100), (100, 101, 90, 100)
    assert prices({0: buy(shares=1, limit_price=95, good_for=2)}, *rows) == []
    assert prices({0: buy(shares=1, limit_price=95, good_for=3)}, *rows) == [(3, 1, 95)]
    assert prices({0: buy(shares=1, limit_price=95, good_for=3), 2: buy(shares=2, limit_price=92)}, *rows) == [
        (3, 2, 92)
    ]
    assert prices({0: buy(shares=1, limit_price=95, good_for=3), 1: flatten()}, *rows) == []


@pytest.mark.parametrize(
    ("entry", "bar", "exit_"),
    [
        ({}, (100, 115, 85, 100), 90),
        ({}, (100, 115, 95, 100), 110),
        ({"limit_price": 98}, (100, 115, 95, 100), None),  # the high may have come before the entry
        ({"limit_price": 98}, (100, 115, 95, 112), 110),
        ({"limit_price": 98}, (100, 101, 85, 100), 90),
        ({"stop_price": 102}, (100, 105, 85, 104), 90),  # the low may have come after it
        ({"stop_price": 102}, (85, 105, 85, 104), 90),
        ({"stop_price": 102}, (100, 115, 95, 100), 110),
        ({"at_close": True}, (100, 115, 85, 100), None),
    ],
)
def test_on_the_bar_of_entry_the_worse_order_of_events_happened(entry, bar, exit_):
    found = prices({0: buy(shares=1, stop_loss_price=90, take_profit_price=110, **entry)}, bar)
    assert found[1:] == ([(1, -1, exit_)] if exit_ else [])


def test_stops_stay_through_new_orders_and_move_when_told():
    calm, fall = (100, 101, 99, 100), (100, 101, 80, 100)
    entry = buy(shares=1, stop_loss_price=90)
    assert prices({0: entry, 1: buy(shares=2)}, calm, calm, fall)[-1] == (3, -3, 90)
    assert prices({0: entry, 1: move_stops(stop_loss_price=95)}, calm, calm, fall)[-1] == (3, -1, 95)
    assert prices({0: entry, 1: move_stops(take_profit_price=150)}, calm, calm, fall)[-1] == (3, -1, 90)


def test_a_stop_of_its_own_locks_nothing_but_one_of_the_rules_does():
    rows, again = [(100, 101, 80, 100), (100, 101, 99, 100)], buy(shares=1)
    assert len(prices({0: buy(shares=1, stop_loss_price=90), 1: again}, *rows)) == 3
    assert len(prices({0: again, 1: again}, *rows, stop_loss=0.1)) == 2


def test_a_split_rescales_what_is_resting_and_the_step_sees_unbroken_prices():
    bars = bars_of(A=candles((50, 51, 49, 50), (50, 51, 47, 48), (48, 48, 44, 46), split=[1, 2, 1, 1]))
    result, seen = scripted(bars, {0: buy(shares=10, limit_price=96, stop_loss_price=90, good_for=5)})
    assert fills(result) == [(2, "A", 20, 48), (3, "A", -20, 45)]
    assert (seen[2][0].close, *seen[2][1]) == (96, 20, 96, 96, 1, 0, 96, 20 * 48, 960 / 10_000)


def test_what_the_step_sees():
    bars = bars_of(A=[100, 100, 120, 120, 130], B=[10, 10, nan, 10, 10])
    _, seen = scripted(bars, {0: buy(shares=10), 2: buy(shares=10)}, {0: buy(weight=0.1)})
    assert len(seen) == 9
    assert seen[-2][1:] == ((20, 110, 120, 2, 3, 130, 2600, 0.25), (10_400, 6800, 2))
    assert seen[-1][1:] == ((100, 10, 10, 1, 2, 10, 1000, 1000 / 10_400), (10_400, 6800, 2))


def test_a_sale_pays_for_a_buy_only_if_it_surely_came_first():
    bars = bars_of(A=candles((100,) * 4, (100, 110, 90, 100)), B=candles((100,) * 4, (100, 110, 90, 100)))

    def bought(exit_, entry):
        result, _ = scripted(bars, {0: buy(weight=1), 1: flatten(**exit_)}, {1: buy(shares=50, **entry)})
        return result.positions["B"].iloc[-1]

    assert bought({}, {}) == bought({}, {"limit_price": 95}) == bought({"limit_price": 105}, {"at_close": True}) == 50
    assert bought({"limit_price": 105}, {"limit_price": 95}) == bought({"limit_price": 105}, {}) == 0
    assert bought({"at_close": True}, {"limit_price": 95}) == 0


@pytest.mark.parametrize(
    ("rules", "held"), [({"max_positions": 2, "cash": 1e6}, [0, 60, 60]), ({}, [0, 40, 60])], ids=["places", "cash"]
)
def test_priority_decides_who_gets_what_is_scarce(rules, held):
    orders = ({0: buy(shares=60, priority=priority)} for priority in (-1, 0.5, 2))
    result, _ = scripted(bars_of(A=[100] * 2, B=[100] * 2, C=[100] * 2), *orders, **rules)
    assert result.positions.iloc[-1].tolist() == held


def test_an_exit_that_meets_the_volume_cap_goes_on():
    bars = bars_of(A={"close": [100] * 6, "volume": [1000, 1000, 40, 40, 40, 40]})
    assert scripted(bars, {0: buy(shares=10), 1: flatten()})[0].fills["shares"].tolist() == [10, -4, -4, -2]


def test_a_symbol_that_leaves_the_members_is_sold_and_not_asked_again():
    members = pd.DataFrame({"symbol": ["A"], "start": ["2024-01-01"], "end": ["2024-01-03"]})
    result, seen = scripted(bars_of(A=[100] * 5).with_members(members), {0: buy(shares=1)})
    assert result.fills["reason"].tolist() == ["signal", "not a member"] and len(seen) == 2


def test_a_trade_names_the_signals_behind_it():
    result, _ = scripted(
        bars_of(A=candles((100,) * 4, (100, 100, 90, 95), (99,) * 4)),
        {0: buy(shares=1, limit_price=95, good_for=2), 2: flatten()},
    )
    assert result.trades[["entry_reason", "exit_reason"]].values.tolist() == [
        ["signal: row 0, column 0, bar.close 100", "signal: row 2, column 0, bar.close 95"]
    ]


def dip(bars):
    def step(bar, position, account):
        if not position.shares:
            if bar.close < 0.98 * bar.average:
                return buy(shares=100, limit_price=0.98 * bar.close)
        elif bar.close > bar.average or position.bars_held == 5:
            return flatten()

    return per_bar(step, average=sma(bars.close, 5))


def breakout(bars):
    def step(bar, position, account):
        if not position.shares:
            return buy(shares=100, stop_price=1.00123 * bar.top, stop_loss_price=0.8 * bar.top)
        if bar.close <= bar.floor:
            return flatten()

    top, floor = rolling_high(bars.high, 20), lag(rolling_low(bars.low, 10))
    return per_bar(step, top=top, floor=floor, from_the_21st_bar=lag(top))


@pytest.mark.parametrize(
    ("symbol", "strategy", "trades", "equity"),
    [
        ("JPM", dip, 166, 109_719.68),
        ("HD", dip, 128, 106_393.46),
        ("JPM", breakout, 112, 102_806.93),
        ("HD", breakout, 111, 124_019.13),
    ],
)
def test_agrees_with_backtesting_py(shared, symbol, strategy, trades, equity):
    frame = pd.read_csv(shared / f"market/stocks/{symbol}.csv", index_col=0, parse_dates=True).drop(columns="Adj Close")
    result = bot.backtest(strategy, data.Bars.from_frames({symbol: frame}), slippage_bps=0)
    assert result.summary.closed_trades == trades and not result.notes
    assert result.summary.final_equity == pytest.approx(equity, abs=0.1)  # here each fill is rounded to cents


def either(side, weight, limit, stop, loss, gain, at_close, life, rank):
    order = (None, weight, None, limit, stop, loss, gain, at_close, life, rank)
    return buy(*order) if side > 0 else sell(*order)


def dice(bar, position, account):
    """Every kind of order, by the throws in its signals, and some that depend on the position."""
    side = -1 if bar.short > 0.5 and bar.shorts else 1
    near, far = bar.close * (1 + side * (bar.a - 0.3) * 0.06), bar.close * (1 + side * (bar.b - 0.7) * 0.06)
    if bar.kind > 0.55 or position.entries >= 3:
        if position.bars_held == 7:
            return flatten(at_close=bar.a > 0.5)
        if position.shares > 0 and bar.b > 0.8:
            return move_stops(stop_loss_price=position.entry_price * (0.9 + bar.a / 10))
        return None
    life = 1 + int(bar.b * 4)
    if bar.kind > 0.48:
        return flatten(limit_price=near, good_for=life) if bar.b > 0.5 else flatten(stop_price=near, good_for=life)
    weight, rank = bar.size * bar.stake / (1 + account.open_positions), int(bar.size * 20) % 3
    if bar.kind < 0.1:
        loss, gain = bar.close * (1 - side * bar.a * 0.1), bar.close * (1 + side * bar.b * 0.1)
        return either(side, weight, None, None, loss, gain, bar.kind < 0.04, life, rank)
    price = near if 0.25 < bar.kind < 0.4 else far
    loss, gain = price * (1 - side * bar.size * 0.08), price * (1 + side * bar.a * 0.08)
    if bar.kind < 0.25:
        return either(side, weight, far, None, loss, gain, False, life, rank)
    if bar.kind < 0.4:
        return either(side, weight, None, near, loss, gain, False, life, rank)
    if side > 0:
        return buy(shares=weight * 200, limit_price=far, stop_price=near, stop_loss_price=loss, good_for=life)
    return sell(shares=weight * 200, limit_price=far, stop_price=near, stop_loss_price=loss, good_for=life)


RULES = {
    "cash": 4000,
    "fee_bps": 7,
    "min_fee": 1.5,
    "whole_shares": True,
    "slippage_bps": 3,
    "max_volume": 0.01,
    "max_positions": 2,
    "interest": 0.03,
    "borrow_fee": 0.04,
    "halt_drawdown": 0.25,
    "gross_limit": 2,
    "deposit": -300,
    "deposit_every": "week",
}


def random_case(seed):
    rng, bars = np.random.default_rng(seed), rough_market(seed, rows=140)
    rules = {name: value for name, value in RULES.items() if rng.random() < 0.3} | {"short": bool(seed % 2)}
    signals = {name: rng.random(bars.close.shape) for name in ("kind", "short", "a", "b", "size")}
    signals["shorts"] = np.full(bars.close.shape, seed % 2)
    signals["stake"] = np.full(bars.close.shape, 0.6)
    return bars, signals, rules


@pytest.mark.parametrize("seed", range(60))
def test_equals_the_plain_reference(seed):
    assert len(checked_against_the_reference(*random_case(seed)).fills) > 5


@pytest.mark.parametrize("seed", range(20))
def test_an_account_that_borrows_enough_to_be_wiped_out_equals_the_reference(seed):
    bars, signals, _ = random_case(seed)
    signals["stake"][:] = 10
    rules = {"cash": 3000, "gross_limit": 10, "maintenance_margin": 0.01, "short": bool(seed % 2)}
    checked_against_the_reference(bars, signals, rules)


def checked_against_the_reference(bars, signals, rules):
    result = bot.backtest(lambda _: per_bar(dice, **signals), bars, check=False, **rules)
    reference = OrderReference(bars, result.rules).run(dice, signals)
    found = sorted((row, int(symbol[1]), shares) for row, symbol, shares, _ in fills(result))
    assert found == sorted(reference.fills)
    assert result.cents.tolist() == reference.equity
    assert not any("plain Python" in note for note in result.notes)
    return result


@pytest.mark.parametrize(
    ("moved_to", "expected"),
    [(101, [(2, -10, 95)]), (96, [(2, 10, 105), (2, -20, 96)])],
    ids=["the old stop loses more", "adding loses more"],
)
def test_a_bar_that_reaches_an_add_and_the_stop_takes_the_worse_sequence(moved_to, expected):
    orders = {0: buy(shares=10, stop_loss_price=95), 1: buy(shares=10, stop_price=105, stop_loss_price=moved_to)}
    assert prices(orders, (100, 100, 100, 100), (100, 106, 94, 100))[1:] == expected


def test_fixed_shares_are_rounded_to_lots_so_that_an_order_is_done_at_once():
    bars = bars_of(A=[100] * 5)
    result, _ = scripted(bars, {0: buy(shares=1, good_for=3)}, whole_shares=False, shares=0.1234567)
    assert fills(result) == [(1, "A", 0.123457, 100)]


@pytest.mark.parametrize("side", [1, -1])
def test_a_position_knows_its_value_and_weight_in_traded_prices(side):
    bars = bars_of(A={"close": [100, 100, 55], "split": [1, 1, 2]})
    _, seen = scripted(bars, {0: (buy if side > 0 else sell)(shares=10)}, short=True)
    positions = [position for _, position, _ in seen]
    assert [each.value for each in positions] == [0, side * 1000, side * 1100]
    assert [each.weight for each in positions] == pytest.approx([0, side * 0.1, side * 1100 / (10_000 + side * 100)])
