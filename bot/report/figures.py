"""How each statistic is named, written and explained, in the terminal and on every page."""

import math
from typing import Any, NamedTuple


class Figure(NamedTuple):
    label: str
    form: str
    meaning: str


FIGURES = {
    "final_equity": Figure("Final equity", ",.2f", "Cash plus holdings at the last close."),
    "total_return": Figure("Total return", ",.1%", "Growth over the whole span, after costs and with dividends."),
    "cagr": Figure("CAGR", ",.1%", "The steady yearly growth that gives the same total."),
    "volatility": Figure("Volatility", ".1%", "The yearly standard deviation of returns."),
    "sharpe": Figure("Sharpe", ".2f", "Yearly return above the risk-free rate, for each unit of volatility."),
    "sortino": Figure("Sortino", ".2f", "Like Sharpe, but counting only the swings downward."),
    "calmar": Figure("Calmar", ",.2f", "CAGR divided by the worst drawdown."),
    "max_drawdown": Figure("Worst drawdown", ".1%", "The deepest fall from an earlier peak."),
    "longest_drawdown": Figure("Longest drawdown, bars", ",d", "The longest wait for a new peak."),
    "alpha": Figure("Alpha", ".1%", "Yearly return beyond what its beta to holding explains."),
    "beta": Figure("Beta", ".2f", "How far it moves when holding moves by one."),
    "exposure": Figure("Exposure held", ".0%", "The average share of equity that was invested."),
    "wanted_exposure": Figure("Exposure wanted", ".0%", "The average share that the strategy asked for."),
    "turnover": Figure("Turnover a year", ",.1f", "Value bought and sold in a year, in multiples of equity."),
    "closed_trades": Figure("Closed trades", ",d", "Positions that were opened and closed again."),
    "win_rate": Figure("Win rate", ".0%", "The share of closed trades with a profit after costs."),
    "profit_factor": Figure(
        "Profit factor", ",.2f", "What the winning trades made for each unit the losing ones lost."
    ),
    "fees": Figure("Fees", ",.2f", "Commissions and borrow fees. Slippage is in the fill prices."),
    "dividends": Figure("Dividends", ",.2f", "Paid in cash. Adjusted prices include them instead."),
    "orders_cut": Figure("Orders cut", ",d", "Orders made smaller or dropped, mostly for want of cash."),
}


def number(value: Any, form: str) -> str:
    """A dash stands for a value that is not defined."""
    if value is None or not math.isfinite(value):
        return "-"
    return format(value, ".2e" if abs(value) >= 1e15 else form)


def written(name: str, value: Any) -> str:
    return number(value, FIGURES[name].form)
