"""`Skill` is a forecast's out-of-sample record: its scores overall, by year, by symbol and by liquidity."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bot.research.caveats import tuning_note
from bot.research.forecast.scores import (
    Terms,
    centre_scores,
    centre_terms,
    judge,
    ratio,
    spread_scores,
    spread_terms,
)
from bot.research.ranking import mean_correlation, rank_correlations, returns_from_next_open
from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.threads import read_ahead
from strategies.builtin.neural import trust_figures
from strategies.eligibility import eligible
from strategies.forecasting.calibration import LEVELS
from strategies.forecasting.forecaster import HISTORY_NEEDED, Forecast, forecast_with
from strategies.forecasting.inputs.batch import Indexes
from strategies.forecasting.training import Hyperparameters
from strategies.indicators.technical import lag

COLUMNS = tuple(f"q{round(level * 100):02}" for level in LEVELS)  # the names of the quantiles' columns, q05 to q95
LIQUID = 1_000_000  # A liquid symbol trades at least this value in a day, in the prices' own currency.
LIQUID_DAYS = 63  # It must do so on at least half of this many recent days.
LEAST_MIX = 0.01  # Liquid and thin symbols are scored apart only if each has more than this share of the forecasts.
KINDS = ("unknown", "liquid", "thin")  # the liquidity of a symbol on a bar


class _TermSums(NamedTuple):
    """The per-forecast terms of the scores (see `centre_terms` and `spread_terms`), summed by row and by symbol."""

    by_bar: dict[str, pd.DataFrame]  # for `all` the forecasts, and the `liquid` and `thin` if there are enough of both
    by_symbol: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Skill:
    """The record of the forecasts made from row `first` on, scored against what the closes turned out to be."""

    bars: Bars
    forecast: Forecast
    first: int
    # These two say which strategy `trust` is about: its parameters, and whether it is `neural-neutral`.
    parameters: Mapping[str, Any] = field(default_factory=dict)
    neutral: bool = False

    @classmethod
    def of(cls, bars: Bars, parameters: Mapping[str, Any], first: int | None = None, neutral: bool = False) -> "Skill":
        """Forecast the bars with a neural strategy's `parameters`, and return the record from row `first` on."""
        skill = cls.of_forecast(bars, forecast_with(bars, Hyperparameters.among(parameters)), first)
        return replace(skill, parameters=parameters, neutral=neutral)

    @classmethod
    def of_forecast(cls, bars: Bars, forecast: Forecast, first: int | None = None) -> "Skill":
        """Return the record of a forecast from row `first`, or from its first row with a forecast if that is later.

        Raises InputError if the bars are too few for any forecast.
        """
        rows = np.flatnonzero(_has_forecast(bars, forecast).any(axis=1))
        if not len(rows):
            raise InputError(f"Too little history: the network needs {HISTORY_NEEDED}, and there are {len(bars):,}.")
        return cls(bars, forecast, max(first or 0, int(rows[0])))

    @cached_property
    def made(self) -> NDArray[np.bool_]:
        """A `time × symbol` mask of the forecasts that count, which are those of members from row `first` on."""
        made = _has_forecast(self.bars, self.forecast)
        made[: self.first] = False
        return made

    @cached_property
    def outcome(self) -> Matrix:
        """The actual return to the close that each cell forecast, as `time × symbol`.

        The bars ahead are counted in the symbol's own history. A cell is NaN if its forecast does not count, or that
        close has not come yet.
        """
        outcome = np.full(self.made.shape, np.nan, order="F")
        for columns, group in self.bars.in_groups():
            changes = lag(group.close[::-1], self.forecast.closes)[::-1] / group.close - 1
            np.copyto(outcome[:, columns], changes, where=self.made[:, columns])
        return outcome

    @cached_property
    def open_outcome(self) -> Matrix:
        """The actual return from the next open over the outlook's horizon, which is what an order can earn.

        It is `time × symbol`, counted in the symbol's own bars, and NaN in the same cases as `outcome`.
        """
        return returns_from_next_open(self.bars, self.forecast.horizon, self.made)

    @cached_property
    def trust(self) -> dict[str, float]:
        """How far the forecasts' tilts are trusted after the last bar, and the recent Sharpe ratio that decides it."""
        return trust_figures(self.bars, self.forecast, self.parameters, self.neutral)

    @property
    def symbols(self) -> list[str]:
        """The symbols that have at least one forecast that counts."""
        return [self.bars.symbols[j] for j in np.flatnonzero(self.made.any(axis=0))]

    @property
    def target(self) -> str:
        """What is forecast, in words for a heading: "next close", or "close in 5 bars"."""
        return "next close" if self.forecast.closes == 1 else f"close in {self.forecast.closes} bars"

    @cached_property
    def scores(self) -> dict[str, Any]:
        """The overall scores by name: the number of forecasts, R², rank correlations, hit rates and the range's scores.

        `rank_correlation` is that of the expected return with `outcome`, and `outlook_rank_correlation` is that of the
        outlook with `open_outcome`. `coverage` is how often the 90% range held the outcome.
        """
        return self._scores("all")

    @cached_property
    def by_liquidity(self) -> dict[str, dict[str, Any]]:
        """The `scores` and a `verdict` for "liquid" and for "thin" symbols apart. It is empty unless there are both.

        A thin stock's close bounces between bid and ask, which is easy to forecast and cannot be traded.
        """
        mix = [kind for kind in KINDS if kind in self._verdicts]
        return {kind: self._scores(kind) | {"verdict": f"{self._subject} {self._verdicts[kind]}"} for kind in mix}

    @cached_property
    def calibration(self) -> dict[float, float | None]:
        """For each quantile's level, the share of outcomes that fell under that quantile. Ideally the two are equal."""
        sums = self._sums.by_bar["all"].sum()
        return {level: ratio(sums[f"under {level}"], sums["forecasts"]) for level in LEVELS}

    @cached_property
    def by_year(self) -> pd.DataFrame:
        """A table by year of `r2`, `coverage`, `rank_correlation` and `outlook_rank_correlation`, as in `scores`."""
        year = self.bars.times.year
        sums = self._sums.by_bar["all"].groupby(year).sum()
        table = _score_table(sums[sums["moved"] > 0])[["r2", "coverage"]]
        return table.join(pd.DataFrame(self._correlations).groupby(year).mean()).rename_axis("year")

    @cached_property
    def by_symbol(self) -> pd.DataFrame:
        """Each symbol's own record: `forecasts`, `r2`, `hit_rate` and `coverage`."""
        sums = self._sums.by_symbol
        return _score_table(sums[sums["forecasts"] > 0]).rename_axis("symbol")

    @cached_property
    def sentence(self) -> str:
        """The verdict in words: whether the forecasts beat "no change", and do so in liquid symbols if
        some are thin.
        """
        overall = f"{self._subject} {self._verdicts['all']}"
        if liquid := self._verdicts.get("liquid"):
            return f"{overall} In liquid symbols alone, which trade {LIQUID:,} or more a day, it {liquid}"
        return overall

    @property
    def caveats(self) -> list[str]:
        """Warnings to show with the scores: that the network was tuned on these dates, or a user's model
        went unused.
        """
        return [note for note in (tuning_note(self.bars, self.first), self._unused_note()) if note]

    def history(self, symbol: str | None = None) -> pd.DataFrame:
        """Return a table with a row for each forecast that counts, of one symbol or of all.

        A row has the time and close of the last bar known, and the expected later close and its quantiles as prices.
        """
        columns = np.flatnonzero([symbol in (None, each) for each in self.bars.symbols])
        row, place = np.nonzero(self.made[:, columns])
        return self._price_table(row, columns[place])

    def latest(self) -> pd.DataFrame:
        """Return the newest forecast of each symbol that is still listed and a member, in the form of `history`."""
        made = _has_forecast(self.bars, self.forecast)
        columns = np.flatnonzero(made.any(axis=0) & eligible(self.bars)[-1])
        return self._price_table(len(made) - 1 - made[::-1].argmax(axis=0)[columns], columns)

    def _unused_note(self) -> str | None:
        """Return a warning if the user gave features or a model that never affected an expected return,
        or else None.
        """
        setup = self.forecast.setup
        if setup.model is None and not setup.user_features:
            return None
        if any(fit.predictors.is_trained for fit in self.forecast.fits):
            return None
        return (
            f"Your {'features' if setup.model is None else 'model'} had no say in the expected returns. "
            "That takes about 320 bars."
        )

    @property
    def _subject(self) -> str:
        """The words that begin a verdict, which name whose forecasts are judged."""
        return "The network" if self.forecast.setup.model is None else "Your model"

    @cached_property
    def _liquidity(self) -> NDArray[np.int8]:
        """Each symbol's liquidity on each bar, as a `time × symbol` array of indexes into KINDS."""
        kinds = np.empty(self.made.shape, np.int8, order="F")
        for columns, group in self.bars.in_groups():
            kinds[:, columns] = _classify_liquidity(group, self.bars.periods_per_year / 252)
        return kinds

    def _terms_by_group(self, spread: bool) -> Iterator[tuple[Bars, Indexes, Indexes, Terms]]:
        """Yield the terms of every scored forecast, for a few symbols at a time so that memory stays small.

        Each item has the group's bars, each forecast's column in the group, its key `liquidity * rows + row`, and the
        terms. The terms that score the range are included only if `spread` is True.
        """
        for columns, group in self.bars.in_groups():
            part = self.forecast.part(columns=columns)
            scored = ~np.isnan(self.outcome[:, columns].T)
            column, row = np.nonzero(scored)
            outcome, expected, usual = (
                each.T[scored] for each in (self.outcome[:, columns], part.expected, part.usual)
            )
            terms = centre_terms(expected, outcome) | {"missed by the usual": (outcome - usual) ** 2}
            if spread:
                terms |= spread_terms([part.quantile(level).T[scored] for level in LEVELS], outcome)
                terms |= {"up": outcome > 0, "down": outcome < 0}
            liquidity = self._liquidity[:, columns].T[scored].astype(np.intp)
            yield group, column, liquidity * len(group) + row, terms

    def _sum_terms(self, spread: bool) -> _TermSums:
        """Sum the scores' terms over all the forecasts: by row for each kind of liquidity, and by symbol.

        The terms that score the range are slow to compute, and are included only if `spread` is True.
        """
        rows = len(self.bars)
        total = pd.DataFrame()
        by_symbol = []
        for group, column, keys, terms in read_ahead(self._terms_by_group(spread)):
            total = _sums_by(keys, len(KINDS) * rows, terms).add(total, fill_value=0)
            by_symbol.append(_sums_by(column, len(group.symbols), terms).set_axis(list(group.symbols)))
        unknown, liquid, thin = (total[k * rows : (k + 1) * rows].reset_index(drop=True) for k in range(len(KINDS)))
        by_bar = {"all": unknown + liquid + thin}
        if min(liquid["forecasts"].sum(), thin["forecasts"].sum()) > LEAST_MIX * by_bar["all"]["forecasts"].sum():
            by_bar |= {"liquid": liquid, "thin": thin}
        return _TermSums(by_bar, pd.concat(by_symbol))

    @cached_property
    def _sums(self) -> _TermSums:
        """The sums of all the scores' terms, including the range's, from which the tables of scores are computed."""
        return self._sum_terms(spread=True)

    @cached_property
    def _verdicts(self) -> dict[str, str]:
        """The verdict of `judge` on "all" the forecasts, and on the "liquid" and "thin" ones if there are both.

        A verdict needs no quantiles, which take most of the time on a large market, so this does not use `_sums`.
        """
        return {kind: judge(sums, self.forecast.closes) for kind, sums in self._sum_terms(spread=False).by_bar.items()}

    def _rank(self, among: NDArray[np.bool_]) -> dict[str, Matrix]:
        """Return each row's rank correlations among these cells: of the expected return, and of the outlook."""
        pairs = {
            "rank_correlation": (self.forecast.stored.expected, self.outcome),
            "outlook_rank_correlation": (self.forecast.stored.outlook, self.open_outcome),
        }
        return {
            name: rank_correlations(signal, real, among & ~np.isnan(real)) for name, (signal, real) in pairs.items()
        }

    @cached_property
    def _correlations(self) -> dict[str, Matrix]:
        """Each row's rank correlations among all the forecasts, which both `scores` and `by_year` average."""
        return self._rank(self.made)

    def _scores(self, kind: str) -> dict[str, Any]:
        """Return the scores by name for one kind of forecast: "all", "liquid" or "thin"."""
        sums: Any = self._sums.by_bar[kind].sum()
        correlations = self._rank(self._liquidity == KINDS.index(kind)) if kind in KINDS else self._correlations
        return {
            "forecasts": int(sums["forecasts"]),
            **centre_scores(sums, mean_correlation(correlations["rank_correlation"])),
            "outlook_rank_correlation": mean_correlation(correlations["outlook_rank_correlation"]),
            "always_up": ratio(sums["up"], sums["up"] + sums["down"]),
            **spread_scores(sums),
        }

    def _price_table(self, row: Any, column: Any) -> pd.DataFrame:
        """Return a table of the forecasts in the cells `(row[i], column[i])`, with returns converted to prices."""
        close = self.bars.traded.close[row, column]
        forecast = self.forecast.at(row, column)
        table = {"time": self.bars.times[row], "symbol": np.array(self.bars.symbols, object)[column], "close": close}
        table["expected"] = close * (1 + forecast.expected[:, 0])
        for name, level in zip(COLUMNS, LEVELS, strict=True):
            table[name] = close * (1 + forecast.quantile(level)[:, 0])
        return pd.DataFrame(table)


