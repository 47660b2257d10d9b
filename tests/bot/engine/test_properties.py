"""Seeded random markets, targets and rules."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bot
from bot.engine.account import Account
from bot.engine.result import simulate
from bot.paper.store.state import decode, encode
from data.bars import Bars, Traded
from strategies import strategy
from strategies.contract import Strategy
from strategies.targets import Plan
from tests.bot.engine.reference import Reference
from tests.markets import rough_market

SEEDS = range(60)
RULES = {
    "cash": 900,
    "fee_bps": 7,
    "fee_per_share": 0.013,
    "min_fee": 1.5,
    "whole_shares": True,
    "stop_loss": 0.06,
    "trailing_stop": 0.1,
    "take_profit": 0.15,
    "cooldown": 4,
    "max_position": 0.2,
    "slippage_bps": 3,
    "short": True,
    "borrow_fee": 0.04,
    "interest": 0.03,
    "max_volume": 0.02,
    "max_exposure": 0.6,
    "halt_drawdown": 0.2,
}


def case(seed, choices=RULES, **market):
    rng = np.random.default_rng(seed)
    bars = rough_market(seed, **market)
    rules = {name: value for name, value in choices.items() if rng.random() < 0.3}
    weights = rng.choice([0, 0.25, 0.25, 0.1, -0.2 if "short" in rules else 0.25], bars.close.shape)
    targets = np.where(rng.random(weights.shape) < 0.12, weights, np.nan)
    targets[0, 0] = 0.25
    return bars, targets, rules | {"band": rng.choice([0, 0, 0.2])}


def trade(bars, targets, rules):
    rules = dict(rules)
    return bot.backtest(strategy(band=rules.pop("band"))(lambda _: targets), bars, check=False, **rules)


@pytest.mark.parametrize("seed", range(150))
def test_equals_the_plain_reference(seed):
    bars, targets, rules = case(seed, RULES | ({"shares": 20} if seed % 5 == 0 else {"deposit": -200}))
    if seed % 4 == 1:
        targets, rules = targets * 2, rules | {"gross_limit": 2, "maintenance_margin": 0.49}
    check_against_the_reference(seed, bars, targets, rules)


@pytest.mark.parametrize("seed", range(40))
def test_an_account_that_borrows_enough_to_be_wiped_out_equals_the_reference(seed):
    bars, targets, rules = case(seed, {name: RULES[name] for name in ("short", "stop_loss", "take_profit", "min_fee")})
    targets[:, 1 + seed % 4 :] = 0
    rules |= {"gross_limit": 10, "maintenance_margin": 0.01, "cash": 3000}
    check_against_the_reference(seed, bars.head(80), targets[:80] * 40 / (1 + seed % 4), rules)


def check_against_the_reference(seed, bars, targets, rules):
    plan, band = Plan(np.asfortranarray(targets), np.arange(0, len(bars), 7 + seed)), rules.pop("band")
    result = simulate(Strategy("random", len, band=band), bars, bot.Rules(**rules), plan=plan)
    reference = Reference(bars, result.rules, band).run(targets, plan.rebalance_rows)
    fills = result.fills.assign(
        row=bars.times.get_indexer(result.fills["time"]), column=result.fills["symbol"].str[1:].astype(int)
    )
    assert sorted(map(tuple, fills[["row", "column", "shares"]].values.tolist())) == sorted(reference.fills)
    assert (result.equity * 100).round().tolist() == reference.equity


@pytest.mark.parametrize("seed", SEEDS)
def test_cash_is_conserved_and_trades_account_for_the_profit(seed):
    bars, targets, rules = case(seed)
    result = trade(bars, targets, rules)
    ledger = result.ledger
    cash = result.rules.cash + ledger.groupby("time")["cash"].sum().reindex(result.times, fill_value=0).cumsum()
    holdings = (result.positions * bars.frame(bars.traded.close).ffill().fillna(0)).sum(axis=1)
    assert np.abs(cash + holdings - result.equity).max() < 0.025
    assert "short" in rules or "correction" in set(ledger["kind"]) or cash.min() > -1e-6
    profit = result.trades["profit"].sum() + ledger.loc[ledger["kind"] == "interest", "cash"].sum()
    assert profit == pytest.approx(
        result.equity.iloc[-1] - result.rules.cash, abs=0.1 if "borrow_fee" in rules else 1e-6
    )
    assert result.summary.closed_trades == result.trades["exit_time"].count()


@pytest.mark.parametrize("seed", SEEDS)
def test_symbol_order_does_not_matter(seed):
    bars, targets, rules = case(seed)
    order = [2, 0, 3, 1]
    shuffled = Bars(
        bars.times, tuple(bars.symbols[j] for j in order), Traded(*(values[:, order] for values in bars.traded))
    )
    pd.testing.assert_series_equal(
        trade(bars, targets, rules).equity, trade(shuffled, targets[:, order], rules).equity, check_exact=True
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_later_end_never_changes_earlier_trades(seed):
    bars, targets, rules = case(seed)
    rows = 40 + seed * 2
    short, long = trade(bars.head(rows), targets[:rows], rules), trade(bars, targets, rules)
    assert short.ledger.equals(long.ledger[long.ledger["time"] < bars.times[rows]])
    assert short.equity.tolist() == long.equity.iloc[:rows].tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_split_never_changes_wealth(seed):
    bars, targets, rules = case(
        seed, {"fee_bps": 7, "stop_loss": 0.06, "trailing_stop": 0.1, "short": True}, events=False
    )
    rules |= {"max_volume": 0, "slippage_bps": 5}
    split = np.where((np.arange(len(bars))[:, None] == 30 + seed) & ~np.isnan(bars.close), 3.0, 1.0)
    prices = {name: getattr(bars, name) / np.cumprod(split, axis=0) for name in ("open", "high", "low", "close")}
    after = replace(bars, traded=bars.traded.replacing(split=split, **prices))
    assert np.abs(trade(bars, targets, rules).equity - trade(after, targets, rules).equity).max() < 0.25


@pytest.mark.parametrize("seed", range(25))
def test_one_step_at_a_time_from_a_stored_state_equals_all_at_once(seed):
    bars, targets, rules = case(seed)
    whole = trade(bars, targets, rules)
    account = Account(whole.strategy, bars, whole.rules)
    entries = []
    for row in range(len(bars)):
        for step in Account.settle, lambda account, row: account.decide(row, whole.plan):
            account = Account(whole.strategy, bars, whole.rules, decode(encode(account.state(row))))
            entries += step(account, row).tolist()
        assert account.equity[row] == whole.cents[row]
    assert entries == whole.entries.tolist()


def test_a_ledger_that_is_too_small_loses_nothing(monkeypatch):
    bars, targets, rules = case(1)
    whole = trade(bars, targets, rules)
    monkeypatch.setattr("bot.engine.account.MOST_GUESSED_ENTRIES", 3)
    assert len(whole.ledger) > 3 and trade(bars, targets, rules).ledger.equals(whole.ledger)


@pytest.mark.parametrize("seed", range(40))
def test_an_account_that_can_barely_afford_a_share_equals_the_reference(seed):
    bars, targets, _ = case(seed)
    cash = 4 * np.nanquantile(bars.traded.close, 0.05 + seed % 4 / 10)
    rules = bot.Rules(cash=round(cash, 2), whole_shares=True, deposit=-(seed % 3))
    plan = Plan(np.asfortranarray(np.abs(targets)))
    result = simulate(Strategy("random", len), bars, rules, plan=plan)
    reference = Reference(bars, rules, 0).run(plan.targets, plan.rebalance_rows)
    assert "too small" in set(result.cuts["reason"])
    assert (result.equity * 100).round().tolist() == reference.equity
