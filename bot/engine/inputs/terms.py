"""This module turns a user's `Rules` into the `Terms` record that the compiled kernel reads."""

import functools
import math
from dataclasses import asdict
from typing import Any

import numpy as np

from bot.engine.kernel.records import Array, Rates, Terms
from bot.engine.rules import Rules
from strategies.contract import Strategy

LEAST_VALUE_IN_FEES = 100  # an order that can wait does so until the minimum fee is under 1% of its value


def strategy_terms(strategy: Strategy, rules: Rules, per_bar: bool) -> Array:
    """Return the `Terms` under which a strategy trades, as an array of one record."""
    return terms_of(rules, per_bar, strategy.band, strategy.buy_once, strategy.short)


@functools.lru_cache(maxsize=64)
def terms_of(
    rules: Rules, per_bar: bool = False, band: float = 0.0, buy_once: bool = False, short: bool = False
) -> Array:
    """Return the rules as an array of one `Terms` record. The other arguments are a strategy's own settings."""
    short = short or rules.short
    has_stops = any([rules.stop_loss, rules.trailing_stop, rules.take_profit])
    borrows = rules.gross_limit > 1
    # Targets are held to their limits as they are read. Orders are held to them as they fill.
    leverage = min(rules.gross_limit, rules.max_exposure or math.inf) if per_bar else max(rules.gross_limit, 1)
    derived: dict[str, Any] = {
        "cash": round(rules.cash * 100),
        "slippage_bps": rules.least_slippage_bps,
        "has_impact": rules.slippage_bps is None,
        "short": short,
        "band": band,
        "buy_once": buy_once and not rules.shares,
        "shares": round(rules.shares or 0, 6),  # in whole lots, as every count is
        "lots_per_share": 1 if rules.whole_shares else 1e6,
        "min_order": 1 if rules.whole_shares or rules.shares else 100,
        "min_upkeep": round(rules.min_fee * 100) * LEAST_VALUE_IN_FEES,
        "leverage": leverage,
        "maintenance_margin": (rules.maintenance_margin or min(0.25, 0.5 / rules.gross_limit)) * (borrows or short),
        "per_bar": per_bar,
        "rations_shorts": per_bar or rules.max_positions is not None,
        "accrues": any([rules.interest, rules.borrow_fee, borrows]),
        "has_stops": has_stops,
        "watches_holdings": any([has_stops, band, short, rules.halt_drawdown, borrows]),
    }
    values = asdict(rules) | derived
    values |= {name: 1.0 for name in Rates.__annotations__ if isinstance(values[name], str)}
    values["margin_rate"] *= borrows
    return np.array([tuple(values[name] or 0 for name in Terms.__annotations__)], Terms.dtype)