def _has_forecast(bars: Bars, forecast: Forecast) -> NDArray[np.bool_]:
    """Return a `time × symbol` mask of the cells in which the symbol is a member and has a forecast."""
    return bars.members & ~np.isnan(forecast.stored.expected)


def _sums_by(keys: Indexes, count: int, terms: Terms) -> pd.DataFrame:
    """Return a table with a row for each key from 0 to `count - 1`, and the sum of each term over that
    key's entries.
    """
    return pd.DataFrame({name: np.bincount(keys, values, count) for name, values in terms.items()})


def _score_table(sums: pd.DataFrame) -> pd.DataFrame:
    """Convert each row of summed terms, such as a year's or a symbol's, to its count, R², hit rate and coverage."""
    return pd.DataFrame(
        {
            "forecasts": sums["forecasts"].astype(int),
            "r2": 1 - sums["missed"] / sums["moved"].where(sums["moved"] > 0),
            "hit_rate": sums["right"] / (sums["right"] + sums["wrong"]),
            "coverage": sums["inside"] / sums["forecasts"],
        }
    )


def _classify_liquidity(bars: Bars, bars_a_day: float) -> NDArray[np.int8]:
    """Return whether each symbol is liquid or thin on each bar, as a `time × symbol` array of indexes into KINDS.

    A symbol is liquid if it traded a value of LIQUID a day on at least half of its bars in the last LIQUID_DAYS. Its
    kind is unknown where no volume is reported.
    """
    value = bars.traded.close * bars.traded.volume * bars_a_day
    window = max(1, round(LIQUID_DAYS * bars_a_day))

    def count_in_window(cells: NDArray[np.bool_]) -> NDArray[np.int32]:
        """Return, for each cell, how many of its column's last `window` cells are True."""
        counts = cells.cumsum(axis=0, dtype=np.int32)
        counts[window:] -= counts[:-window].copy("F")
        return counts

    liquid = count_in_window(value >= LIQUID)
    thin = count_in_window(value < LIQUID)
    reported = (liquid + thin > 0) & (value > 0).any(axis=0)  # an index's volume is always 0
    return np.asarray(reported * np.where(liquid >= thin, KINDS.index("liquid"), KINDS.index("thin")), np.int8)
