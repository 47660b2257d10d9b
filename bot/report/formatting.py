"""How each statistic is named, written and explained, in the terminal and on every page."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from bot.research.sweep.search import Sweep


class Statistic(NamedTuple):
    label: str
    form: str
    meaning: str


PERFORMANCE = {
    "final_equity": Statistic("Final equity", ",.2f", "Cash plus holdings at the last close."),
    "total_return": Statistic("Total return", ",.1%", "Growth over the whole span, after costs and with dividends."),
    "cagr": Statistic("CAGR", ",.1%", "The steady yearly growth that gives the same total."),
    "volatility": Statistic("Volatility", ".1%", "The yearly standard deviation of returns."),
    "sharpe": Statistic("Sharpe", ".2f", "Yearly return above the risk-free rate, for each unit of volatility."),
    "sortino": Statistic("Sortino", ".2f", "Like Sharpe, but counting only the swings downward."),
    "calmar": Statistic("Calmar", ",.2f", "CAGR divided by the worst drawdown."),
    "max_drawdown": Statistic("Worst drawdown", ".1%", "The deepest fall from an earlier peak."),
    "longest_drawdown": Statistic("Longest drawdown, bars", ",d", "The longest wait for a new peak."),
    "alpha": Statistic("Alpha", ".1%", "Yearly return beyond what its beta to holding explains."),
    "beta": Statistic("Beta", ".2f", "How far it moves when holding moves by one."),
    "exposure": Statistic("Exposure held", ".0%", "The average share of equity that was invested."),
    "wanted_exposure": Statistic("Exposure wanted", ".0%", "The average share that the strategy asked for."),
    "turnover": Statistic("Turnover a year", ",.1f", "Value bought and sold in a year, in multiples of equity."),
    "closed_trades": Statistic("Closed trades", ",d", "Positions that were opened and closed again."),
    "win_rate": Statistic("Win rate", ".0%", "The share of closed trades with a profit after costs."),
    "profit_factor": Statistic(
        "Profit factor", ",.2f", "What the winning trades made for each unit the losing ones lost."
    ),
    "fees": Statistic("Fees", ",.2f", "Commissions and borrow fees. Slippage is in the fill prices."),
    "dividends": Statistic("Dividends", ",.2f", "Paid in cash. Adjusted prices include them instead."),
    "orders_cut": Statistic("Orders cut", ",d", "Orders made smaller or dropped, mostly for want of cash."),
}

# What a comparison adds to a backtest's figures.
SIGNIFICANCE = {
    "probabilistic_sharpe": Statistic("Probabilistic Sharpe", ".1%", "The confidence that the true Sharpe is above 0."),
    "deflated_sharpe": Statistic(
        "Deflated Sharpe", ".1%", "The same, allowing for every configuration tried. Under 95% could be luck."
    ),
    "years_needed": Statistic(
        "Track record needed, years", ",.1f", "Of such returns, to be 95% sure Sharpe is above 0."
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


def number(value: Any, form: str) -> str:
    """A dash stands for a value that is not defined."""
    if value is None or not math.isfinite(value):
        return "-"
    text = format(value, ".2e" if abs(value) >= 1e15 else form)
    return text if text.strip("-0.%") else text.lstrip("-")  # no minus before a zero


def format_statistic(name: str, value: Any) -> str:
    if name == "break_even_bps" and value == math.inf:
        return "over 1,000"
    return number(value, STATISTICS[name].form)


def settings(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def symbols(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 5 else f"{len(names):,} symbols"


def sweep_notes(sweep: "Sweep") -> list[str]:
    """Walk-forward and overfitting in words, for the page and the terminal."""
    notes = []
    if walk := sweep.walk_forward:
        notes.append(
            f"Walk-forward from {walk['start']}: choosing on the past only gave a Sharpe of "
            f"{number(walk['sharpe'], '.2f')}. The top row had {number(walk['hindsight_sharpe'], '.2f')} "
            "over the same dates."
        )
    if sweep.overfitting is not None:
        notes.append(
            f"Probability of overfitting: {sweep.overfitting:.0%}. That is how often the best on half of the "
            "history was below the median on the other half."
        )
    return notes
