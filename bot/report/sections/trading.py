"""How the accounts traded: exposure, costs, symbols and the trades themselves."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from bot.engine.result import Result
from bot.report.formatting import PRICE, cost_a_side
from bot.report.html import charts
from bot.report.html.blocks import Block, Cell, Chart, Notes, Section, Selector, TableBlock, table_of
from bot.report.html.palette import GREY, SeriesStyle
from bot.research import breakdown
from bot.research.compare.comparison import Comparison

MOST_BARS = 20  # symbols on the chart of profits
MOST_PRICES = 8  # symbols with a price chart
MOST_MARKS = 400  # for one strategy on one of them
MOST_TRADES = 200
TRADE_FORMS = dict.fromkeys(("entry_price", "exit_price"), PRICE) | {"bars": ",d", "profit": ",.2f", "return": ".1%"}
TRADE_COLUMNS = ["symbol", "side", "entry_time", "exit_time", *TRADE_FORMS, "exit_reason"]


def trading_section(comparison: Comparison, styles: Mapping[str, SeriesStyle]) -> Section:
    results = comparison.results
    if not comparison.traded:
        return Section("Trades", [Notes(["No order was filled."])])
    turnover = pd.DataFrame({name: breakdown.yearly_turnover(result) for name, result in results.items()})
    note = "Value bought and sold each year, in multiples of equity."
    return Section(
        "Exposure and costs",
        [
            charts.columns("Turnover", turnover, styles, charts.axis(",.2f", rangemode="tozero"), note=note, half=True),
            _sensitivity(comparison, styles),
            *(_exposure(name, result, styles[name], half=len(results) > 1) for name, result in results.items()),
        ],
        "Exposure is the share of equity that was invested.",
    )


def _exposure(name: str, result: Result, style: SeriesStyle, half: bool) -> Chart:
    """A chart each: drawn together, they hide one another."""
    held = result.exposure["held"]
    look = {"fill": "tozeroy", "fillcolor": f"{style.colour}/0.2", "line": {"color": style.colour, "width": 0.8}}
    figure = charts.figure(
        [charts.line(name, held, style, **look)], yaxis=charts.axis(".1%", range=[0, max(1, held.max()) * 1.03])
    )
    return Chart(f"Exposure of {name}", figure, half=half, height=150)


def _sensitivity(comparison: Comparison, styles: Mapping[str, SeriesStyle]) -> Chart:
    curves = {
        name: pd.Series({bps: summary.sharpe for bps, summary in costs.summaries.items()}, dtype=float)
        for name, costs in comparison.costs.items()
    }
    paid = cost_a_side(comparison.first_result.rules)
    note = f"The Sharpe ratio of the same targets, if every fill cost this much in all. This run paid {paid}."
    chart = charts.lines("Sensitivity to costs", curves, styles, charts.axis(".2f"), note=note, half=True)
    chart.figure["layout"]["xaxis"] = {"ticksuffix": " bp"}
    return chart


def trades_section(comparison: Comparison, styles: Mapping[str, SeriesStyle]) -> Section | None:
    results = comparison.results
    if not comparison.traded:
        return None
    profits = pd.DataFrame({name: breakdown.profit_by_symbol(result) for name, result in results.items()})
    by_weight = profits.loc[profits.abs().sum(axis=1).sort_values(ascending=False, kind="stable").index]
    note = "After costs and with dividends." + _capped(MOST_BARS, len(profits))
    capped = _capped(MOST_PRICES, len(profits))
    prices = {symbol: _price(symbol, results, styles, capped) for symbol in by_weight.index[:MOST_PRICES]}
    return Section(
        "Symbols and trades",
        [
            charts.columns("Profit by symbol", by_weight.head(MOST_BARS), styles, charts.axis(",.2f"), note=note),
            _profits(profits, styles) if len(profits) > MOST_BARS else None,
            Selector("Symbol", prices),
            Selector("Strategy", {name: _trades(name, result) for name, result in results.items()}),
        ],
    )


def _profits(profits: pd.DataFrame, styles: Mapping[str, SeriesStyle]) -> TableBlock:
    listed = profits.add_suffix(" profit").reset_index(names="symbol")
    table = table_of("Profit of every symbol", listed, dict.fromkeys(listed.columns[1:], ",.2f"), long=True)
    return replace(table, header=[Cell("Symbol"), *(Cell(name, style=styles[name]) for name in profits.columns)])


def _capped(most: int, count: int) -> str:
    if count <= most:
        return ""
    return f" Only the {most} of {count:,} symbols with the largest profits and losses are drawn."


def _price(symbol: str, results: Mapping[str, Result], styles: Mapping[str, SeriesStyle], capped: str) -> Chart:
    close = breakdown.prices(next(iter(results.values())), symbol)
    traces, crowded = [charts.line("close", close, GREY, legendgroup="", opacity=0.7)], False
    for name, result in results.items():
        fills = breakdown.adjusted_fills(result, symbol)
        crowded |= len(fills) > MOST_MARKS
        fills = fills.tail(MOST_MARKS)
        for shape, word, side in (("triangle-up", "buy", 1), ("triangle-down-open", "sell", -1)):
            some = fills[fills["shares"] * side > 0]
            marker = {"symbol": shape, "size": 8, "color": styles[name].colour}
            look = {"mode": "markers", "marker": marker, "hovertemplate": f"{word} at %{{y}} on %{{x}}"}
            traces.append(charts.trace(name, some.index, some["price"], **look))
    note = "▲ is a buy and ▽ a sale, at prices adjusted for splits and dividends."
    if len(results) > 1:
        note += " Pick strategies in the legend."
    if crowded:
        note += f" Marks are each strategy's last {MOST_MARKS} fills."
    note += capped
    figure = charts.figure(
        traces, yaxis=charts.log_axis({symbol: close}) | {"hoverformat": ",.6~r"}, hovermode="closest"
    )
    return Chart(
        f"Price of {symbol}", figure, note, {name: styles[name] for name in results}, off=list(results)[1:], height=360
    )


def _trades(name: str, result: Result) -> Block:
    trades = result.trades
    if trades.empty:
        return Notes([f"{name} made no trades."])
    note = "Each runs from no position to none again, newest first. An open one is valued at the last close."
    if len(trades) > MOST_TRADES:
        note += f" These are the last {MOST_TRADES} of {len(trades):,}; `sinnbot backtest --trades FILE` writes all."
    newest = trades[TRADE_COLUMNS].tail(MOST_TRADES).iloc[::-1]
    return table_of(f"Trades of {name}", newest, TRADE_FORMS, note=note, left=4, long=True)
