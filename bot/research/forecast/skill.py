"""The forecaster's out-of-sample record."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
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
    rank_correlation,
    ratio,
    spread_scores,
    spread_terms,
)
from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.threads import one_ahead
from strategies.eligibility import eligible
from strategies.forecasting.calibration import LEVELS, LOCAL
from strategies.forecasting.forecaster import NEEDS, Forecast, forecast_with
from strategies.forecasting.inputs.batch import Indexes
from strategies.forecasting.training import Hyperparameters
from strategies.indicators.technical import lag

COLUMNS = tuple(f"q{round(level * 100):02}" for level in LEVELS)
LIQUID = 1_000_000  # traded in a day, in the prices' own currency
LIQUID_DAYS = 63  # on at least half of which
LEAST_MIX = 0.01  # of the forecasts, in each of the liquid and the thin, for their scores to be given apart
KINDS = ("unknown", "liquid", "thin")  # the liquidity of a symbol on a bar


class _Sums(NamedTuple):
    """Of the scores' terms."""

    by_bar: dict[str, pd.DataFrame]  # for `all` the forecasts, and the `liquid` and `thin` if there are enough of both
    by_symbol: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Skill:
    """Forecasts made from row `first` on, against what the close turned out to be."""

    bars: Bars
    forecast: Forecast
    first: int

    @classmethod
    def of(cls, bars: Bars, parameters: Mapping[str, Any], first: int | None = None) -> "Skill":
        """`parameters` are those of `neural`."""
        return cls.of_forecast(bars, forecast_with(bars, Hyperparameters.among(parameters)), first)

    @classmethod
    def of_forecast(cls, bars: Bars, made: Forecast, first: int | None = None) -> "Skill":
        rows = np.flatnonzero((bars.members & ~np.isnan(made.stored.expected)).any(axis=1))
        if not len(rows):
            raise InputError(f"Too little history: the network needs {NEEDS}, and there are {len(bars):,}.")
        return cls(bars, made, max(first or 0, int(rows[0])))

    @cached_property
    def made(self) -> NDArray[np.bool_]:
        """`time × symbol`: the forecasts that count, which are those of members from row `first` on."""
        made = self.bars.members & ~np.isnan(self.forecast.stored.expected)
        made[: self.first] = False
        return made

    @cached_property
    def outcome(self) -> Matrix:
        """The return to the close that was forecast, counted in the symbol's own bars. NaN where no forecast counts."""
        outcome = np.full(self.made.shape, np.nan, order="F")
        for columns, group in self.bars.in_groups():
            changes = lag(group.close[::-1], self.forecast.closes)[::-1] / group.close - 1
            np.copyto(outcome[:, columns], changes, where=self.made[:, columns])
        return outcome

    @property
    def symbols(self) -> list[str]:
        """Those that have a forecast that counts."""
        return [self.bars.symbols[j] for j in np.flatnonzero(self.made.any(axis=0))]

    @property
    def target(self) -> str:
        """What is forecast, in words."""
        return "next close" if self.forecast.closes == 1 else f"close in {self.forecast.closes} bars"

    @cached_property
    def scores(self) -> dict[str, Any]:
        """The count of `forecasts`, the share of moves that were up, and the centre's and the spread's scores."""
        return self._scores("all")

    @cached_property
    def by_liquidity(self) -> dict[str, dict[str, Any]]:
        """`scores` and the `verdict`, for the `liquid` and the `thin` apart. Empty unless there are both.

        A thin stock's close bounces between bid and ask, which is easy to forecast and cannot be traded.
        """
        mix = [kind for kind in KINDS if kind in self._verdicts]
        return {kind: self._scores(kind) | {"verdict": f"{self._subject} {self._verdicts[kind]}"} for kind in mix}

    @cached_property
    def calibration(self) -> dict[float, float | None]:
        """For each level, how often the close was under that quantile."""
        sums = self._sums.by_bar["all"].sum()
        return {level: ratio(sums[f"under {level}"], sums["forecasts"]) for level in LEVELS}

    @cached_property
    def by_year(self) -> pd.DataFrame:
        """`r2` and `coverage` of the 90% range, indexed by year."""
        years = self._sums.by_bar["all"].groupby(self.bars.times.year).sum()
        return _rates(years[years["moved"] > 0])[["r2", "coverage"]].rename_axis("year")

    @cached_property
    def by_symbol(self) -> pd.DataFrame:
        """Each symbol's own record: `forecasts`, `r2`, `hit_rate` and `coverage`."""
        sums = self._sums.by_symbol
        return _rates(sums[sums["forecasts"] > 0]).rename_axis("symbol")

    @cached_property
    def sentence(self) -> str:
        """Whether the forecasts beat "no change"; and in the liquid symbols alone, if some are thin."""
        overall = f"{self._subject} {self._verdicts['all']}"
        if liquid := self._verdicts.get("liquid"):
            return f"{overall} In liquid symbols alone, which trade {LIQUID:,} or more a day, it {liquid}"
        return overall

    @property
    def caveats(self) -> list[str]:
        return [note for note in (tuning_note(self.bars, self.first), self._unused_note()) if note]

    def history(self, symbol: str | None = None) -> pd.DataFrame:
        """One row per forecast, of one symbol or all: the last bar known, then the forecast close in its units."""
        columns = np.flatnonzero([symbol in (None, each) for each in self.bars.symbols])
        row, place = np.nonzero(self.made[:, columns])
        return self._prices(row, columns[place])

    def latest(self) -> pd.DataFrame:
        """The newest forecast of each symbol that is still listed and a member, in the form of `history`."""
        made = self.bars.members & ~np.isnan(self.forecast.stored.expected)
        columns = np.flatnonzero(made.any(axis=0) & eligible(self.bars)[-1])
        return self._prices(len(made) - 1 - made[::-1].argmax(axis=0)[columns], columns)

    def _unused_note(self) -> str | None:
        """If the user gave features or a model, and no expected return owes anything to them."""
        setup = self.forecast.setup
        if setup.model is None and not setup.own:
            return None
        if any(fit.calibration.shares[LOCAL].any() for fit in self.forecast.fits):
            return None
        return (
            f"Your {'features' if setup.model is None else 'model'} had no say in the expected returns. "
            "That takes about 380 bars, and earlier predictions that came partly true."
        )

    @property
    def _subject(self) -> str:
        return "The network" if self.forecast.setup.model is None else "Your model"

    @cached_property
    def _liquidity(self) -> NDArray[np.int8]:
        """`time × symbol`: a place in KINDS."""
        kinds = np.empty(self.made.shape, np.int8, order="F")
        for columns, group in self.bars.in_groups():
            kinds[:, columns] = _liquidity(group, self.bars.periods_per_year / 252)
        return kinds

    def _groups(self, spread: bool) -> Iterator[tuple[Bars, Indexes, Indexes, Terms]]:
        """A few symbols at a time: each forecast's column, its kind and row as one number, and the scores' terms."""
        for columns, group in self.bars.in_groups():
            part, scored = self.forecast.part(columns=columns), ~np.isnan(self.outcome[:, columns].T)
            column, row = np.nonzero(scored)
            outcome, expected, usual = (
                each.T[scored] for each in (self.outcome[:, columns], part.expected, part.usual)
            )
            terms = centre_terms(expected, outcome) | {"missed by the usual": (outcome - usual) ** 2}
            if spread:
                terms |= spread_terms([part.quantile(level).T[scored] for level in LEVELS], outcome)
                terms |= {"up": outcome > 0, "down": outcome < 0}
            yield group, column, self._liquidity[:, columns].T[scored].astype(np.intp) * len(group) + row, terms

    def _summed(self, spread: bool) -> _Sums:
        rows, total, by_symbol = len(self.bars), pd.DataFrame(), []
        for group, column, keys, terms in one_ahead(self._groups(spread)):
            total = _sums_by(keys, len(KINDS) * rows, terms).add(total, fill_value=0)
            by_symbol.append(_sums_by(column, len(group.symbols), terms).set_axis(list(group.symbols)))
        unknown, liquid, thin = (total[k * rows : (k + 1) * rows].reset_index(drop=True) for k in range(len(KINDS)))
        by_bar = {"all": unknown + liquid + thin}
        if min(liquid["forecasts"].sum(), thin["forecasts"].sum()) > LEAST_MIX * by_bar["all"]["forecasts"].sum():
            by_bar |= {"liquid": liquid, "thin": thin}
        return _Sums(by_bar, pd.concat(by_symbol))

    @cached_property
    def _sums(self) -> _Sums:
        return self._summed(spread=True)

    @cached_property
    def _verdicts(self) -> dict[str, str]:
        """These need no quantiles, which on a large market take most of the time."""
        return {kind: judge(sums, self.forecast.closes) for kind, sums in self._summed(spread=False).by_bar.items()}

    def _scores(self, kind: str) -> dict[str, Any]:
        sums: Any = self._sums.by_bar[kind].sum()
        scored = ~np.isnan(self.outcome)
        if kind in KINDS:
            scored &= self._liquidity == KINDS.index(kind)
        return {
            "forecasts": int(sums["forecasts"]),
            **centre_scores(sums, rank_correlation(self.forecast.stored.expected, self.outcome, scored)),
            "always_up": ratio(sums["up"], sums["up"] + sums["down"]),
            **spread_scores(sums),
        }

    def _prices(self, row: Any, column: Any) -> pd.DataFrame:
        close, made = self.bars.traded.close[row, column], self.forecast.at(row, column)
        changes = dict(zip(("expected", *COLUMNS), (made.expected, *map(made.quantile, LEVELS)), strict=True))
        where = {"time": self.bars.times[row], "symbol": np.array(self.bars.symbols, object)[column], "close": close}
        return pd.DataFrame(where | {name: close * (1 + change[:, 0]) for name, change in changes.items()})


