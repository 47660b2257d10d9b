"""`sinnbot forecast` prints each symbol's next forecast, and the record of past forecasts beside simpler models."""

import itertools
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.cli.options import Json, Out, Prices, Seed, Set, Sources, pairs
from bot.cli.output import report, show, show_json, show_table
from bot.report.formatting import (
    PRICE,
    SCORE_FORMS,
    garch_missing_note,
    liquidity_table,
    number,
    outlook_note,
    trust_sentence,
)
from sinnbot_runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from bot.research.forecast.skill import Skill

MOST_INPUTS = 10  # how many of the most useful inputs are printed, besides the user's own


def forecast(
    sources: Sources = None,
    *,
    horizon: Annotated[
        int | None, typer.Option(metavar="BARS", help="Forecast the close this many bars ahead, and not the next.")
    ] = None,
    using: Annotated[
        str | None, typer.Option(metavar="FILE:FUNCTION", help="Score your own function, which returns a forecast.")
    ] = None,
    inputs: Annotated[
        bool, typer.Option("--inputs", help="Also show which inputs mattered. A report always does.")
    ] = False,
    history: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write every forecast as CSV.")
    ] = None,
    start: Annotated[str | None, typer.Option(metavar="DATE", help="Score forecasts made from here on.")] = None,
    values: Set = None,
    seed: Seed = None,
    as_json: Json = False,
    out: Out = None,
    prices: Prices,
) -> None:
    """Forecast each next close, and show the record of past forecasts.

    \b
    Example:
      sinnbot forecast prices/ --start 2018-01-01 --history forecasts.csv
    """
    from bot.report.csv_export import write_csv
    from bot.research.forecast import baselines
    from bot.research.forecast.experiment import score
    from bot.research.forecast.importance import importance
    from bot.research.forecast.skill import Skill
    from bot.research.run import define_run
    from bot.research.setup import span

    overrides: dict[str, Any] = pairs(values)
    if horizon is not None:
        overrides["horizon"] = horizon
    strategy = define_run(using or "neural", seed=seed).strategy
    if "horizon" in overrides and "horizon" not in strategy.parameters:
        raise InputError(f"{strategy.name} takes no horizon. Give it `horizon=None`, and pass that on to `forecast`.")
    strategy = strategy.set(overrides)
    bars, first = span(prices.load(sources), start, None)
    if using:
        skill = score(strategy, bars, start=start, set=overrides, seed=seed)
        if "horizon" in overrides and skill.forecast.closes != strategy.parameters["horizon"]:
            raise InputError(f"{strategy.name} takes a horizon, but does not pass it on to `forecast`.")
    else:
        closes = strategy.parameters["horizon"] if "horizon" in overrides else 1
        skill = Skill.of(bars, {**strategy.parameters, "closes": closes}, first)
    record = baselines.record(skill)
    importances = importance(skill) if inputs or out else None
    if history:
        write_csv(skill.history(), history)
    if as_json:
        document = {
            "next": skill.latest().to_dict("records"),
            "horizon": skill.forecast.closes,
            "start": bars.iso_time(skill.first),
            "end": bars.iso_time(-1),
            **skill.scores,
            "verdict": skill.sentence,
            "trust": skill.trust["trust"],
            "recent_sharpe": skill.trust["recent Sharpe"],
            **skill.by_liquidity,
            "notes": [*bars.warnings, *skill.caveats],
            **record,
            "by_year": skill.by_year.reset_index().to_dict("records"),
            "by_symbol": skill.by_symbol.reset_index().to_dict("records"),
        }
        if importances is not None:
            document["inputs"] = importances.reset_index().to_dict("records")
        show_json(document)
    else:
        _show_next(skill)
        _show_record(skill, record)
        _show_years(skill)
        if inputs and importances is not None:
            _show_inputs(importances, skill.forecast.setup.user_features)
    report("forecast", out, skill, strategy.parameters, record, importances)


