"""From a user's rules to the record of them that the compiled steps read."""

import functools
from dataclasses import asdict
from typing import Any

import numpy as np

from bot.engine.kernel.records import Array, Terms
from bot.engine.rules import Rules


@functools.lru_cache(maxsize=64)
def terms_of(rules: Rules, band: float = 0.0, buy_once: bool = False) -> Array:
    has_stops = bool(rules.stop_loss or rules.trailing_stop or rules.take_profit)
    derived: dict[str, Any] = {
        "cash": round(rules.cash * 100),
        "slippage_bps": rules.least_slippage_bps,
        "has_impact": rules.slippage_bps is None,
        "band": band,
        "buy_once": buy_once and not rules.shares,
        "lots_per_share": 1 if rules.whole_shares else 1e6,
        "min_order": 1 if rules.whole_shares or rules.shares else 100,
        "has_stops": has_stops,
        "watches_holdings": bool(has_stops or band or rules.short or rules.halt_drawdown),
    }
    values = asdict(rules) | derived
    return np.array([tuple(values[name] or 0 for name in Terms.__annotations__)], Terms.dtype)
