import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.cli.options import Json, Out, Prices, Seed, Set, Sources, pairs
from bot.cli.output import report, show, show_json, show_table
from bot.engine.rules import Rules
from bot.report.formatting import PRICE, liquidity_groups, number, without_garch

if TYPE_CHECKING:
    from bot.research.forecast.skill import Skill


def forecast(
    sources: Sources = None,
    *,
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
    from bot.research.backtest import configure, span
    from bot.research.forecast import baselines
    from bot.research.forecast.skill import Skill

    parameters = configure("neural", Rules(), pairs(values), seed).parameters
    bars, first = span(prices.load(sources), start, None)
    skill = Skill.of(bars, parameters, first)
    record = baselines.record(skill, parameters)
    if history:
        write_csv(skill.history(), history)
    if as_json:
        dates = {"start": bars.iso_time(skill.first), "end": bars.iso_time(-1)}
        years = skill.by_year.reset_index().to_dict("records")
        latest = skill.latest().to_dict("records")
        verdict = {"verdict": skill.sentence, **skill.by_liquidity, "notes": [*bars.warnings, *skill.caveats]}
        show_json({"next": latest, **dates, **skill.scores, **verdict, **record, "by_year": years})
    else:
        _show_next(skill)
        _show_record(skill, record)
    report("forecast", out, skill, parameters, record)


def _show_next(skill: "Skill") -> None:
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
    show_table(["Symbol", "Last bar", "Close", "Next close", "90% from", "to", "Change"], rows, left=2)
    members = itertools.compress(skill.bars.symbols, skill.bars.members[-1])
    if waiting := sorted(set(members) - set(latest["symbol"])):
        show(f"Too little history for a forecast: {', '.join(waiting)}.")


def _show_record(skill: "Skill", record: dict[str, Any]) -> None:
    scores, bars = skill.scores, skill.bars
    show()
    show(f"{scores['forecasts']:,} forecasts out of sample, {bars.label(skill.first)} to {bars.label(-1)}.")
    for line in (skill.sentence, *skill.caveats):
        show(line)
    show()
    if skill.by_liquidity:
        show_table(*liquidity_groups(skill.by_liquidity))
        show()
    rows = [
        (name, number(each["r2"], ".2%"), number(each["rank_correlation"], ".3f"), number(each["hit_rate"], ".1%"))
        for name, each in record["centre"].items()
    ]
    rows.append(("always up", "-", "-", number(scores["always_up"], ".1%")))
    show_table(["Next close", "R²", "Rank correlation", "Hit rate"], rows)
    show()
    ranges = [
        (name, number(each["pinball"], ".6f"), number(each["coverage"], ".1%"))
        for name, each in record["spread"].items()
    ]
    show_table(["Range", "Pinball loss", "90% range held"], ranges)
    if len(record["spread_symbols"]) < len(bars.symbols):
        held = number(scores["coverage"], ".1%")
        show(f"These are on {len(record['spread_symbols'])} of the symbols. On all, the network's range held {held}.")
    if record["without_garch"]:
        show(without_garch(record["without_garch"]))
