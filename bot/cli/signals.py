from bot.cli.options import Check, Json, Prices, Seed, Set, Sources, StrategyName, pairs
from bot.cli.output import show, show_json, show_table
from bot.engine.rules import Rules
from bot.report.figures import number


def signals(
    strategy: StrategyName,
    sources: Sources = None,
    *,
    values: Set = None,
    seed: Seed = None,
    as_json: Json = False,
    check: Check = True,
    prices: Prices,
) -> None:
    """Show what a strategy wants for the next open, and what changed.

    \b
    Example:
      sinnbot signals rise-fall prices/
    """
    from bot.research.runs import configure, refuse_look_ahead
    from bot.research.wishes import next_open

    chosen, bars = configure(strategy, Rules(), pairs(values), seed), prices.load(sources)
    if check:
        refuse_look_ahead(chosen, bars)
    table = next_open(chosen, bars)
    if as_json:
        show_json(
            {
                "strategy": chosen.name,
                "time": bars.label(-1),
                "signals": table.reset_index().to_dict("records"),
            }
        )
        return
    show(f"{chosen.name} after the close of {bars.label(-1)}, for the next open")
    extras = [name for name in table if name not in ("change", "close", "target", "previous")]
    rows = [
        (symbol, row["change"], number(row["target"], ".1%"), number(row["previous"], ".1%"))
        + tuple(number(row[name], ",.2f" if abs(row[name]) >= 1 else ".4f") for name in ("close", *extras))
        for symbol, row in table.iterrows()
    ]
    show_table(
        ["Symbol", "Change", "Target", "Before", "Close", *(str(name).capitalize() for name in extras)],
        rows,
        left=2,
    )
