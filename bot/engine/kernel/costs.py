"""This module works out what a trade costs, and how much of it the market has room for."""

import numpy as np

from bot.engine.kernel.books import round_down, volume_used
from bot.engine.kernel.records import BarIndex, Impacts, Market, Position, Terms
from sinnbot_runtime.compiling import inlined

MOST_IMPACT = 0.5  # an order never moves the price by more than this fraction


@inlined
def can_trade(impacts: Impacts, bar: BarIndex) -> bool:
    """Return whether the symbol has a bar on this row on which anybody traded."""
    return not np.isnan(impacts[bar])


@inlined
def slipped(price: float, shares: float, impacts: Impacts, terms: Terms, bar: BarIndex) -> float:
    """Return the price of a fill of these shares, after slippage or market impact, whichever is greater."""
    slippage = terms.slippage_bps * 1e-4
    if terms.has_impact:
        impact = np.float64(impacts[bar])
        if impact * impact * abs(shares) > slippage * slippage:  # comparing squares spares most orders the root
            slippage = min(impact * np.sqrt(abs(shares)), MOST_IMPACT)
    return float(price * (1 + np.copysign(slippage, shares)))


@inlined
def fee_for(shares: float, price: float, terms: Terms) -> float:
    """Return the fee on a fill, in whole cents."""
    fee = max(abs(shares) * (price * terms.fee_bps * 1e-4 + terms.fee_per_share), terms.min_fee)
    if shares < 0:  # a sale never costs more than it brings in, so cash cannot go negative
        fee = min(fee, -shares * price)
    return float(np.rint(100 * fee))


@inlined
def within_volume(shares: float, market: Market, terms: Terms, position: Position, bar: BarIndex) -> float:
    """Return as many of these shares as the cap on the account's part of the bar's volume still allows."""
    if not (terms.max_volume and market.impact[bar]):
        return shares
    room = market.volume[bar] * terms.max_volume - volume_used(position.scratch, bar.row)
    return shares if abs(shares) <= room else round_down(np.copysign(max(room, 0.0), shares), terms)
