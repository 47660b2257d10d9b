"""The interest on cash and the risk-free rate. Each is a number, or the name of one of the bars' series."""

from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from bot.engine.inputs.market import market_of
from bot.engine.kernel.records import Floats, Market
from bot.engine.rules import RATES, Rules
from bot.engine.statistics.summary import rate_per_period
from data.bars import Bars
from data.readers.series import SeriesSource, SeriesSources, named_sources
from data.series.rates import scale_of
from sinnbot_runtime.errors import InputError


def name_rates(
    rules: Mapping[str, Any], series: SeriesSources | None, known: Iterable[str] = ()
) -> tuple[dict[str, Any], dict[str, SeriesSource]]:
    """The rules and the series, with a rate that was given as a file or a frame added to the series and named.

    `known` are the names of other series.
    """
    named, sources = dict(rules), {} if series is None else named_sources(series)
    for rule in RATES:
        given = rules.get(rule, 0.0)
        if given is None or isinstance(given, Real):
            continue
        if isinstance(given, str):
            try:
                named[rule] = float(given)
                continue
            except ValueError:
                if given.casefold() in map(str.casefold, (*sources, *known)):
                    continue
        source = SeriesSource.of(given)
        if source.path and not source.path.suffix and not source.path.exists():
            raise InputError(f"{rule} is a number such as 0.03, a file, or the name of a series, not {given!r}.")
        named[rule] = str(given) if isinstance(given, str | Path) else f"{rule} rate"
        sources[named[rule]] = source
    return named, sources


def yearly_rate(bars: Bars, rate: float | str, first: int = 0, end: int | None = None) -> float | Floats:
    """As a fraction. A series gives one for each return of an account that runs from row `first` up to `end`."""
    return _on_rows(bars, rate)[first + 1 : end] if isinstance(rate, str) else rate


def with_rates(bars: Bars, rules: Rules) -> Market:
    """The market, with the series of rates that the rules name."""
    market = market_of(bars)
    if isinstance(rules.interest, str):
        market = market._replace(interest=_on_rows(bars, rules.interest))
    if isinstance(rules.risk_free, str):
        each_bar = rate_per_period(_on_rows(bars, rules.risk_free), bars.periods_per_year)
        market = market._replace(risk_free=each_bar)
    return market


def refuse_unknown_rates(bars: Bars, rules: Rules, first: int) -> None:
    for rule in RATES:
        if isinstance(name := getattr(rules, rule), str):
            unknown = int(np.count_nonzero(np.isnan(bars.series[name][:, 0])))
            if unknown > first + 1:
                fix = f" Pass --start {bars.label(unknown - 1)}, or a longer series." if unknown < len(bars) else ""
                raise InputError(f"The series for {rule} has no rate yet on {bars.label(first + 1)}.{fix}")


def _on_rows(bars: Bars, name: str) -> Floats:
    return np.asarray(np.nan_to_num(bars.series[name][:, 0]) / scale_of(name, bars.series.source_of(name)))
