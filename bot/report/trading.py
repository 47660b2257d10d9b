"""How the accounts traded: exposure, costs, symbols and the trades themselves."""

from collections.abc import Mapping

import pandas as pd

from bot.engine.result import Result
from bot.report import charts
from bot.report.blocks import Block, Chart, Choice, Notes, Section, table_of
from bot.report.palette import Ink
from bot.research import breakdown
from bot.research.comparison import Comparison

MOST_BARS = 20  # symbols on the chart of profits
MOST_PRICES = 8  # symbols with a price chart
MOST_MARKS = 120  # for one strategy on one of them
MOST_TRADES = 200
TRADE_FORMS = dict.fromkeys(("entry_price", "exit_price"), ",.6g") | {"bars": ",d", "profit": ",.2f", "return": ".1%"}
TRADE_COLUMNS = ["symbol", "side", "entry_time", "exit_time", *TRADE_FORMS, "exit_reason"]


def trading_section(comparison: Comparison, inks: Mapping[str, Ink]) -> Section:
    results = comparison.results
    held = {name: result.exposure["held"] for name, result in results.items()}
    turnover = pd.DataFrame({name: breakdown.yearly_turnover(result) for name, result in results.items()})
    from_zero = {"rangemode": "tozero"}
    return Section(
        "Exposure and costs",
        [
            charts.lines(
                "Exposure", held, inks, charts.axis(".1%", **from_zero), note="The share of equity that was invested."
            ),
            charts.columns(
                "Turnover",
                turnover,
                inks,
                charts.axis(",.2f", **from_zero),
                note="Value bought and sold each year, in multiples of equity.",
                half=True,
            ),
            _sensitivity(comparison, inks),
        ],
    )


def _sensitivity(comparison: Comparison, inks: Mapping[str, Ink]) -> Chart:
    curves = {
        name: pd.Series({bps: summary.sharpe for bps, summary in costs.summaries.items()}, dtype=float)
        for name, costs in comparison.costs.items()
    }
    note = f"The Sharpe ratio of the same targets. This run paid {comparison.lead.rules.cost_bps:g} bp a side."
    chart = charts.lines("Sensitivity to costs", curves, inks, charts.axis(".2f"), note=note, half=True)
    chart.figure["layout"]["xaxis"] = {"ticksuffix": " bp"}
    return chart


def trades_section(comparison: Comparison, inks: Mapping[str, Ink]) -> Section:
    results = comparison.results
    profits = pd.DataFrame({name: breakdown.profit_by_symbol(result) for name, result in results.items()})
    by_weight = profits.loc[profits.abs().sum(axis=1).sort_values(ascending=False, kind="stable").index]
    note = "After costs and with dividends." + _capped(MOST_BARS, len(profits))
    capped = _capped(MOST_PRICES, len(profits))
    prices = {symbol: _price(symbol, results, inks, capped) for symbol in by_weight.index[:MOST_PRICES]}
    listed = profits.rename_axis("symbol").rename(columns=lambda name: f"{name} profit").reset_index()
    return Section(
        "Symbols and trades",
        [
            charts.columns("Profit by symbol", by_weight.head(MOST_BARS), inks, charts.axis(",.2f"), note=note),
            table_of("Profit of every symbol", listed, dict.fromkeys(listed.columns[1:], ",.2f"), long=True)
            if len(profits) > MOST_BARS
            else None,
            Choice("Symbol", prices),
            Choice("Strategy", {name: _trades(name, result) for name, result in results.items()}),
        ],
    )


def _capped(most: int, count: int) -> str:
    return f" Only the {most} of {count:,} symbols with the largest profits and losses are drawn." * (count > most)


def _price(symbol: str, results: Mapping[str, Result], inks: Mapping[str, Ink], capped: str) -> Chart:
    close = breakdown.prices(next(iter(results.values())), symbol)
    traces, crowded = [charts.line("close", close, Ink("--quiet"), legendgroup="")], False
    for name, result in results.items():
        fills = breakdown.marks(result, symbol)
        crowded |= len(fills) > MOST_MARKS
        fills = fills.iloc[(-fills["value"].abs().to_numpy()).argsort(kind="stable")[:MOST_MARKS]]
        for shape, word, side in (("triangle-up", "buy", 1), ("triangle-down-open", "sell", -1)):
            some = fills[fills["value"] * side > 0]
            marker = {"symbol": shape, "size": 8, "color": inks[name].colour}
            look = {"mode": "markers", "marker": marker, "hovertemplate": f"{word} at %{{y}} on %{{x}}"}
            traces.append(charts.trace(name, some.index, some["price"], **look))
    note = "▲ is a buy and ▽ a sale. Prices are adjusted for splits and dividends."
    note += f" Marks are each strategy's {MOST_MARKS} largest fills." * crowded + capped
    figure = charts.figure(traces, yaxis=charts.log_axis({symbol: close}), hovermode="closest")
    return Chart(f"Price of {symbol}", figure, note, {name: inks[name] for name in results}, height=360)


def _trades(name: str, result: Result) -> Block:
    trades = result.trades
    if trades.empty:
        return Notes([f"{name} made no trades."])
    note = "Each runs from no position to none again, newest first. An open one is valued at the last close."
    if len(trades) > MOST_TRADES:
        note += f" These are the last {MOST_TRADES} of {len(trades):,}; `sinnbot backtest --trades FILE` writes all."
    newest = trades[TRADE_COLUMNS].tail(MOST_TRADES).iloc[::-1]
    return table_of(f"Trades of {name}", newest, TRADE_FORMS, note=note, left=4, long=True)
