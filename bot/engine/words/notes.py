"""This module writes the notes that tell a reader what happened in a backtest, beyond its figures."""

import math
from collections.abc import Iterator

import numpy as np

from bot.engine.inputs.rates import yearly_rate
from bot.engine.kernel.codes import Kind, Reason, words
from bot.engine.kernel.records import Array, Floats, of_kinds
from bot.engine.rules import RATES, Rules, split_spread
from data.bars import Bars
from data.readers.deposits import parse_deposits
from data.series.rates import scale_of
from strategies.targets import Plan, gross_weight

# Liquidity is worth a note if it changes the final equity by both of these fractions: in all, and for each year.
NOTABLE_CHANGE = 0.01
NOTABLE_A_YEAR = 0.002
NOTABLE_WEIGHT = (
    0.005  # a strategy that picks only members drops less than this, when some leave between its rebalances
)


def ledger_notes(entries: Array, bars: Bars) -> Iterator[str]:
    """Yield a sentence for each halt, delisting and relisting in a ledger, and one for all its margin calls."""
    for entry in of_kinds(entries, Kind.HALT):
        yield f"Trading stopped on {bars.label(entry['row'])}: {words(Reason(entry['reason']))}."
    for entry in entries[entries["reason"] == Reason.DELISTED]:
        symbol = bars.symbols[entry["symbol"]]
        time = bars.label(entry["row"])
        yield f"{symbol} was taken as delisted on {time} and cashed out at its last close."
    for entry in of_kinds(entries, Kind.CORRECTION):
        symbol = bars.symbols[entry["symbol"]]
        time = bars.label(entry["row"])
        yield f"{symbol} traded again on {time}, so its shares were restored and that cash taken back."
    if len(calls := np.unique(entries["row"][entries["reason"] == Reason.MARGIN_CALL])):
        yield f"Margin calls forced sales on {len(calls):,} of its bars, first on {bars.label(calls[0])}."


def deposit_notes(bars: Bars, rules: Rules, first: int) -> Iterator[str]:
    """Yield a warning about dated deposits that fall outside the life of an account that opened on row `first`."""
    days = [day for day, _ in parse_deposits(rules.deposits)]
    if early := sum(day <= bars.times[first] for day in days):
        yield f"Deposits dated up to the first bar were left out: {early:,}. Add them to --cash."
    if late := sum(day > bars.times[-1] for day in days):
        yield f"Deposits dated after the last bar were left out: {late:,}."


def rate_notes(bars: Bars, rules: Rules, first: int) -> list[str]:
    """Return a sentence on how each series of rates was read, with its average, so that a wrong unit would show."""
    notes = []
    for rule in RATES:
        if isinstance(rate := getattr(rules, rule), str) and first + 1 < len(bars):
            name, spread = split_spread(rate)
            added = f", with a spread of {spread:.2%}" if spread else ""
            series = bars.series.source_of(name)
            unit = "a fraction" if scale_of(name, series) == 1 else "percent"
            mean = np.mean(yearly_rate(bars, rate, first))
            notes.append(f"{rule} is {series.source or name}, read as {unit}{added}: {mean:.2%} a year on average.")
    return notes


def non_member_notes(plan: Plan, bars: Bars, first: int) -> Iterator[str]:
    """Yield a warning with the weight that a strategy gave to non-members from row `first` on, if that is notable."""
    if plan.gross_asked is None:
        return
    dropped = (plan.gross_asked - gross_weight(plan.targets, bars))[first:]
    if (mean := dropped.mean()) >= NOTABLE_WEIGHT:
        average = f" on average, and up to {dropped.max():.1%}," if len(dropped) > 1 else ""
        yield (
            f"A weight of {mean:.1%}{average} was given to non-members, so it was dropped and stayed in cash. "
            "Choose among `bars.members`, as `rank` and `top_k` do."
        )


def emptied_note(equity: Floats, bars: Bars, first: int) -> str | None:
    """Return a sentence on when withdrawals emptied the account, or None if its equity was never zero."""
    if not len(empty := np.flatnonzero(equity == 0)):
        return None
    return (
        f"Withdrawals emptied the account on {bars.label(first + empty[0])}. "
        f"Its yearly figures count the {len(empty):,} bars without money as earning nothing."
    )


def liquidity_note(final_equity: float, with_endless_liquidity: float, years: float) -> str | None:
    """Return a sentence if a backtest ends far from where it would with endless liquidity, and otherwise None."""
    if abs(math.log(max(final_equity, 0.01) / max(with_endless_liquidity, 0.01))) < max(
        NOTABLE_CHANGE, NOTABLE_A_YEAR * years
    ):
        return None
    return (
        f"Its orders are large for the volume traded: it ends at {final_equity:,.0f}, and would at "
        f"{with_endless_liquidity:,.0f} if any size could trade at once without moving the price."
    )
