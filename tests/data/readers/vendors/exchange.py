"""A simulated New York exchange, whose trades the fakes of both vendors report."""

from datetime import UTC, datetime, timedelta

import exchange_calendars
import numpy as np
import pandas as pd

NEW_YORK = "America/New_York"
MERGE = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}


def new_york(text):
    return pd.Timestamp(text, tz=NEW_YORK).to_pydatetime().astimezone(UTC)


class Exchange:
    """Bars of `step` minutes as they traded, from an hour before each session to an hour after it.

    `splits` and `dividends` are {(symbol, "date"): value}. `now` is the time, and `sleep` moves it on.
    """

    def __init__(self, symbols, first, last, step=5, splits=None, dividends=None, swing=0.002, seed=0):
        self.splits, self.dividends, self.step = splits or {}, dividends or {}, timedelta(minutes=step)
        calendar = exchange_calendars.get_calendar("XNYS", start="2015-01-01", end="2027-01-01")
        self.hours = calendar.schedule.loc[first:last, ["open", "close"]]
        hour, rng = timedelta(hours=1), np.random.default_rng(seed)
        days = [pd.date_range(a - hour, b + hour, freq=self.step, inclusive="left") for a, b in self.hours.to_numpy()]
        times = days[0].append(days[1:])
        self._opens = pd.DatetimeIndex(self.hours["open"].repeat(list(map(len, days))))
        self._closes = pd.DatetimeIndex(self.hours["close"].repeat(list(map(len, days))))
        self._sessions = pd.DataFrame({"open": self._opens, "close": self._closes}, times)
        self.trades = {symbol: self._walk(symbol, times, swing, rng) for symbol in symbols}
        self.now = times[0].to_pydatetime()

    def at(self, local_time):
        self.now = new_york(local_time)
        return self

    def sleep(self, seconds):
        self.now += timedelta(seconds=seconds)

    def printed(self, symbol, until):
        """All that has traded by then. The bar that is forming has a close that it will not keep."""
        frame = self.trades[symbol]
        frame = frame.iloc[: frame.index.searchsorted(until)]
        if len(frame) and frame.index[-1] + self.step > until:
            frame = frame.copy()
            frame.iloc[-1] = [frame["open"].iloc[-1]] * 4 + [1]
        return frame

    def regular(self, frame, minutes=None):
        """The sessions' bars: daily and stamped with the open, or of some minutes from each open."""
        hours = self._sessions.loc[frame.index]
        inside = (frame.index >= hours["open"]) & (frame.index < hours["close"])
        frame, starts = frame[inside], pd.DatetimeIndex(hours["open"][inside])
        if minutes:
            starts = starts + (frame.index - starts) // timedelta(minutes=minutes) * timedelta(minutes=minutes)
        return frame.groupby(starts.rename(None)).agg(MERGE)

    def truth(self, symbol, minutes=None, since=None, until=None):
        """What a faultless source gives, with the events, between two local times (of bars' starts)."""
        frame = self.regular(self.trades[symbol], minutes).assign(dividend=0.0, split=1.0)
        for name, events in ("dividend", self.dividends), ("split", self.splits):
            for (owner, day), value in events.items():
                if owner == symbol:
                    frame.loc[frame.index[frame.index >= new_york(day)][:1], name] = value
        frame = frame.loc[since and new_york(since) : until and new_york(until)].tz_convert(None)
        return frame if minutes else frame.set_axis(frame.index.normalize())

    def _walk(self, symbol, times, swing, rng):
        level = rng.uniform(80, 120) * np.exp(np.cumsum(rng.normal(0, swing, 2 * len(times))))
        open_, close = level[::2] * 1, level[1::2] * 1
        open_[1:] = close[:-1] * np.exp(rng.normal(0, swing / 4, len(times) - 1))
        for (owner, day), ratio in self.splits.items():
            if owner == symbol:
                open_[times >= new_york(day)] /= ratio
                close[times >= new_york(day)] /= ratio
        high, low = np.maximum(open_, close) * (1 + swing / 4), np.minimum(open_, close) * (1 - swing / 4)
        prices = pd.DataFrame({"open": open_, "high": high, "low": low, "close": close}, times).round(2)
        return prices.assign(volume=rng.integers(500_000, 900_000, len(times)).astype(float))


def assert_same(history, frame):
    assert history.times.tolist() == frame.index.to_pydatetime().tolist()
    np.testing.assert_allclose(history.values.T, frame.to_numpy(), rtol=1e-6)


def seconds(time: datetime):
    return int(time.timestamp())