def _sums_by(keys: Indexes, count: int, terms: Terms) -> pd.DataFrame:
    return pd.DataFrame({name: np.bincount(keys, values, count) for name, values in terms.items()})


def _rates(sums: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "forecasts": sums["forecasts"].astype(int),
            "r2": 1 - sums["missed"] / sums["moved"].where(sums["moved"] > 0),
            "hit_rate": sums["right"] / (sums["right"] + sums["wrong"]),
            "coverage": sums["inside"] / sums["forecasts"],
        }
    )


def _liquidity(bars: Bars, bars_a_day: float) -> NDArray[np.int8]:
    """Places in KINDS, from the value traded on the bars up to each one. Unknown where no volume is reported."""
    value, window = bars.traded.close * bars.traded.volume * bars_a_day, max(1, round(LIQUID_DAYS * bars_a_day))

    def lately(cells: NDArray[np.bool_]) -> NDArray[np.int32]:
        counts = cells.cumsum(axis=0, dtype=np.int32)
        counts[window:] -= counts[:-window].copy("F")
        return counts

    liquid, thin = lately(value >= LIQUID), lately(value < LIQUID)
    reported = (liquid + thin > 0) & (value > 0).any(axis=0)  # an index's volume is always 0
    return np.asarray(reported * np.where(liquid >= thin, KINDS.index("liquid"), KINDS.index("thin")), np.int8)
