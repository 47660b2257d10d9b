"""`sinnbot analyze`: test whether a signal predicts returns."""

from typing import Annotated

import typer

from bot.cli.options import Check, Json, Out, Prices, Seed, Set, Sources, pairs
from bot.cli.output import report, show, show_block, show_json, show_notes


def analyze(
    signal: Annotated[
        str, typer.Argument(metavar="FILE.py:FUNCTION", help="A function that scores each bar and symbol.")
    ],
    sources: Sources = None,
    *,
    quantiles: Annotated[int, typer.Option(metavar="N", help="Deal the symbols into this many groups by score.")] = 5,
    start: Annotated[str | None, typer.Option(metavar="DATE", help="Count the scores from here on.")] = None,
    values: Set = None,
    seed: Seed = None,
    as_json: Json = False,
    out: Out = None,
    check: Check = True,
    prices: Prices,
) -> None:
    """Test whether a signal predicts returns, or could be luck.

    \b
    Example:
      sinnbot analyze ideas.py:momentum prices/ --out signal.html
    """
    from bot.report.sections.analysis import analysis_tables
    from bot.report.sections.provenance import subtitle
    from bot.research.analysis import analyze
    from bot.research.run import define_run

    strategy = define_run(signal, pairs(values), seed=seed).strategy  # a mistake shows before a long load
    analysis = analyze(strategy, prices.load(sources), start=start, quantiles=quantiles, check=check)
    bars = analysis.bars
    if as_json:
        show_json(
            {
                "signal": strategy.name,
                "start": bars.iso_time(analysis.first),
                "end": bars.iso_time(-1),
                "ic": analysis.ic,
                "ic_intervals": analysis.ic_intervals,
                "spread": analysis.spread,
                "turnover": analysis.turnover.to_dict("index"),
                "break_even_bps": analysis.break_even_bps,
                "by_quantile": analysis.by_quantile.to_dict("index"),
                "decay": analysis.decay,
                "by_year": analysis.by_year.to_dict("index"),
                "signals_tried": analysis.signals_tried,
                "chance_of_luck": analysis.chance_of_luck,
                "has_edge": analysis.has_edge,
                "verdict": analysis.sentence,
                "notes": [*bars.warnings, *analysis.caveats],
            }
        )
    else:
        show(f"{strategy.name} on {subtitle(bars, analysis.first)}")
        for table in analysis_tables(analysis):
            show_block(table)
        show_notes(analysis.caveats)
        show()
        show(analysis.sentence)
    report("analysis", out, analysis)
