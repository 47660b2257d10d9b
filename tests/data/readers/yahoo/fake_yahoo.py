"""A transport that plays Yahoo under the real yfinance code."""

import json
import math
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, unquote, urlparse

import numpy as np
import pandas as pd
import requests

from tests.data.readers.vendors.exchange import new_york, seconds

NOT_FOUND = 404, json.dumps({"chart": {"result": None, "error": {"description": "No data found"}}})
RATE_LIMIT = 429, "Too Many Requests"
REACH = {"1m": 30, "2m": 60, "5m": 60, "15m": 60, "30m": 60, "60m": 730, "90m": 60, "1d": 50_000}  # in days


def evening(day):
    """After the New York close."""
    return datetime.fromisoformat(f"{day}T22:00").replace(tzinfo=UTC)


def chart(
    closes,
    first="2024-06-03",
    splits=None,
    dividends=None,
    currency="USD",
    zone="America/New_York",
    opens=None,
    every="B",
    volume=1000,
    **more_meta,
):
    """A reply with these closes on consecutive weekdays (or `every="D"` day), exactly as given.

    Events are {row: value}, and may lie a few rows past the last close.
    """
    days = pd.date_range(first, periods=len(closes) + 5, freq=every) + pd.Timedelta("09:30:00")
    stamps = [int(time.timestamp()) for time in days.tz_localize(zone)]
    quote = {field: list(closes) for field in ("open", "high", "low", "close")}
    if opens:
        quote["open"] = list(opens)
    events = {
        "splits": {
            str(row): {"date": stamps[row], "numerator": ratio, "denominator": 1}
            for row, ratio in (splits or {}).items()
        },
        "dividends": {str(row): {"date": stamps[row], "amount": cash} for row, cash in (dividends or {}).items()},
    }
    meta = {"currency": currency, "instrumentType": "EQUITY", "exchangeTimezoneName": zone, "validRanges": ["1d"]}
    result = {
        "meta": meta | more_meta,
        "timestamp": stamps[: len(closes)],
        "indicators": {
            "quote": [quote | {"volume": [None if close is None else volume for close in closes]}],
            "adjclose": [{"adjclose": list(closes)}],
        },
        "events": {kind: listed for kind, listed in events.items() if listed},
    }
    return {"chart": {"error": None, "result": [result]}}


class FakeYahoo(requests.adapters.BaseAdapter):
    """`replies[symbol]` is a chart, a (status, body) pair, or an exception to raise."""

    def __init__(self, **replies):
        super().__init__()
        self.replies = replies
        self.asked = []  # (symbol, first date) of each request for bars
        self.requests = 0  # for charts of any kind
        self.quota = math.inf  # how many more are answered before the rate limit
        self.pauses = []
        self.session = requests.Session()
        for scheme in "https://", "http://":
            self.session.mount(scheme, self)

    def on(self, day):
        """The keywords that make a load use this transport on that evening."""
        return {"session": self.session, "sleep": self.pauses.append, "now": evening(day)}

    def send(self, request, **_):
        url = urlparse(request.url)
        status, body = 200, "crumb"
        if "/chart/" in url.path:
            status, body = self._chart(unquote(url.path.rpartition("/")[2]), parse_qs(url.query))
        elif "/quote" in url.path:
            body = json.dumps({"quoteResponse": {"result": []}})
        reply = requests.Response()
        reply.status_code, reply.url, reply.encoding, reply._content = status, request.url, "utf-8", body.encode()
        return reply

    def close(self):
        """There is no connection to close."""

    def _chart(self, symbol, query):
        start = int(query["period1"][0]) if "period1" in query else None
        if start is not None:
            self.asked.append((symbol, str(pd.Timestamp(start, unit="s").date())))
        self.requests += 1
        self.quota -= 1
        reply = self.replies.get(symbol, NOT_FOUND) if self.quota >= 0 else RATE_LIMIT
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, tuple):
            return reply
        reply = json.loads(json.dumps(reply))
        for result in reply["chart"]["result"] if start else ():
            skip = sum(stamp < start for stamp in result["timestamp"])
            for series in result, *result["indicators"]["quote"], *result["indicators"]["adjclose"]:
                series.update({name: each[skip:] for name, each in series.items() if isinstance(each, list)})
        return 200, json.dumps(reply)


def refusal(query, now):
    """Yahoo's reply to a request for bars of a length that it lacks or beyond its reach, or None if it answers."""
    interval = query["interval"][0]
    start, end = (datetime.fromtimestamp(int(query[key][0]), UTC) for key in ("period1", "period2"))
    if interval not in REACH:
        status, reason = 400, f"Invalid input - interval={interval} is not supported."
    elif now - start > timedelta(REACH[interval]) or (interval == "1m" and min(end, now) - start > timedelta(8)):
        status, reason = 422, f"{interval} data not available for that range."
    else:
        return None
    return status, json.dumps({"chart": {"result": None, "error": {"description": reason}}})


