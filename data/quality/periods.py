"""Line up long bars, which are those that cover more than a day.

One file dates a weekly bar at its start and another at its end. Beside other bars, the first would show its close days
too early. So this module finds the last day of each long bar, and moves the bar there.
"""

from dataclasses import replace

import numpy as np

from data.history import CLOSE, DIVIDEND, PRICES, SPLIT, VOLUME, Histories, History, Times, label, merge_runs
from data.options import Options
from data.quality.dating import ONE_DAY, dated_by_session, dating_error, dating_shown_by_returns, redated
from data.times import DAY, FEWEST_FOR_A_PACE, TIME, WEEK, Period, bar_length, is_steadily_slow, period_of
from sinnbot_runtime.errors import InputError

_LONG_WEEKEND = 4 * ONE_DAY  # A long bar is moved back to a daily row that is at most this long before its end.
_AT_END = ("end", "Saturday", "Sunday")  # These places of a date are at or after the last close of its period.
_NO_ROWS = np.empty(0, TIME)


def with_last_row_merged(history: History) -> History:
    """Merge the last row into its week or month, if the vendor added the newest day as a row of its own."""
    period = period_of(history.times[:-1]) if len(history) > FEWEST_FOR_A_PACE else None
    if period is None or np.ptp(period.number(history.times[-2:])):
        return history
    values = history.values.copy()
    bar, day = values.T[-2:]
    # The long bar may already include the day's split, dividend or trades, which must not be counted twice.
    if day[SPLIT] == bar[SPLIT]:
        day[SPLIT] = 1
    if day[DIVIDEND] == bar[DIVIDEND] / day[SPLIT]:
        day[DIVIDEND] = 0
    if day[CLOSE] == bar[CLOSE] / day[SPLIT]:
        day[PRICES] = day[CLOSE]
        day[VOLUME] = 0
    day[VOLUME] = np.nan_to_num(day[VOLUME])
    values = merge_runs(values, np.arange(len(history) - 1))
    message = (
        f"{history.provenance.source}: the last row, {label(history.times[-1])}, is merged into its {period.name}."
    )
    return history.with_rows(history.times[:-1], values).noting("merged", message)


def redated_for_one_timeline(histories: Histories, options: Options) -> dict[str, History]:
    """Return the daily and longer histories whose dates may have to change, so that no close is seen too early.

    The bars of one calendar period get one row. Beside bars of another length, a long bar gets the day of its close.
    """
    slow = {symbol: history for symbol, history in histories.items() if is_steadily_slow(history.times)}
    others = {symbol: history for symbol, history in histories.items() if symbol not in slow and len(history)}
    if not slow:
        return dated_by_session(others, options)
    long_bars = [_LongBars(symbol, history, history, options) for symbol, history in slow.items()]
    if all(len(history) < FEWEST_FOR_A_PACE for history in others.values()):
        # A symbol with only a bar or two is taken to have bars as long as the shortest of the others.
        shortest = min(long_bars, key=lambda bars: bars.days).history
        long_bars += [_LongBars(symbol, history, shortest, options) for symbol, history in others.items()]
        return _line_up_long_bars(long_bars)
    daily = dated_by_session(others, options)
    reference = max(daily.values(), key=len)
    timeline = np.unique(np.concatenate([history.times for history in daily.values()]))
    for bars in long_bars:
        bars.find_last_days(reference, may_overrule_custom=True)
    return daily | {bars.symbol: bars.on_day_of_close(timeline) for bars in long_bars}


