"""These sections show how the accounts traded: their exposure, costs, symbols and the trades themselves."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from bot.engine.result import Result
from bot.report.formatting import PRICE, describe_cost_per_side
from bot.report.html import charts
from bot.report.html.blocks import Block, Cell, Chart, Notes, Section, Selector, TableBlock, table_of
from bot.report.html.downsampling import MOST_POINTS, downsample, downsampling_note, symbols_to_chart
from bot.report.html.palette import GREY, SeriesStyle, Styles
from bot.research import breakdown
from bot.research.compare.comparison import Comparison
from bot.research.wording import rate_name

MOST_BARS = 20  # how many symbols are drawn on the chart of profits
ALL = "All symbols"
# All the symbols' charts together draw at most this many closes, and this many fills.
MOST_PRICES = 600_000
MOST_MARKS = 150_000
MOST_TRADES = 50_000  # A strategy's trades are all listed if there are no more than this.
FEW_TRADES = 10_000  # how many of the largest trades are listed otherwise
TRADE_FORMS = {"profit": ",.2f", "return": ".1%", "entry_price": PRICE, "exit_price": PRICE, "bars": ",d"}
TRADE_COLUMNS = ["symbol", "side", "entry_time", "exit_time", *TRADE_FORMS, "entry_reason", "exit_reason"]


def trading_section(comparison: Comparison, styles: Styles) -> Section:
    """Return the section on turnover, sensitivity to costs and exposure, or a note if nothing was traded."""
    results = comparison.results
    if not comparison.traded:
        return Section("Trades", [Notes(["No order was filled."])])
    turnover = pd.DataFrame({name: breakdown.yearly_turnover(result) for name, result in results.items()})
    note = "Value bought and sold each year, in multiples of equity."
    return Section(
        "Exposure and costs",
        [
            charts.columns(
                "Turnover", turnover, styles, charts.axis(",.2f", rangemode="tozero"), note=note, half_width=True
            ),
            _cost_sensitivity_chart(comparison, styles),
            *(
                _exposure_chart(name, result, styles[name], half_width=len(results) > 1)
                for name, result in results.items()
            ),
        ],
        "Exposure is the share of equity that was invested.",
    )


def _exposure_chart(name: str, result: Result, style: SeriesStyle, half_width: bool) -> Chart:
    """Return a chart of the share of equity that one strategy had invested over time.

    Each strategy gets its own chart, because the filled areas would hide one another.
    """
    held = breakdown.on_clock(result.bars, downsample(result.exposure[["held"]])["held"])
    look = {"fill": "tozeroy", "fillcolor": f"{style.colour}/0.2", "line": {"color": style.colour, "width": 0.8}}
    figure = charts.figure(
        [charts.line(name, held, style, **look)], yaxis=charts.axis(".1%", range=[0, max(1, held.max()) * 1.03])
    )
    return Chart(
        f"Exposure of {name}",
        figure,
        downsampling_note(len(held), len(result.cents)),
        half_width=half_width,
        height=150,
    )


def _cost_sensitivity_chart(comparison: Comparison, styles: Styles) -> Chart:
    """Return a chart of the Sharpe ratio that each strategy would have had at other trading costs."""
    curves = {
        name: pd.Series({bps: summary.sharpe for bps, summary in costs.summaries.items()}, dtype=float)
        for name, costs in comparison.costs.items()
    }
    paid = describe_cost_per_side(comparison.first_result.rules)
    rate = rate_name(comparison.first_result.rules.risk_free)
    note = f"The same targets' Sharpe ratio over {rate}, if every fill cost this much in all. This run paid {paid}."
    chart = charts.lines("Sensitivity to costs", curves, styles, charts.axis(".2f"), note=note, half_width=True)
    chart.figure["layout"]["xaxis"] = {"ticksuffix": " bp"}
    return chart


def trades_section(comparison: Comparison, styles: Styles) -> Section | None:
    """Return the section on profit by symbol, each symbol's price and fills, and the list of trades.

    Return None if nothing was traded.
    """
    results = comparison.results
    if not comparison.traded:
        return None
    profits = pd.DataFrame({name: result.profit_by_symbol for name, result in results.items()})
    largest_first = profits.loc[profits.abs().sum(axis=1).sort_values(ascending=False, kind="stable").index]
    note = "After costs and with dividends."
    if len(profits) > MOST_BARS:
        note += f" Only the {MOST_BARS} of {len(profits):,} symbols with the largest profits and losses are drawn."
    overall = charts.columns("Profit by symbol", largest_first.head(MOST_BARS), styles, charts.axis(",.2f"), note=note)
    drawn = symbols_to_chart(list(largest_first.index))
    fills = {name: breakdown.adjusted_fills(result, drawn) for name, result in results.items()}
    prices = {symbol: _price_chart(symbol, len(drawn), comparison.first_result, fills, styles) for symbol in drawn}
    lead = "Pick a symbol to see its price and only its trades. Press a column's name to sort by it."
    if len(drawn) < len(profits):
        lead += f" Prices are drawn for the {len(drawn)} symbols with the largest profits and losses, which come first."
    options = {ALL: overall, **dict(sorted(prices.items())), **dict.fromkeys(sorted(set(profits.index) - set(drawn)))}
    return Section(
        "Symbols and trades",
        [
            Selector("Symbol", options, filters=True),
            Selector("Strategy", {name: _trade_table(name, result) for name, result in results.items()}),
            _profit_table(profits, styles) if len(profits) > MOST_BARS else None,
        ],
        lead,
    )


def _profit_table(profits: pd.DataFrame, styles: Styles) -> TableBlock:
    """Return a sortable table of `profits`, which has a row for each symbol and a column for each strategy."""
    listed = profits.add_suffix(" profit").reset_index(names="symbol")
    table = table_of("Profit of every symbol", listed, dict.fromkeys(listed.columns[1:], ",.2f"), long=True)
    return replace(table, header=["Symbol", *(Cell(name, style=styles[name]) for name in profits.columns)])


def _price_chart(
    symbol: str,
    chart_count: int,
    result: Result,
    fills: Mapping[str, Mapping[str, pd.DataFrame]],
    styles: Styles,
) -> Chart:
    """Return a chart of a symbol's adjusted close over the dates of `result`, with each strategy's fills marked.

    The page has `chart_count` such charts, which share one budget of points and marks. `fills` are by strategy, and
    then by symbol. Only the first strategy's marks show until the reader asks for the others.
    """
    whole = breakdown.adjusted_prices(result.bars, symbol, result.first)[["close"]]
    close = downsample(whole, min(MOST_POINTS, MOST_PRICES // chart_count))["close"]
    most_marks = min(MOST_POINTS, MOST_MARKS // chart_count) // len(fills) + 1
    traces = [charts.line("close", close, GREY, legendgroup="", opacity=0.7)]
    for name, by_symbol in fills.items():
        traces += charts.marks(name, by_symbol[symbol].tail(most_marks), styles[name])
    note = "▲ is a buy and ▽ a sale, at prices adjusted for splits and dividends. Point at one for its reason."
    if len(fills) > 1:
        note += " Pick strategies in the legend."
    if any(len(by_symbol[symbol]) > most_marks for by_symbol in fills.values()):
        note += f" Marks are each strategy's last {most_marks:,} fills."
    note += downsampling_note(len(close), len(whole))
    figure = charts.figure(traces, yaxis=charts.price_axis(close))
    legend = {name: styles[name] for name in fills}
    return Chart(f"Price of {symbol}", figure, note, legend, hidden=list(fills)[1:], height=360)


def _trade_table(name: str, result: Result) -> Block:
    """Return a table of a strategy's trades, newest first, or a note if it made none.

    If there are very many trades, only those with the largest profits and losses are listed.
    """
    count = result.trade_count
    if not count:
        return Notes([f"{name} made no trades."])
    note = "Each trade runs from no position to none again. An open one is valued at the last close."
    if count > MOST_TRADES:
        note += (
            f" These are the {FEW_TRADES:,} of {count:,} with the largest profits and losses; "
            "`sinnbot backtest --trades FILE` writes all."
        )
    trades = result.largest_trades(FEW_TRADES) if count > MOST_TRADES else result.trades
    newest_first = breakdown.columns_on_clock(result.bars, trades[TRADE_COLUMNS].iloc[::-1])
    return table_of(
        f"Trades of {name}", newest_first, TRADE_FORMS, note=note, left_columns=4, prose_columns=2, long=True
    )
