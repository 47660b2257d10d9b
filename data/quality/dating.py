"""Find on which day a bar closed where its date leaves a doubt, by comparing its returns with another symbol's."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from data.history import Histories, History, Times, rows_at
from data.options import Options
from data.times import FRIDAY, MONDAY, SATURDAY, SUNDAY, weekdays
from sinnbot_runtime.errors import InputError

ONE_DAY = np.timedelta64(1, "D")
_CLEAR_LEAD = 4  # One reading of the dates must fit better than all others by this many standard errors.
_TWIN = 0.8  # Two symbols with this correlation of returns are nearly the same asset.
_FEWEST_BARS = 8  # A correlation needs more shared bars than this.


def dating_shown_by_returns(history: History, readings: Mapping[str, Times], reference: History) -> str | None:
    """Find out when a history's bars closed, by trying which dates make its returns follow the reference's best.

    `readings` has each possible answer by name, as the date on which every bar would have closed. Return the name of
    the clear winner, or None.
    """
    scores = {}
    for name, closed_on in readings.items():
        correlation, bars = _rank_correlation(history, closed_on, reference)
        scores[name] = np.arctanh(np.clip(correlation, -0.999, 0.999)) * np.sqrt(bars - 4)  # Fisher's z
    best = max(scores, key=lambda name: scores[name])
    return best if scores.pop(best) - max(0, *scores.values()) > _CLEAR_LEAD else None


def redated(history: History, times: Times) -> History:
    """Return the same bars at other times. The values of the source's other columns move with their bars."""
    extras = {}
    for name, (written, values) in history.extras.items():
        bars = rows_at(history.times, written)
        kept = bars < len(history)
        extras[name] = times[bars[kept]], values[kept]
    return replace(history, times=times, extras=extras)


def dating_error(symbol: str, what: str, advice: str = "") -> InputError:
    """Return the error for bars that may be dated at either end. `what` describes the bars."""
    return InputError(
        f"{symbol} has {what}, so they cannot be lined up with the others. {advice}Pass --dated-at {symbol}=start if "
        f"each is dated when it starts, or --dated-at {symbol}=end if on the day of its close."
    )


def dated_by_session(daily: Histories, options: Options) -> dict[str, History]:
    """Return daily histories, with any that is dated a day off beside the others moved to its sessions.

    Bars that may be dated on the eve of their session go by `--dated-at` or by their returns, or else are refused.
    """
    doubts = {symbol: doubt for symbol, history in daily.items() if (doubt := _doubt(history))}
    reference = max((history for symbol, history in daily.items() if symbol not in doubts), key=len, default=None)
    placed = dict(daily)
    for symbol, (what, days) in doubts.items():
        history = daily[symbol]
        if not reference or history.provenance.lined_up:
            continue
        moved = history.times + days * ONE_DAY
        side = options.dated_at_of(symbol) or _side_shown(history, moved, reference)
        if days < 0 or side == "start":
            message = f"{history.provenance.source} has {what}. Each is dated by its session, as the others are."
            placed[symbol] = redated(history, moved).noting("dates", message)
        elif side is None:
            advice = f"If that is its market's midnight, name the zone, as in --zone {symbol}=Asia/Tokyo. "
            raise dating_error(symbol, what, advice if history.provenance.stamped_late else "")
    return placed


def _side_shown(history: History, next_days: Times, reference: History) -> str | None:
    """Say whether daily bars are dated at their "end" or "start", by comparing their returns with the reference's.

    Bars that are dated at their start closed on the `next_days`. Return None if the returns do not settle it.
    """
    side = dating_shown_by_returns(history, {"end": history.times, "start": next_days}, reference)
    # Asia follows America's day before, so Asian bars that are dated a day early seem to fit. Only a twin is proof.
    correlation, _ = _rank_correlation(history, history.times, reference)
    return None if side == "end" and correlation < _TWIN else side


def _doubt(history: History) -> tuple[str, int] | None:
    """If the weekdays of daily bars suggest that they are dated a day off, describe them and give the days to add."""
    count = np.bincount(weekdays(history.times[-250:]), minlength=7)
    if count[SUNDAY] > max(1 + 4 * count[FRIDAY], 4 * count[SATURDAY]):
        return "bars dated from Sunday to Thursday", 1
    if count[SATURDAY] > max(1 + 4 * count[MONDAY], 4 * count[SUNDAY]):
        return "bars dated from Tuesday to Saturday", -1  # No market trades on those days.
    if history.provenance.stamped_late and count[SATURDAY]:
        return "bars on every day of the week, stamped late in the day", 1
    return None


def _rank_correlation(history: History, closed_on: Times, reference: History) -> tuple[float, int]:
    """Return the correlation of two histories' returns if the first one's bars closed on the given dates.

    Ranks are correlated, so that no one day decides. The second result is the number of bars that were compared.
    """
    shared = (reference.times[0] <= closed_on) & (closed_on <= reference.times[-1])
    if shared.sum() <= _FEWEST_BARS:
        return 0, _FEWEST_BARS
    rows = reference.times.searchsorted(closed_on[shared], "right") - 1
    closes = pd.DataFrame({"ours": history.close[shared], "theirs": reference.close[rows]})
    return np.nan_to_num(closes.pct_change().corr("spearman").to_numpy()[0, 1]), len(closes)