class _LongBars:
    """One symbol's long bars, with each way in which their dates can be read.

    A bar's date can be its "start", its "end", the "eve" of its start, or the "middle" of its calendar period.
    `readings` has the last day of every bar under each reading that is possible. `customary` is the reading that is
    nearly always right for such dates, if there is one, and `stated` is the one that `--dated-at` gives.
    """

    def __init__(self, symbol: str, history: History, paced_like: History, options: Options) -> None:
        """The length of a bar is taken from `paced_like`, which is another history if this one has too few bars."""
        self.symbol = symbol
        self.history = history
        self.last_days = times = history.times
        self.days = bar_length(paced_like.times[-200:]) / DAY
        self.period = period = period_of(paced_like.times) or (WEEK if self.days == WEEK.days else None)
        self.place = None
        if period:
            self.days = period.days
            self.place = _place_in_period(times, period)
            next_starts = period.start(period.number(times) + 1)
        if period and self.place in _AT_END:
            self.readings = {"end": next_starts - ONE_DAY, "start": period.start(period.number(times) + 2) - ONE_DAY}
        else:
            next_dates = next_starts if self.place == "start" else _next_dates(times, self.days)
            self.readings = {"end": times, "start": next_dates - ONE_DAY, "eve": next_dates}
            if period and self.place != "start":
                self.readings["middle"] = next_starts - ONE_DAY
        self.customary = self.place if self.place in ("start", "end") else None
        self.stated_by_name = options.dated_at_of(symbol, by_name=True)
        # A --dated-at that names no symbol is meant for the doubtful files, so it does not overrule a custom.
        self.stated = self.stated_by_name if self.customary else options.dated_at_of(symbol)

    def find_last_days(self, reference: History | None, may_overrule_custom: bool = False) -> None:
        """Work out on which day each of these weekly or longer bars closed, and store the days in `last_days`.

        `--dated-at` decides first, then a comparison of returns with `reference`, and then how such files are usually
        dated. The bars are refused if nothing settles it, or if the returns contradict a custom that they may not
        overrule.
        """

        def shown_among(*names: str) -> str | None:
            """Return which of the named readings the returns clearly show, if any."""
            readings = {name: self.readings[name] for name in names}
            return dating_shown_by_returns(self.history, readings, reference) if reference else None

        reading = self.stated or shown_among(*self.readings.keys() - {"eve"}) or self.customary
        if reading is None and self.history.provenance.lined_up:
            return
        if reading is None or not (self.stated or may_overrule_custom or self.customary in (None, reading)):
            raise dating_error(self.symbol, f"bars of about {self.days:.0f} days that may be dated at either end")
        if reading == "start" and "eve" in self.readings:
            reading = shown_among("start", "eve") or reading
        self.last_days = self.readings[reading]

    def on_day_of_close(self, timeline: Times) -> History:
        """Return the history with each long bar dated on the row of `timeline` on which it closed.

        The bar keeps only its close. Its other prices are older than the rows before it, so no order may fill at them.
        """
        ends = self.last_days
        starts = ends - _LONG_WEEKEND
        starts[1:] = np.maximum(starts[1:], ends[:-1] + ONE_DAY)
        times = _last_rows(timeline, starts, ends)
        if len(timeline):  # A bar that outlasts the daily ones has not closed by their last row.
            times = np.where(_weekday(ends) > timeline[-1], _weekday(ends), times)
        values = self.history.values.copy()
        values[PRICES] = values[CLOSE]
        message = (
            f"has bars of about {self.days:.0f} days that do not start and end with the others'. Each is dated at its "
            "end and trades only at its close, because its other prices are older than the rows before it."
        )
        return _moved(replace(self.history, values=values), times, message)

    def on_row_of_period(self, timeline: Times, period: Period) -> History:
        """Return the history with each bar on the last row of `timeline` in the period in which the bar ends."""
        numbers = period.number(self.last_days)
        times = _last_rows(timeline, period.start(numbers), period.start(numbers + 1) - ONE_DAY)
        if (times == self.history.times).all():
            return self.history
        message = f"has its bars dated as the others are, so that there is one row a {period.name}."
        return _moved(self.history, times, message)


