"""This module reads the rules that are yearly rates. Each is a number, or one of the bars' series plus a spread."""

from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from bot.engine.inputs.market import market_of
from bot.engine.kernel.records import Floats, Market, Rates
from bot.engine.rules import RATES, Rules, split_spread
from data.bars import Bars
from data.readers.series import SeriesSource, SeriesSources, named_sources
from data.series.rates import scale_of
from sinnbot_runtime.errors import InputError


def name_rates(
    rules: Mapping[str, Any], series: SeriesSources | None, known: Iterable[str] = ()
) -> tuple[dict[str, Any], dict[str, SeriesSource]]:
    """Return the user's rules and series, changed so that each rate is either a number or the name of a series.

    A rate that was given as a file or a frame is added to the series, and the rule gets that series' name. `known` are
    the names of further series that a rate may refer to.
    """
    named = dict(rules)
    sources = {} if series is None else named_sources(series)
    for rule in RATES:
        given = rules.get(rule, 0.0)
        if given is None or isinstance(given, Real):
            continue
        given, spread = split_spread(given)
        suffix = f",spread={spread}" if spread else ""
        if isinstance(given, str):
            try:
                named[rule] = float(given) + spread
                continue
            except ValueError:
                if given.casefold() in map(str.casefold, (*sources, *known)):
                    named[rule] = given + suffix
                    continue
        source = SeriesSource.of(given)
        if source.path and not source.path.suffix and not source.path.exists():
            raise InputError(f"{rule} is a number such as 0.03, a file, or the name of a series, not {given!r}.")
        name = str(given) if isinstance(given, str | Path) else f"{rule} rate"
        named[rule] = name + suffix
        sources[name] = source
    return named, sources


def yearly_rate(bars: Bars, rate: float | str, first: int = 0, end: int | None = None) -> float | Floats:
    """Return a rule's yearly rate as a fraction.

    If `rate` names a series, return an array with the rate for each return of an account that runs from row `first` up
    to `end`.
    """
    return _on_rows(bars, rate)[first + 1 : end] if isinstance(rate, str) else rate


def cash_returns(bars: Bars, rate: float | str, first: int = 0, end: int | None = None) -> float | Floats:
    """Return what cash earns at a rule's yearly rate on each bar after row `first`, up to `end`. No rate gives 0.

    The rate accrues by calendar day, exactly as the kernel's `accrue` pays interest. So a Monday earns for three days,
    and cash that is paid the risk-free rate earns nothing above that rate on any bar.
    """
    if not rate:
        return 0.0
    return yearly_rate(bars, rate, first, end) * np.diff(market_of(bars).day[first:end]) / 365


def with_interest(bars: Bars, rules: Rules) -> Market:
    """Return the bars' `Market`, with each row's value of every rate for which the rules name a series."""
    market = market_of(bars)
    for rule in Rates.__annotations__:
        if isinstance(rate := getattr(rules, rule), str):
            rates: Any = np.array(market.rates)  # a copy, because all runs on these bars share the market
            rates[rule] = _on_rows(bars, rate)
            market = market._replace(rates=rates)
    return market


def refuse_unknown_rates(bars: Bars, rules: Rules, first: int) -> None:
    """Raise an error if a series of rates begins too late for an account that opens on row `first`."""
    for rule in RATES:
        if isinstance(rate := getattr(rules, rule), str):
            name, _ = split_spread(rate)
            unknown = int(np.count_nonzero(np.isnan(bars.series[name][:, 0])))
            if unknown > first + 1:
                fix = f" Pass --start {bars.label(unknown - 1)}, or a longer series." if unknown < len(bars) else ""
                raise InputError(f"The series for {rule} has no rate yet on {bars.label(first + 1)}.{fix}")


def _on_rows(bars: Bars, rate: str) -> Floats:
    """Return a named series of rates, plus any spread, as a fraction for each row. The series is 0 before it begins."""
    name, spread = split_spread(rate)
    return np.asarray(np.nan_to_num(bars.series[name][:, 0]) / scale_of(name, bars.series.source_of(name)) + spread)
