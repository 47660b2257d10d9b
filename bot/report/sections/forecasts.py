"""These sections show the network's forecasts, and how accurate they have been."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bot.report.formatting import (
    PRICE,
    SCORE_FORMS,
    garch_missing_note,
    liquidity_table,
    number,
    outlook_note,
    trust_sentence,
)
from bot.report.html import charts
from bot.report.html.blocks import Chart, Headline, Notes, Section, Selector, TableBlock, Tiles, table_of
from bot.report.html.downsampling import symbols_to_chart
from bot.report.html.palette import GREY, SeriesStyle
from bot.research import breakdown
from bot.research.forecast.skill import Skill

RECENT_FORECASTS = 120  # how many are drawn. Over a longer span the bands would be thinner than the line.
R2_NOTE = 'R² is the share of squared error that the forecasts remove, against saying "no change" every time.'


def skill_section(name: str, skill: Skill, style: SeriesStyle) -> Section:
    """Return the section on how accurate the forecasts of the strategy `name` were: overall, by year and by symbol."""
    years = skill.by_year
    labels = {
        "forecasts": "Forecasts out of sample",
        "r2": 'R² against "no change"',
        "hit_rate": "Direction right",
        "always_up": '"Always up" right',
        "coverage": "Inside the 90% range",
    }
    tiles = {label: number(skill.scores[key], SCORE_FORMS[key]) for key, label in labels.items()}
    return Section(
        f"Forecasts of {name}",
        [
            Headline(
                f"Can it forecast the {skill.target}?",
                "",
                [skill.sentence, R2_NOTE, trust_sentence(skill.trust), *skill.caveats],
            ),
            Tiles(tiles),
            _liquidity_table(skill) if skill.by_liquidity else None,
            charts.columns(
                "Skill by year",
                years["r2"].to_frame(name),
                {name: style},
                charts.axis(".3%"),
                note='R² against "no change". Below zero, the forecasts did harm.',
            ),
            _year_table(skill),
            _calibration_chart(
                "Calibration",
                "How often the close was under each forecast quantile.",
                pd.Series(skill.calibration, dtype=float),
                pd.Series([0.0, 1.0], [0.0, 1.0]),
                style,
                charts.axis(".0%", tickvals=list(skill.calibration)),
            ),
            _calibration_chart(
                "Coverage by year",
                "How often the 90% range held the close.",
                years["coverage"],
                pd.Series(0.9, years.index),
                style,
                charts.YEARS,
            ),
            _symbol_table(skill),
        ],
    )


def _liquidity_table(skill: Skill) -> TableBlock:
    """Return a table of the forecasts' scores in liquid symbols and in thinly traded ones."""
    values = pd.DataFrame.from_dict(skill.by_liquidity, orient="index").reset_index(names="symbols")
    note = "A thin stock's close bounces between bid and ask, which is easy to forecast and cannot be traded."
    return TableBlock("Skill by liquidity", *liquidity_table(skill.by_liquidity), values, note)


def _scores_table(title: str, scores: pd.DataFrame, labels: Mapping[str, str], **details: Any) -> TableBlock:
    """Return a table of forecast scores, with the index as its first column.

    `labels` renames columns for the reader.
    """
    forms = {labels.get(key, key): form for key, form in SCORE_FORMS.items()}
    return table_of(title, scores.rename(columns=labels).reset_index(), forms, **details)


def _year_table(skill: Skill) -> TableBlock:
    """Return a table of each year's skill for the close, beside that from the next open."""
    labels = {"r2": "R²", "rank_correlation": "rank correlation", "outlook_rank_correlation": "from the next open"}
    years = skill.by_year[list(labels)].rename(index=str)
    return _scores_table("The close and the next open", years, labels, note=outlook_note(skill.forecast.horizon))


def _symbol_table(skill: Skill) -> TableBlock:
    """Return a sortable table of the forecasts' scores in each symbol."""
    labels = {"r2": "R²", "hit_rate": "direction right", "coverage": "inside the 90% range"}
    note = "Among many symbols, the best and the worst records are mostly luck."
    return _scores_table("Skill by symbol", skill.by_symbol, labels, note=note, long=True)


def inputs_section(importance: pd.DataFrame) -> Section:
    """Return the section that shows how much the forecasts depend on each of the network's inputs."""
    labels = {"r2_lost": "R² lost", "margin": "95% margin"}
    note = (
        "Each input is shuffled in turn, and the same models forecast again. R² lost is what that costs; within its "
        "margin, it could be luck. Influence is how far the forecasts move, for better or worse. Inputs that say the "
        "same thing cover for each other."
    )
    return Section("Inputs", [_scores_table("Which inputs mattered", importance, labels, note=note, long=True)])