def _line_up_long_bars(long_bars: list[_LongBars]) -> dict[str, History]:
    """Redate symbols that all have weekly or longer bars, so that none shows its close before another of the same row.

    Return the redated histories, or an empty dict if all can keep their dates.
    """
    longest = max(long_bars, key=lambda bars: len(bars.history))
    is_one_length = all(abs(bars.days / longest.days - 1) < 0.15 for bars in long_bars)
    period = longest.period if is_one_length else None
    if is_one_length and len({bars.stated_by_name for bars in long_bars}) == 1:
        if all(_share_dates(bars.history.times, longest.history.times) for bars in long_bars):
            return {}
        if period and len({bars.place for bars in long_bars}) == 1:
            has_one_bar_a_period = all(np.diff(period.number(bars.last_days)).all() for bars in long_bars)
            return _one_row_a_period(long_bars, long_bars, period) if has_one_bar_a_period else {}
    reference = _reference(long_bars)
    for bars in long_bars:
        bars.find_last_days(reference)
    if period and all(_place_in_period(bars.last_days, period) in _AT_END for bars in long_bars):
        dated_at_end = [
            bars
            for bars in long_bars
            if bars.customary == "end" and (period.number(bars.history.times) == period.number(bars.last_days)).all()
        ]
        return _one_row_a_period(long_bars, dated_at_end, period)
    return {bars.symbol: bars.on_day_of_close(_NO_ROWS) for bars in long_bars}


def _one_row_a_period(long_bars: list[_LongBars], leaders: list[_LongBars], period: Period) -> dict[str, History]:
    """Give all symbols' bars for one week or month the same date, so that they share a row of the timeline.

    The date is the last one that any of the `leaders` has in the period, or else the period's last weekday.
    """
    timeline = np.unique(np.concatenate([_NO_ROWS, *(bars.history.times for bars in leaders)]))
    return {bars.symbol: bars.on_row_of_period(timeline, period) for bars in long_bars}


def _reference(long_bars: list[_LongBars]) -> History | None:
    """Choose the history whose returns will show how the other symbols' weekly or monthly bars are dated.

    It is the one with the shortest bars, among those whose dating the user stated or custom settles. Its bars come back
    dated on the day of their close.
    """
    for bars in sorted(long_bars, key=lambda bars: (bars.days, -len(bars.history))):
        if reading := bars.stated or bars.customary:
            return replace(bars.history, times=_weekday(bars.readings[reading]))
    return None


def _place_in_period(times: Times, period: Period) -> str:
    """Say where in their periods most bars are dated: at the "start", at the "end", or on a day such as "day 14".

    A week's start is Monday and its end is Friday. The weekend is neither: some weeks start there, and others end.
    """
    days_in = (times - period.start(period.number(times))) // ONE_DAY
    if period is WEEK:
        return ("start", "Tuesday", "Wednesday", "Thursday", *_AT_END)[np.bincount(days_in).argmax()]
    day = int(np.median(days_in))
    if day < 5:
        return "start"
    return "end" if day > period.days - 7 else f"day {day}"


def _next_dates(times: Times, days: float) -> Times:
    """Return the date of the bar after each bar, which tells when a bar that is dated at its start ends.

    After the last bar, and before a gap, it is the date that a next bar of about `days` days would have.
    """
    steps = np.diff(times)
    long_step = np.quantile(steps, 0.9, method="lower") if len(steps) else round(days) * ONE_DAY
    steps = np.append(steps, long_step)
    return np.where(steps > 1.4 * long_step, times + long_step, times + steps)


def _moved(history: History, times: Times, message: str) -> History:
    """Return the history with its bars at other `times`, and with a note. Two bars on one date are refused."""
    source = history.provenance.source
    if len(twice := times[1:][times[1:] <= times[:-1]]):
        raise InputError(f"{source} has two bars that end on {label(twice[0])}, so it cannot be lined up with others.")
    return redated(history, times).noting("redated", f"{source} {message}")


def _last_rows(timeline: Times, starts: Times, ends: Times) -> Times:
    """Return the row of `timeline` on which each long bar closes, given the first and last day on which it may close.

    That is the timeline's last row in those days, or else their last weekday.
    """
    last = np.append(timeline, np.datetime64("NaT"))[timeline.searchsorted(ends, "right") - 1]
    return np.where(last >= starts, last, np.clip(starts, _weekday(ends), ends))


def _share_dates(times: Times, others: Times) -> bool:
    """Whether `others` has all the dates of `times` that lie within its span, and there is at least one."""
    within = times[(others[0] <= times) & (times <= others[-1])]
    return len(within) > 0 and bool(np.isin(within, others).all())


def _weekday(days: Times) -> Times:
    """Return the dates with each Saturday and Sunday moved back to its Friday."""
    return np.busday_offset(days.astype("datetime64[D]"), 0, "backward").astype(TIME)
