"""Whether a bar is dated at its start or at its end, where its dates do not say. Its moves beside another's can."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from data.history import History, Times, rows_at
from data.options import Options
from data.times import FRIDAY, MONDAY, SATURDAY, SUNDAY, weekdays
from sinnbot_runtime.errors import InputError

ONE_DAY = np.timedelta64(1, "D")
_PLAINLY = 4  # standard errors
_TWIN = 0.8  # a correlation
_FEWEST = 8  # moves


class _Likeness(NamedTuple):
    correlation: float  # of ranks, so that no one day decides
    standard_errors: float


def shown_by_moves(history: History, readings: Mapping[str, Times], witness: History) -> str | None:
    """Of several readings of when the closes were, the one under which they plainly move most like the witness's."""
    fits = {name: _likeness(history, times, witness).standard_errors for name, times in readings.items()}
    best = max(fits, key=lambda name: fits[name])
    rival = max(0, *(fit for name, fit in fits.items() if name != best))
    return best if fits[best] - rival > _PLAINLY else None


def redated(history: History, times: Times) -> History:
    """The same bars at other times. The numbers of its other columns go with their bars."""
    extras = {}
    for name, (written, values) in history.extras.items():
        bars = rows_at(history.times, written)
        kept = bars < len(history)
        extras[name] = times[bars[kept]], values[kept]
    return replace(history, times=times, extras=extras)


def uncertain(symbol: str, what: str, advice: str = "") -> InputError:
    return InputError(
        f"{symbol} has {what}, so they cannot be lined up with the others. {advice}Pass --dated-at {symbol}=start if "
        f"each is dated when it starts, or --dated-at {symbol}=end if on the day of its close."
    )


def on_their_own_days(daily: Mapping[str, History], options: Options) -> dict[str, History]:
    """Daily bars that may be dated a day off are placed by the user's word or by their moves, or else refused."""
    doubts = {symbol: doubt for symbol, history in daily.items() if (doubt := _doubt(history))}
    others = [history for symbol, history in daily.items() if symbol not in doubts]
    placed = dict(daily)
    if not others:
        return placed
    for symbol, (what, days) in doubts.items():
        history = daily[symbol]
        if history.provenance.lined_up:
            continue
        moved = history.times + days * ONE_DAY
        side = options.dated_at_of(symbol) or _side_of_day(history, moved, max(others, key=len))
        if days > 0 and side is None:
            advice = f"If that is its market's midnight, name the zone, as in --zone {symbol}=Asia/Tokyo. "
            raise uncertain(symbol, what, advice if history.provenance.stamped_late else "")
        if days < 0 or side == "start":
            message = f"{history.provenance.source} has {what}. Each is dated by its session, as the others are."
            placed[symbol] = redated(history, moved).noting("dates", message)
    return placed


def _side_of_day(history: History, moved: Times, witness: History) -> str | None:
    side = shown_by_moves(history, {"end": history.times, "start": moved}, witness)
    # Asia follows America's day before, so its bars dated on the eve look in place. Only a near twin proves that.
    if side == "end" and _likeness(history, history.times, witness).correlation < _TWIN:
        return None
    return side


def _doubt(history: History) -> tuple[str, int] | None:
    """What suggests that the bars are dated a day off, and by how many days they would have to move."""
    count = np.bincount(weekdays(history.times[-250:]), minlength=7).tolist()
    if count[SUNDAY] > 1 + 4 * count[FRIDAY] and count[SUNDAY] > 4 * count[SATURDAY]:
        return "bars dated from Sunday to Thursday", 1
    if count[SATURDAY] > 1 + 4 * count[MONDAY] and count[SATURDAY] > 4 * count[SUNDAY]:
        return "bars dated from Tuesday to Saturday", -1  # no market trades so
    if history.provenance.stamped_late and count[SATURDAY]:
        return "bars on every day of the week, stamped late in the day", 1
    return None


def _likeness(history: History, closed: Times, witness: History) -> _Likeness:
    """How far their moves go together, if the history's bars `closed` at those times."""
    rows = witness.times.searchsorted(closed, "right") - 1
    shared = (rows >= 0) & (closed <= witness.times[-1])
    if np.count_nonzero(shared) <= _FEWEST:
        return _Likeness(0, 0)
    closes = {"ours": history.close[shared], "theirs": witness.close[rows[shared]]}
    correlation = np.nan_to_num(pd.DataFrame(closes).pct_change().rank().corr().to_numpy()[0, 1])
    errors = np.arctanh(np.clip(correlation, -0.999, 0.999)) * np.sqrt(np.count_nonzero(shared) - 4)
    return _Likeness(float(correlation), float(errors))