def _show_next(skill: "Skill") -> None:
    """Print a table of each symbol's newest forecast, and name the members that have too little history for one."""
    from strategies.eligibility import eligible

    latest = skill.latest()
    rows = [
        (
            row["symbol"],
            row["time"].isoformat().removesuffix("T00:00:00"),
            *(number(row[name], PRICE) for name in ("close", "expected", "q05", "q95")),
            number(row["expected"] / row["close"] - 1, "+.2%"),
        )
        for row in latest.to_dict("records")
    ]
    show_table(["Symbol", "Last bar", "Close", skill.target.capitalize(), "90% from", "to", "Change"], rows, left=2)
    members = itertools.compress(skill.bars.symbols, eligible(skill.bars)[-1])
    if waiting := sorted(set(members) - set(latest["symbol"])):
        show(f"Too little history for a forecast: {', '.join(waiting)}.")


def _show_record(skill: "Skill", record: dict[str, Any]) -> None:
    """Print the verdict on past forecasts, and tables that score their centres and ranges beside the baselines.

    `record` is what `baselines.record` returned.
    """
    scores = skill.scores
    bars = skill.bars
    show(trust_sentence(skill.trust))
    show()
    if not scores["forecasts"]:
        show(skill.sentence)
        return
    show(f"{scores['forecasts']:,} forecasts out of sample, {bars.label(skill.first)} to {bars.label(-1)}.")
    for line in (skill.sentence, *skill.caveats):
        show(line)
    show()
    if skill.by_liquidity:
        show_table(*liquidity_table(skill.by_liquidity))
        show()
    rows = [
        (name, number(each["r2"], ".2%"), number(each["rank_correlation"], ".3f"), number(each["hit_rate"], ".1%"))
        for name, each in record["centre"].items()
    ]
    rows.append(("always up", "-", "-", number(scores["always_up"], ".1%")))
    show_table([skill.target.capitalize(), "R²", "Rank correlation", "Hit rate"], rows)
    for note in record["centre_notes"]:
        show(note)
    show()
    ranges = [
        (name, number(each["pinball"], ".6f"), number(each["coverage"], ".1%"))
        for name, each in record["spread"].items()
    ]
    show_table(["Range", "Pinball loss", "90% range held"], ranges)
    some_symbols = len(record["spread_symbols"]) < len(bars.symbols)
    if some_symbols:
        show(f"These are on {len(record['spread_symbols'])} of the symbols.")
    if record["without_garch"]:
        show(garch_missing_note(record["without_garch"]))
    if some_symbols or record["without_garch"]:
        show(f"On all the forecasts, the network's range held {number(scores['coverage'], '.1%')}.")


def _show_years(skill: "Skill") -> None:
    """Print each year's skill for the close beside that from the next open, which is what an order can earn."""
    if skill.by_year.empty:
        return
    years: dict[object, Mapping[Any, Any]] = {**skill.by_year.to_dict("index"), "All": skill.scores}
    columns = ("r2", "rank_correlation", "outlook_rank_correlation")
    rows = [(str(year), *(number(each[key], SCORE_FORMS[key]) for key in columns)) for year, each in years.items()]
    show()
    show_table(["Year", f"R², {skill.target}", "Rank correlation", "From the next open"], rows)
    show(outlook_note(skill.forecast.horizon))


def _show_inputs(importances: "pd.DataFrame", user_features: Collection[str]) -> None:
    """Print the table of the most useful inputs and of all the user's features, and then what each input means."""
    records = importances.reset_index().to_dict("records")
    shown = [row for place, row in enumerate(records) if place < MOST_INPUTS or row["input"] in user_features]
    rows = [
        (row["input"], number(row["r2_lost"], ".3%"), number(row["margin"], ".3%"), number(row["influence"], ".0%"))
        for row in shown
    ]
    show()
    show_table(["Input", "R² lost when shuffled", "±", "Influence"], rows)
    show()
    for row in shown:
        show(f"{row['input']}: {row['meaning']}.")
