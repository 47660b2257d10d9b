"""This section shows what each strategy's return is made of, by a regression on factors."""

from collections.abc import Mapping

import pandas as pd

from bot.report.formatting import number
from bot.report.html.blocks import Block, Notes, Section, TableBlock
from bot.research.factors import Regression


def factors_section(regressions: Mapping[str, Regression]) -> Section | None:
    """Return the section with each strategy's sentence and table of loadings, or None without factors."""
    blocks: list[Block] = []
    for name, regression in regressions.items():
        blocks += [Notes([f"{name}: {regression.sentence}"]), factors_table(name, regression)]
    lead = "A loading is how far the account moves when a factor moves by one. Alpha is the return that none explains."
    return Section("Factors", blocks, lead) if blocks else None


def factors_table(name: str, regression: Regression) -> TableBlock:
    """Return a table of the alpha and loadings of the strategy `name`, with their intervals."""
    figures = [("Alpha a year", regression.alpha, *regression.alpha_interval)]
    figures += [(factor, value, *regression.loading_intervals[factor]) for factor, value in regression.loadings.items()]
    rows: list[list[str]] = []
    for label, *values in figures:
        estimate, low, high = (number(value, ".2f" if label in regression.loadings else ".1%") for value in values)
        rows.append([str(label), estimate, f"{low} to {high}"])
    table = pd.DataFrame(figures, columns=["factor", "estimate", "low", "high"])
    return TableBlock(f"Factors of {name}", ["", "Estimate", "95% interval"], rows, table, f"On {regression.sample}.")
