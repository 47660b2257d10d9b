"""What a reader needs to trust a result, or to make it again."""

import hashlib
import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version

from bot.engine.rules import Rules
from bot.report.formatting import cost_a_side, settings, symbols
from bot.report.html.blocks import Facts, Notes, Section
from data.bars import Bars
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
    digest = hashlib.sha256()
    for values in bars.traded:
        digest.update(values.T.data)
    more = f" and {len(bars.symbols) - MOST_SYMBOLS:,} more" if len(bars.symbols) > MOST_SYMBOLS else ""
    on = {name: value for name, value in vars(rules).items() if value} if rules else {}
    libraries = ", ".join(f"{name} {version(name)}" for name in ("sinnbot", "numpy", "numba", "arch"))
    facts = {
        "Command": command,
        "Symbols": ", ".join(bars.symbols[:MOST_SYMBOLS]) + more,
        "Prices": f"{len(bars):,} bars from {bars.label(0)} to {bars.label(-1)}, "
        f"{bars.periods_per_year:,.0f} a year, digest {digest.hexdigest()[:16]}",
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
    counts, digest = bars.members.sum(axis=1), hashlib.sha256(bars.members.tobytes())
    return f"Up to {counts.max():,} of the symbols at a time, digest {digest.hexdigest()[:16]}"
