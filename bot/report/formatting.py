"""This module names, formats and explains each statistic, so that the terminal and the pages agree."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from bot.engine.rules import Rules
from bot.research.wording import rate_name

if TYPE_CHECKING:
    import pandas as pd

PRICE = "price"  # a format for `number`: cents, or more decimals for a low price
TRUST_FIGURES = ("trust", "recent Sharpe")  # what the neural strategies report beside their forecasts


class Statistic(NamedTuple):
    """How one statistic is shown: its label, its format for `number`, and a sentence on what it means."""

    label: str  # `labelled` fills in {rate} and {reference}
    form: str
    meaning: str


PERFORMANCE = {
    "final_equity": Statistic("Final equity", ",.2f", "Cash plus holdings at the last close."),
    "deposited": Statistic("Deposited", ",.2f", "After the starting cash, less withdrawals. Returns leave it out."),
    "total_return": Statistic("Total return", ",.1%", "Growth over the whole span, after costs and with dividends."),
    "cagr": Statistic("CAGR", ",.1%", "The steady yearly growth that gives the same total."),
    "money_weighted_return": Statistic(
        "Money-weighted return", ",.1%", "The steady yearly rate at which the same deposits give the same final equity."
    ),
    "volatility": Statistic("Volatility", ".1%", "The yearly standard deviation of returns."),
    "sharpe": Statistic(
        "Sharpe over {rate}", ".2f", "Yearly return above the risk-free rate, for each unit of volatility."
    ),
    "sortino": Statistic("Sortino over {rate}", ".2f", "Like Sharpe, but counting only the swings downward."),
    "calmar": Statistic("Calmar", ",.2f", "CAGR divided by the worst drawdown."),
    "max_drawdown": Statistic("Worst drawdown", ".1%", "The deepest fall from an earlier peak."),
    "longest_drawdown": Statistic("Longest drawdown, bars", ",d", "The longest wait for a new peak."),
    "alpha": Statistic("Alpha against {reference}", ".1%", "Yearly return beyond what its beta explains."),
    "beta": Statistic("Beta against {reference}", ".2f", "How far the account moves when that one moves by one."),
    "exposure": Statistic("Exposure held", ".0%", "The average share of equity that was invested."),
    "wanted_exposure": Statistic("Exposure wanted", ".0%", "The average share that the strategy asked for."),
    "turnover": Statistic("Turnover a year", ",.1f", "Value bought and sold in a year, in multiples of equity."),
    "fill_count": Statistic("Fills", ",d", "Purchases and sales, those that only resize a position included."),
    "closed_trades": Statistic("Positions closed", ",d", "Positions that were opened and later left altogether."),
    "win_rate": Statistic("Win rate", ".0%", "The share of closed positions with a profit after costs."),
    "profit_factor": Statistic(
        "Profit factor", ",.2f", "What the winning positions made for each unit the losing ones lost."
    ),
    "open_profit": Statistic(
        "Open profit", ",.2f", "Of the positions still held, which win rate and profit factor leave out."
    ),
    "fees": Statistic("Fees", ",.2f", "Commissions and borrow fees. Slippage is in the fill prices."),
    "margin_interest": Statistic("Margin interest", ",.2f", "Paid on borrowed cash."),
    "dividends": Statistic(
        "Dividends", ",.2f", "Paid in cash. Prices that are only given adjusted include them instead."
    ),
    "orders_cut": Statistic("Orders cut", ",d", "Orders made smaller or dropped, mostly for want of cash or volume."),
}
FUNDING = ("deposited", "money_weighted_return", "margin_interest")  # only some accounts have these statistics

# A comparison shows these two groups of statistics as well as a backtest's.
SIGNIFICANCE = {
    "probabilistic_sharpe": Statistic("Probabilistic Sharpe", ".1%", "The confidence that the true Sharpe is above 0."),
    "deflated_sharpe": Statistic(
        "Deflated Sharpe", ".1%", "That confidence, allowing for every configuration tried. Under 95% could be luck."
    ),
    "years_needed": Statistic(
        "Track record needed, years", ",.1f", "How long such returns must last to be 95% sure Sharpe is above 0."
    ),
}
YARDSTICKS = {
    "same_exposure_cagr": Statistic(
        "Same-exposure hold: CAGR", ",.1%", "Holding, scaled to this strategy's average exposure; the rest in cash."
    ),
    "same_exposure_drawdown": Statistic("Same-exposure hold: drawdown", ".1%", "The deepest fall of that account."),
    "break_even_bps": Statistic(
        "Break-even cost, bp", ",.1f", "The cost on each side of a trade that leaves no profit."
    ),
}
STATISTICS = PERFORMANCE | SIGNIFICANCE | YARDSTICKS

# The format of each score of the network's forecasts.
SCORE_FORMS = {
    "forecasts": ",.0f",
    "r2": ".2%",
    "rank_correlation": ".3f",
    "outlook_rank_correlation": ".3f",
    "hit_rate": ".1%",
    "always_up": ".1%",
    "coverage": ".1%",
    "pinball": ".6f",
    "r2_lost": ".3%",
    "margin": ".3%",
    "influence": ".0%",
}


def labelled(names: Iterable[str], rate: str, figures: Mapping[str, Any] | None = None) -> dict[str, Statistic]:
    """Return the statistics with these names, each with a label that says what it is measured against.

    `rate` is the risk-free rate in words. An account's `figures` say what its alpha and beta are against.
    """
    figures = figures or {}
    reference = figures.get("beta_against", "") + (" (weekly returns)" if figures.get("beta_is_weekly") else "")
    return {
        name: STATISTICS[name]._replace(label=STATISTICS[name].label.format(rate=rate, reference=reference))
        for name in names
    }


def performance_statistics_for(rules: Rules, *accounts: Mapping[str, Any]) -> dict[str, Statistic]:
    """Return the performance statistics to show for some accounts with these rules, given each one's figures by name.

    The rows about deposits and about margin interest are left out if no account had any.
    """
    shown = labelled(PERFORMANCE, rate_name(rules.risk_free), accounts[0])
    if not any(each["deposited"] or each["money_weighted_return"] != each["cagr"] for each in accounts):
        del shown["deposited"], shown["money_weighted_return"]
    if not any(each["margin_interest"] for each in accounts):
        del shown["margin_interest"]
    return shown


def number(value: Any, form: str) -> str:
    """Format a number by `form`, which is a Python format specification or `PRICE`.

    None, NaN and infinity become a dash, and huge numbers get an exponent.
    """
    if value is None or not math.isfinite(value):
        return "-"
    if form == PRICE:
        form = _price_form(abs(value))
    text = format(value, ".2e" if abs(value) >= 1e15 else form)
    return text if text.strip("-0.%") else text.lstrip("-")  # A value that rounds to zero gets no minus sign.


def column_texts(column: "pd.Series[Any]", form: str | None = None) -> list[str]:
    """Format each cell of a table's column as text, with a dash for a missing value.

    All the numbers get the same decimals, so that they line up. Without a `form`, floats get as few decimals as they
    need, up to six. Times are written as dates if all are at midnight.
    """
    if column.dtype.kind == "M":
        times = column.dropna()
        dates_only = (times == times.dt.normalize()).all()
        return list(column.dt.strftime("%Y-%m-%d" if dates_only else "%Y-%m-%d %H:%M").fillna("-").tolist())
    if not form and column.dtype.kind != "f":
        return [str(value) for value in column.astype(object).where(column.notna(), "-").tolist()]
    if form == PRICE:
        form = _price_form(min((abs(value) for value in column.dropna().tolist() if value), default=0))
    elif not form:
        decimals = next((count for count in range(6) if column.round(count).equals(column.round(6))), 6)
        form = f",.{decimals}f"
    return [number(value, form) for value in column.tolist()]


def _price_form(smallest: float) -> str:
    """Return the format for prices of which the smallest is `smallest`: cents, or more decimals below 10.

    Low prices get at least four decimals and at least four significant digits.
    """
    if smallest >= 10 or not smallest:
        return ",.2f"
    return f",.{max(4, 3 - math.floor(math.log10(smallest)))}f"


def format_statistic(name: str, value: Any) -> str:
    """Format a value of the statistic called `name`. A break-even cost too high to be found is "over 1,000"."""
    if name == "break_even_bps" and value == math.inf:
        return "over 1,000"
    return number(value, STATISTICS[name].form)


def describe_cost_per_side(rules: Rules) -> str:
    """Describe what each purchase or sale costs, as in "5 bp a side".

    The text says "or more" unless the user fixed the slippage, because a large order then also pays for its market
    impact.
    """
    more = " or more" if rules.slippage_bps is None else ""
    return f"{rules.cost_bps:g} bp{more} a side"


def settings(values: Mapping[str, Any]) -> str:
    """Return settings as they are typed on the command line, as in "fast=10 slow=50"."""
    return " ".join(f"{name}={value}" for name, value in values.items())


def symbols(names: Sequence[str]) -> str:
    """Return the symbols' names for a title, or only their number if there are more than five."""
    return ", ".join(names) if len(names) <= 5 else f"{len(names):,} symbols"


