"""`sinnbot signals`: print what a strategy wants to hold or order at the next open."""

from bot.cli.options import Check, GrossLimit, Json, Prices, Seed, Set, Sources, StrategyName, pairs
from bot.cli.output import show, show_json, show_table
from bot.report.formatting import PRICE, TRUST_FIGURES, has_trust, number, trust_sentence


def signals(
    strategy: StrategyName,
    sources: Sources = None,
    *,
    values: Set = None,
    seed: Seed = None,
    as_json: Json = False,
    check: Check = True,
    gross_limit: GrossLimit = 1.0,
    prices: Prices,
) -> None:
    """Show what a strategy wants for the next open, and what changed.

    \b
    Example:
      sinnbot signals rise-fall prices/
    """
    from bot.research.run import define_run
    from bot.research.setup import refuse_look_ahead
    from bot.research.signals import NOT_A_MEMBER, next_open

    chosen = define_run(strategy, pairs(values), seed=seed).strategy
    bars = prices.load(sources)
    if check:
        refuse_look_ahead(chosen, bars)
    table = next_open(chosen, bars, gross_limit)
    notes = table.attrs.get("notes", [])
    highest = table.max(numeric_only=True).dropna()  # Every member has the same figures of trust.
    figures = {str(name): value for name, value in highest.items()}
    if has_trust(figures):
        notes = [*notes, trust_sentence(figures, chosen.name)]
    if as_json:
        show_json(
            {
                "strategy": chosen.name,
                "time": bars.iso_time(-1),
                "signals": table.reset_index().to_dict("records"),
                "notes": notes,
            }
        )
        return
    show(f"{chosen.name} after the close of {bars.label(-1)}, for the next open")
    weights = {name: title for name, title in (("target", "Target"), ("previous", "Before")) if name in table}
    traded = [name for name in ("held", "close") if name in table]
    in_a_sentence = TRUST_FIGURES if has_trust(figures) else ()
    levels = [*traded, *(str(name) for name in table if name not in ("change", *traded, *weights, *in_a_sentence))]
    outside = table["change"] == NOT_A_MEMBER
    rows = [
        [row["symbol"], row["change"], *(number(row[name], ".1%") for name in weights)]
        + [number(row[name], PRICE) for name in levels]
        for row in table[~outside].reset_index().to_dict("records")
    ]
    show_table(["Symbol", "Change", *weights.values(), *map(str.capitalize, levels)], rows, left=2)
    show()
    if weights:
        show("Target is the share of the account that it wants now, and Before what it wanted a bar earlier.")
    else:
        show(
            "Its orders depend on its positions. These are for an account that has followed it from the start. "
            "Close and the orders are in traded prices. The signals are in the units of Bar.close, "
            "which counts past splits and dividends."
        )
    if outside.any():
        show(f"Left out for not being members: {outside.sum():,} of the {len(table):,} symbols.")
    for note in notes:
        show(note)
