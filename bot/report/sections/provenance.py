"""These parts of a report give a reader what is needed to trust a result, or to make it again."""

import hashlib
import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bot.engine.rules import Rules
from bot.report.formatting import describe_cost_per_side, settings, symbols
from bot.report.html.blocks import Facts, Notes, Section
from data.bars import Bars
from data.history import some
from strategies.contract import Strategy

MOST_SYMBOLS = 500  # how many are listed by name


def subtitle(bars: Bars, first: int, rules: Rules | None = None) -> str:
    """Return the line under a report's title: the symbols, the dates from row `first` on, and any trading costs."""
    costs = f" · {describe_cost_per_side(rules)}" if rules else ""
    return f"{symbols(bars.symbols)} · {bars.label(first)} to {bars.label(-1)}{costs}"


def format_strategy(strategy: Strategy) -> str:
    """Return a strategy's parameters as text, with the digest of its file if it came from one."""
    parameters = settings(strategy.parameters) or "No parameters"
    return f"{parameters} (file digest {strategy.source})" if strategy.source else parameters


def provenance_section(
    bars: Bars, command: str, other_facts: Mapping[str, str], rules: Rules | None = None, notes: Iterable[str] = ()
) -> Section:
    """Return a report's last section: the warnings, and the command, data, rules and versions behind the result.

    `other_facts` holds whatever else decides the result, such as parameters and the seed, by label.
    """
    active_rules = {name: value for name, value in vars(rules).items() if value} if rules else {}
    libraries = ", ".join(f"{name} {version(name)}" for name in ("sinnbot", "numpy", "numba", "arch"))
    # The first five traded fields are open, high, low, close and volume. The events are the splits and dividends.
    facts = {
        "Command": command,
        "Symbols": some(bars.symbols, MOST_SYMBOLS),
        "Prices": f"{len(bars):,} bars from {bars.label(0)} to {bars.label(-1)}, "
        f"{bars.periods_per_year:,.0f} a year, digest {_digest([*bars.traded[:5], *bars.traded.events])}",
        "Members": _describe_membership(bars),
        "Rules": settings(active_rules | rules.changed()) if rules else "",
        **other_facts,
        "Versions": f"{libraries}, Python {platform.python_version()}",
    }
    return Section(
        "Data and settings",
        [Notes([*bars.warnings, *notes]), Facts({label: text for label, text in facts.items() if text})],
    )


def _describe_membership(bars: Bars) -> str:
    """Describe a universe whose members change over time, by its largest size and a digest. Otherwise return ""."""
    if bars.membership is None:
        return ""
    return f"Up to {bars.members.sum(axis=1).max():,} of the symbols at a time, digest {_digest([bars.members])}"


def _digest(arrays: Iterable[NDArray[Any]]) -> str:
    """Return a short SHA-256 digest of some arrays, by which a reader can tell whether two runs had the same data.

    The arrays are hashed a column at a time, so that none is copied whole.
    """
    digest = hashlib.sha256()
    for values in arrays:
        for column in np.atleast_2d(values.T):
            digest.update(np.ascontiguousarray(column).data)
    return digest.hexdigest()[:16]
