"""What a reader needs to trust a result, or to make it again."""

import hashlib
import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bot.engine.rules import Rules
from bot.report.formatting import cost_a_side, settings, symbols
from bot.report.html.blocks import Facts, Notes, Section
from data.bars import Bars
from data.history import some
from strategies.contract import Strategy

MOST_SYMBOLS = 500


def subtitle(bars: Bars, first: int, rules: Rules | None = None) -> str:
    costs = f" · {cost_a_side(rules)}" if rules else ""
    return f"{symbols(bars.symbols)} · {bars.label(first)} to {bars.label(-1)}{costs}"


def format_strategy(strategy: Strategy) -> str:
    parameters = settings(strategy.parameters) or "No parameters"
    return f"{parameters} (file digest {strategy.source})" if strategy.source else parameters


def provenance_section(
    bars: Bars, command: str, used: Mapping[str, str], rules: Rules | None = None, notes: Iterable[str] = ()
) -> Section:
    """`used` is whatever else decides the result, such as parameters and the seed."""
    on = {name: value for name, value in vars(rules).items() if value} if rules else {}
    libraries = ", ".join(f"{name} {version(name)}" for name in ("sinnbot", "numpy", "numba", "arch"))
    facts = {
        "Command": command,
        "Symbols": some(bars.symbols, MOST_SYMBOLS),
        "Prices": f"{len(bars):,} bars from {bars.label(0)} to {bars.label(-1)}, "
        f"{bars.periods_per_year:,.0f} a year, digest {_digest([*bars.traded[:5], *bars.traded.events])}",
        "Members": _members(bars),
        "Rules": settings(on | rules.changed()) if rules else "",
        **used,
        "Versions": f"{libraries}, Python {platform.python_version()}",
    }
    return Section(
        "Data and settings",
        [Notes([*bars.warnings, *notes]), Facts({label: text for label, text in facts.items() if text})],
    )


def _members(bars: Bars) -> str:
    if bars.membership is None:
        return ""
    return f"Up to {bars.members.sum(axis=1).max():,} of the symbols at a time, digest {_digest([bars.members])}"


def _digest(arrays: Iterable[NDArray[Any]]) -> str:
    """A column at a time, so that no array is copied whole."""
    digest = hashlib.sha256()
    for values in arrays:
        for column in np.atleast_2d(values.T):
            digest.update(np.ascontiguousarray(column).data)
    return digest.hexdigest()[:16]