class OwnHoursYahoo(FakeYahoo):
    """Reports one ticker that trades in `sessions`, which are pairs of local times. Bars count from each open.

    Each minute's price is its number in the table `trades`, and the last row of a reply is the last trade.
    """

    def __init__(self, sessions, zone, **meta):
        super().__init__()
        self.zone, self.meta, self.now = zone, meta, None
        minutes = [pd.date_range(*each, freq="min", inclusive="left", tz=zone).tz_convert(UTC) for each in sessions]
        self.trades = pd.concat(pd.DataFrame({"opened": each[0]}, each) for each in minutes)
        self.trades["price"] = 10_000.0 + np.arange(len(self.trades))

    def at(self, local_time):
        self.now = pd.Timestamp(local_time, tz=self.zone).tz_convert(UTC).to_pydatetime()
        return {"session": self.session, "sleep": self.pauses.append, "now": self.now}

    def bars(self, minutes, until):
        trades = self.trades[self.trades.index < until]
        length = timedelta(minutes=minutes)
        starts = trades["opened"] + (trades.index - trades["opened"]) // length * length
        return trades["price"].groupby(starts).agg(open="first", high="max", low="min", close="last", volume="size")

    def _chart(self, symbol, query):
        self.requests += 1
        if refused := refusal(query, self.now):
            return refused
        interval = query["interval"][0]
        quoted_at = self.now - timedelta(minutes=10)
        frame = self.bars(1440 if interval == "1d" else int(interval[:-1]), quoted_at)
        frame = frame[datetime.fromtimestamp(int(query["period1"][0]), UTC) :]
        if interval != "1d":
            frame.loc[self.trades[:quoted_at].index[-1] + timedelta(seconds=59)] = [frame["close"].iloc[-1]] * 4 + [0]
        reply = chart([], zone=self.zone, regularMarketTime=seconds(quoted_at), **self.meta)
        (result,) = reply["chart"]["result"]
        result["indicators"] = {"quote": [frame.to_dict("list")]}
        result["timestamp"] = [seconds(time) for time in frame.index]
        return 200, json.dumps(reply)


class ExchangeYahoo(FakeYahoo):
    """Reports a simulated exchange at its own time: adjusted for splits, unfinished at the end, and within reach.

    `replies` take the place of that. Its quotes are `lag` behind, and its intraday replies list no events.
    """

    def __init__(self, exchange):
        super().__init__()
        self.exchange, self.lag, self.intervals = exchange, timedelta(), []

    def at(self, local_time):
        return {"session": self.session, "sleep": self.exchange.sleep, "now": self.exchange.at(local_time).now}

    def _chart(self, symbol, query):
        self.intervals.append(interval := query["interval"][0])
        if symbol in self.replies or symbol not in self.exchange.trades or self.quota <= 0:
            return super()._chart(symbol, query)
        self.quota -= 1
        now, minutes = self.exchange.now, None if interval == "1d" else int(interval[:-1])
        start, end = (datetime.fromtimestamp(int(query[key][0]), UTC) for key in ("period1", "period2"))
        if refused := refusal(query, now):
            return refused
        printed = self.exchange.printed(symbol, now - self.lag)
        frame = self.exchange.regular(printed.loc[start - timedelta(days=1) :], minutes).loc[start:end]
        quoted_at = min(
            now - self.lag, self.exchange.hours["close"][self.exchange.hours["open"] < now - self.lag].max()
        )
        if minutes and len(frame) and end > now:
            frame.loc[quoted_at.replace(microsecond=0)] = [frame["close"].iloc[-1]] * 4 + [0]  # the last trade
        events = {"splits": {}, "dividends": {}}
        for (owner, day), amount in self.exchange.dividends.items():
            if owner == symbol and (time := new_york(f"{day} 09:30")) <= now:
                events["dividends"][day] = {"date": seconds(time), "amount": amount}
        for (owner, day), ratio in self.exchange.splits.items():
            if owner == symbol and (time := new_york(f"{day} 09:30")) <= now:
                events["splits"][day] = {"date": seconds(time), "numerator": ratio, "denominator": 1}
                frame.loc[frame.index < time] *= [1 / ratio] * 4 + [ratio]
                for each in events["dividends"].values():
                    each["amount"] /= ratio if each["date"] < seconds(time) else 1
        reply = chart([], regularMarketTime=seconds(quoted_at), dataGranularity=interval.replace("60m", "1h"))
        (result,) = reply["chart"]["result"]
        result["indicators"] = {"quote": [frame.to_dict("list") if len(frame) else {}]}
        result["timestamp"] = [seconds(time) for time in frame.index]
        result["events"] = {} if minutes else {kind: listed for kind, listed in events.items() if listed}
        return 200, json.dumps(reply)
