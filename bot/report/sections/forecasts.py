"""The network's forecasts and their record."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bot.report.formatting import PRICE, liquidity_groups, number, without_garch
from bot.report.html import charts
from bot.report.html.blocks import Block, Cell, Chart, Headline, Notes, Section, Selector, TableBlock, Tiles, table_of
from bot.report.html.downsampling import charted
from bot.report.html.palette import GREY, SeriesStyle
from bot.research import breakdown
from bot.research.forecast.skill import Skill

RECENT = 120  # forecasts on a chart: over a longer span the bands are thinner than the line
R2 = 'R² is the share of squared error that the forecasts remove, against saying "no change" every time.'


def skill_section(name: str, skill: Skill, style: SeriesStyle) -> Section:
    scores, years, styles = skill.scores, skill.by_year, {name: style}
    tiles = {
        "Forecasts out of sample": f"{scores['forecasts']:,}",
        'R² against "no change"': number(scores["r2"], ".2%"),
        "Direction right": number(scores["hit_rate"], ".1%"),
        '"Always up" right': number(scores["always_up"], ".1%"),
        "Inside the 90% range": number(scores["coverage"], ".1%"),
    }
    return Section(
        f"Forecasts of {name}",
        [
            Headline(f"Can it forecast the {skill.target}?", "", [skill.sentence, R2, *skill.caveats]),
            Tiles(tiles),
            _by_liquidity(skill) if skill.by_liquidity else None,
            charts.columns(
                "Skill by year",
                years["r2"].to_frame(name),
                styles,
                charts.axis(".3%"),
                note='R² against "no change". Below zero, the forecasts did harm.',
            ),
            _against_ideal(
                "Calibration",
                "How often the close was under each forecast quantile.",
                pd.Series(skill.calibration, dtype=float),
                pd.Series([0.0, 1.0], [0.0, 1.0]),
                style,
                charts.axis(".0%", tickvals=list(skill.calibration)),
            ),
            _against_ideal(
                "Coverage by year",
                "How often the 90% range held the close.",
                years["coverage"],
                pd.Series(0.9, years.index),
                style,
                charts.YEARS,
            ),
            _by_symbol(skill),
        ],
    )


def _by_liquidity(skill: Skill) -> TableBlock:
    header, rows = liquidity_groups(skill.by_liquidity)
    values = pd.DataFrame.from_dict(skill.by_liquidity, orient="index").reset_index(names="symbols")
    note = "A thin stock's close bounces between bid and ask, which is easy to forecast and cannot be traded."
    cells = [[Cell(text) for text in row] for row in rows]
    return TableBlock("Skill by liquidity", [Cell(text) for text in header], cells, values, note)


def _by_symbol(skill: Skill) -> TableBlock:
    names = {"r2": "R²", "hit_rate": "direction right", "coverage": "inside the 90% range"}
    forms = {"forecasts": ",.0f", "R²": ".2%", "direction right": ".1%", "inside the 90% range": ".1%"}
    note = "Among many symbols, the best and the worst records are mostly luck."
    return table_of("Skill by symbol", skill.by_symbol.rename(columns=names).reset_index(), forms, note=note, long=True)


def inputs_section(importance: pd.DataFrame) -> Section:
    table = importance.rename(columns={"r2_lost": "R² lost", "margin": "95% margin"}).reset_index()
    forms = {"R² lost": ".3%", "95% margin": ".3%", "influence": ".0%"}
    note = (
        "Each input is shuffled in turn, and the same models forecast again. R² lost is what that costs; within its "
        "margin, it could be luck. Influence is how far the forecasts move, for better or worse. Inputs that say the "
        "same thing cover for each other."
    )
    return Section("Inputs", [table_of("Which inputs mattered", table, forms, note=note, long=True)])


def _against_ideal(
    title: str,
    note: str,
    found: "pd.Series[float]",
    ideal: "pd.Series[float]",
    style: SeriesStyle,
    xaxis: dict[str, Any],
) -> Chart:
    styles = {"observed": style, "ideal": GREY._replace(dash="dash")}
    traces = [
        charts.line("ideal", ideal, styles["ideal"], mode="lines", hoverinfo="skip"),
        charts.line("observed", found, style, mode="lines+markers"),
    ]
    return Chart(title, charts.figure(traces, xaxis=xaxis, yaxis=charts.axis(".1%")), note, styles, half=True)


def bands_chart(skill: Skill, symbol: str, style: SeriesStyle) -> Chart:
    outcomes = breakdown.forecasts_and_outcomes(skill, symbol).tail(RECENT + 1)
    edge = {"mode": "lines", "line": {"width": 0, "color": style.colour}}
    traces = []
    for low, high in (("q05", "q95"), ("q25", "q75")):
        traces.append(charts.trace(f"{int(low[1:])}%", outcomes.index, outcomes[low], **edge))
        filled = {"fill": "tonexty", "fillcolor": f"{style.colour}/0.2"}
        traces.append(charts.trace(f"{int(high[1:])}%", outcomes.index, outcomes[high], **edge, **filled))
    traces.append(charts.line("expected", outcomes["expected"], style))
    dots = {"mode": "markers", "marker": {"size": 4, "color": "--text"}}
    traces.append(charts.trace("close", outcomes.index, outcomes["close"], **dots))
    note = "Dots are closes. The line and the 50% and 90% bands are what was forecast for each."
    coming = outcomes.iloc[-1]
    expected, low, high = (number(coming[name], PRICE) for name in ("expected", "q05", "q95"))
    look = {
        "mode": "lines+markers",
        "line": {"color": style.colour, "width": 3},
        "marker": {"symbol": "diamond", "size": [0, 11, 0], "color": style.colour, "opacity": 1},
        "hoverinfo": "skip",
    }
    traces.append(charts.trace(skill.target, outcomes.index[[-1] * 3], coming[["q05", "expected", "q95"]], **look))
    note = f"◆ is the {skill.target}: {expected}, and nine times in ten from {low} to {high}. {note}"
    return Chart(f"Forecasts of {symbol}", charts.figure(traces, yaxis=charts.axis(",.6r")), note)


def latest_table(skill: Skill) -> TableBlock:
    latest = breakdown.columns_on_clock(skill.bars, skill.latest())
    latest["change"] = latest["expected"] / latest["close"] - 1
    names = {"time": "last bar", "q05": "90% from", "q95": "to"}
    latest = latest[["symbol", "expected", "change", "q05", "q95", "close", "time"]].rename(columns=names)
    forms = dict.fromkeys(("expected", "90% from", "to", "close"), PRICE) | {"change": "+.2%"}
    return table_of("Latest forecasts", latest, forms, long=True)


def next_section(skill: Skill, style: SeriesStyle, title: str = "") -> Section:
    symbols = sorted(set(skill.latest()["symbol"]).intersection(skill.symbols))
    charts_of = {symbol: bands_chart(skill, symbol, style) for symbol in charted(symbols)}
    lead = skill.sentence
    if len(charts_of) < len(symbols):
        lead += f" Only the first {len(charts_of)} symbols have a chart."
    blocks = [latest_table(skill), Selector("Symbol", charts_of) if charts_of else None]
    return Section(title or skill.target.capitalize(), blocks, lead)


def baselines_section(record: Mapping[str, Any]) -> Section:
    def scores(title: str, models: Mapping[str, Any], labels: Mapping[str, str], note: str) -> Block:
        table = pd.DataFrame.from_dict(dict(models), orient="index").rename(columns=labels)
        forms = {"R²": ".2%", "rank correlation": ".3f", "hit rate": ".1%", "pinball loss": ".6f", "coverage": ".1%"}
        return table_of(title, table.reset_index(names="model"), forms, note=note)

    centre = {"r2": "R²", "rank_correlation": "rank correlation", "hit_rate": "hit rate"}
    ranks = "Rank correlation is of forecast and return, across symbols. Hit rate is how often the direction was right."
    losses = "Pinball loss scores the quantiles, and lower is better. Coverage of the 90% range should be 90%."
    return Section(
        "Baselines",
        [
            scores("The expected close", record["centre"], centre, ranks),
            Notes(record["centre_notes"]),
            scores(
                "The range around it",
                record["spread"],
                {"pinball": "pinball loss"},
                f"{losses} Symbols scored: {len(record['spread_symbols'])}.",
            ),
            Notes([without_garch(record["without_garch"])]) if record["without_garch"] else None,
        ],
        "Simpler models, fitted on the same earlier bars.",
    )