def liquidity_table(groups: Mapping[str, Mapping[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """Return the header and rows of a table of the network's scores, with a row for each liquidity group."""
    labels = {"forecasts": "Forecasts", "r2": "R²", "rank_correlation": "Rank correlation", "hit_rate": "Hit rate"}
    rows = [[name, *(number(scores[key], SCORE_FORMS[key]) for key in labels)] for name, scores in groups.items()]
    return ["Symbols", *labels.values()], rows


def has_trust(figures: Mapping[str, Any]) -> bool:
    """Return whether a strategy's figures include the two that `trust_sentence` needs, as the neural ones' do."""
    return all(name in figures for name in TRUST_FIGURES)


def trust_sentence(figures: Mapping[str, float], strategy: str = "neural") -> str:
    """Return the sentence on whether the network is trusted now, given the figures "trust" and "recent Sharpe".

    Each strategy keeps a record of its own, so the sentence names the `strategy` that the figures are for.
    """
    sharpe = figures["recent Sharpe"]
    record = f"they have had a Sharpe ratio of {sharpe:.2f} after costs, over about the last 252 bars taken as a year"
    if not sharpe:
        record = "they have no recent record, because none has been worth the cost of a trade"
    if not figures["trust"]:
        return f"The network is not trusted now, so {strategy} trades none of its tilts: {record}."
    return f"The network is trusted now with {figures['trust']:.0%} of its tilts in {strategy}: {record}."


def outlook_note(horizon: int) -> str:
    """Return the note that explains the rank correlation from the next open."""
    return f'"From the next open" is the rank correlation with the {horizon}-bar return that an order can earn.'


def garch_missing_note(count: int) -> str:
    """Return the note that `count` forecasts are left out of the scores of ranges, for lack of a GARCH baseline."""
    return (
        f"No range is scored on {count:,} of the forecasts, for which GARCH had too little history or did not converge."
    )