def _calibration_chart(
    title: str,
    note: str,
    observed: "pd.Series[float]",
    ideal: "pd.Series[float]",
    style: SeriesStyle,
    xaxis: dict[str, Any],
) -> Chart:
    """Return a half-width chart of observed frequencies, beside the dashed line that perfect forecasts would give."""
    styles = {"observed": style, "ideal": GREY._replace(dash="dash")}
    traces = [
        charts.line("ideal", ideal, styles["ideal"], mode="lines", hoverinfo="skip"),
        charts.line("observed", observed, style, mode="lines+markers"),
    ]
    return Chart(title, charts.figure(traces, xaxis=xaxis, yaxis=charts.axis(".1%")), note, styles, half_width=True)


def bands_chart(skill: Skill, symbol: str, style: SeriesStyle) -> Chart:
    """Return a chart of a symbol's recent closes inside their forecast 50% and 90% ranges, and the next forecast."""
    outcomes = breakdown.forecasts_and_outcomes(skill, symbol).tail(RECENT_FORECASTS + 1)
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
    next_forecast = outcomes.iloc[-1][["q05", "expected", "q95"]]
    low, expected, high = (number(price, PRICE) for price in next_forecast)
    marker = {"symbol": "diamond", "color": style.colour}
    traces.append(
        charts.interval(skill.target, outcomes.index[[-1] * 3], next_forecast, style, marker, hoverinfo="skip")
    )
    note = f"◆ is the {skill.target}: {expected}, and nine times in ten from {low} to {high}. {note}"
    return Chart(f"Forecasts of {symbol}", charts.figure(traces, yaxis=charts.axis(",.6r")), note)


def latest_table(skill: Skill) -> TableBlock:
    """Return a table of each symbol's newest forecast: the expected close, its change, and the 90% range."""
    latest = breakdown.columns_on_clock(skill.bars, skill.latest())
    latest["change"] = latest["expected"] / latest["close"] - 1
    names = {"time": "last bar", "q05": "90% from", "q95": "to"}
    latest = latest[["symbol", "expected", "change", "q05", "q95", "close", "time"]].rename(columns=names)
    forms = dict.fromkeys(("expected", "90% from", "to", "close"), PRICE) | {"change": "+.2%"}
    return table_of("Latest forecasts", latest, forms, long=True)


def latest_section(skill: Skill, style: SeriesStyle, title: str = "") -> Section:
    """Return the section on the newest forecasts: a table of all symbols, and a chart of whichever is picked."""
    symbols = sorted(set(skill.latest()["symbol"]).intersection(skill.symbols))
    symbol_charts = {symbol: bands_chart(skill, symbol, style) for symbol in symbols_to_chart(symbols)}
    lead = skill.sentence
    if len(symbol_charts) < len(symbols):
        lead += f" Only the first {len(symbol_charts)} symbols have a chart."
    blocks = [latest_table(skill), Selector("Symbol", symbol_charts) if symbol_charts else None]
    return Section(title or skill.target.capitalize(), blocks, lead)


def baselines_section(record: Mapping[str, Any]) -> Section:
    """Return the section that compares the network's scores with simpler models', given `baselines.record`."""

    def models_table(title: str, scores: dict[str, Any], note: str) -> TableBlock:
        """Return a table with a row of scores for each model in `scores`."""
        labels = {"r2": "R²", "rank_correlation": "rank correlation", "hit_rate": "hit rate", "pinball": "pinball loss"}
        return _scores_table(
            title, pd.DataFrame.from_dict(scores, orient="index").rename_axis("model"), labels, note=note
        )

    ranks = "Rank correlation is of forecast and return, across symbols. Hit rate is how often the direction was right."
    losses = "Pinball loss scores the quantiles, and lower is better. Coverage of the 90% range should be 90%."
    return Section(
        "Baselines",
        [
            models_table("The expected close", record["centre"], ranks),
            Notes(record["centre_notes"]),
            models_table(
                "The range around it", record["spread"], f"{losses} Symbols scored: {len(record['spread_symbols'])}."
            ),
            Notes([garch_missing_note(record["without_garch"])]) if record["without_garch"] else None,
        ],
        "Simpler models, fitted on the same earlier bars.",
    )
