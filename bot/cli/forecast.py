import itertools
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.cli.options import Json, Out, Prices, Seed, Set, Sources, pairs
from bot.cli.output import report, show, show_json, show_table
from bot.report.formatting import PRICE, liquidity_groups, number, without_garch
from sinnbot_runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from bot.research.forecast.skill import Skill

MOST_INPUTS = 10  # on the screen, besides the user's own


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

    given: dict[str, Any] = pairs(values)
    if horizon is not None:
        given["horizon"] = horizon
    chosen = define_run(using or "neural", seed=seed).strategy
    if "horizon" in given and "horizon" not in chosen.parameters:
        raise InputError(f"{chosen.name} takes no horizon. Give it `horizon=None`, and pass that on to `forecast`.")
    chosen = chosen.set(given)
    bars, first = span(prices.load(sources), start, None)
    if using:
        skill = score(chosen, bars, start=start, set=given, seed=seed)
        if "horizon" in given and skill.forecast.closes != chosen.parameters["horizon"]:
            raise InputError(f"{chosen.name} takes a horizon, but does not pass it on to `forecast`.")
    else:
        closes = chosen.parameters["horizon"] if "horizon" in given else 1
        skill = Skill.of(bars, {**chosen.parameters, "closes": closes}, first)
    record = baselines.record(skill)
    weighed = importance(skill) if inputs or out else None
    if history:
        write_csv(skill.history(), history)
    if as_json:
        dates = {"start": bars.iso_time(skill.first), "end": bars.iso_time(-1)}
        years = skill.by_year.reset_index().to_dict("records")
        latest = skill.latest().to_dict("records")
        verdict = {"verdict": skill.sentence, **skill.by_liquidity, "notes": [*bars.warnings, *skill.caveats]}
        tables = {"by_year": years, "by_symbol": skill.by_symbol.reset_index().to_dict("records")}
        if weighed is not None:
            tables["inputs"] = weighed.reset_index().to_dict("records")
        show_json(
            {"next": latest, "horizon": skill.forecast.closes, **dates, **skill.scores, **verdict, **record, **tables}
        )
    else:
        _show_next(skill)
        _show_record(skill, record)
        if inputs and weighed is not None:
            _show_inputs(weighed, skill.forecast.setup.own)
    report("forecast", out, skill, chosen.parameters, record, weighed)


def _show_next(skill: "Skill") -> None:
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
    scores, bars = skill.scores, skill.bars
    show()
    if not scores["forecasts"]:
        show(skill.sentence)
        return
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
        show(without_garch(record["without_garch"]))
    if some_symbols or record["without_garch"]:
        show(f"On all the forecasts, the network's range held {number(scores['coverage'], '.1%')}.")


def _show_inputs(weighed: "pd.DataFrame", own: Collection[str]) -> None:
    records = weighed.reset_index().to_dict("records")
    shown = [row for place, row in enumerate(records) if place < MOST_INPUTS or row["input"] in own]
    rows = [
        (row["input"], number(row["r2_lost"], ".3%"), number(row["margin"], ".3%"), number(row["influence"], ".0%"))
        for row in shown
    ]
    show()
    show_table(["Input", "R² lost when shuffled", "±", "Influence"], rows)
    show()
    for row in shown:
        show(f"{row['input']}: {row['meaning']}.")
