"""Alpaca's market data on loopback, reporting a simulated exchange."""

import base64
import json
import re
import threading
import time
import uuid
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pandas as pd

from tests.data.readers.vendors.exchange import MERGE, NEW_YORK, seconds

KEYS = {"APCA_API_KEY_ID": "PKTESTKEY", "APCA_API_SECRET_KEY": "a-test-secret"}
DELAY, MINUTE = timedelta(minutes=15), timedelta(minutes=1)
DROP = "drop"  # the connection, with no reply


def action(day, **fields):
    return {"id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{day}{fields}")), "process_date": day, **fields}


def rename(day, old, new, cusip="C"):
    return "name_changes", action(day, old_symbol=old, new_symbol=new, old_cusip=cusip, new_cusip=cusip)


def dividend(symbol, day, rate, cusip="C"):
    """It is paid, and so processed, some weeks after its ex-date."""
    paid = str(date.fromisoformat(day) + timedelta(days=40))
    fields = {"symbol": symbol, "cusip": cusip, "ex_date": day, "rate": rate, "special": False, "foreign": False}
    return "cash_dividends", action(paid, **fields)


def split(symbol, day, ratio):
    if ratio > 1:
        return "forward_splits", action(day, symbol=symbol, cusip="C", ex_date=day, new_rate=ratio, old_rate=1)
    fields = {"old_cusip": "C", "new_cusip": "D", "new_rate": 1, "old_rate": 1 / ratio}
    return "reverse_splits", action(day, symbol=symbol, ex_date=day, **fields)


class FakeMarketData:
    """A free plan, unless `is_paid`. `meddle(path, query)` may give (status, body, *headers) or DROP in its place.

    A request with a symbol in `invalid`, or with any parameter that the specification forbids, is refused whole.
    """

    def __init__(self, exchange, monkeypatch):
        self.exchange, self.is_paid, self.page_size, self.limit = exchange, False, 10_000, 200
        self.actions = [split(*key, ratio) for key, ratio in exchange.splits.items()]
        self.actions += [dividend(*key, rate) for key, rate in exchange.dividends.items()]
        self.calls, self.exchanges, self.refused = [], [], 0
        self.invalid, self.complaint = set(), "invalid symbol: {}"
        self.meddle = lambda path, query: None
        self.seconds = 0.0  # of processor time, for a benchmark to leave out
        self._times = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.fake, self._server.handle_error = self, lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        for name, value in {**KEYS, "APCA_API_DATA_URL": self.url}.items():
            monkeypatch.setenv(name, value)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def at(self, local_time, feed="alpaca"):
        """The keywords that make a load use this fake at that time."""
        return {"now": self.exchange.at(local_time).now, "sleep": self.exchange.sleep, "feed": feed}

    def answer(self, path, query):
        now = self.exchange.now
        self.calls.append((path, query))
        self._times = [each for each in self._times if now - MINUTE < each <= now]
        if len(self._times) >= self.limit:
            self.refused += 1
            return 429, {"message": "too many requests."}, ("X-RateLimit-Reset", seconds(self._times[0] + MINUTE) + 1)
        self._times.append(now)
        if outcome := self.meddle(path, query):
            return outcome
        if fault := self._fault(path, query):
            return 400, {"message": fault}
        outcome = {"/v2/stocks/bars": self._bars, "/v1/corporate-actions": self._actions}[path](query)
        self.exchanges = [*self.exchanges[-200:], (path, query, *outcome)]
        return outcome

    def _fault(self, path, query):
        is_bars = path.endswith("bars")
        for name in query.get("symbols", "" if is_bars else "ANY").split(","):
            if name in self.invalid or not re.fullmatch(r"[A-Z][A-Z0-9.]*", name):
                return self.complaint.format(name)
        if not 1 <= int(query.get("limit", 1)) <= (10_000 if is_bars else 1000):
            return "invalid limit"
        if query["end"] < query["start"]:
            return "end should not be before start"
        if is_bars and not re.fullmatch(r"([1-9]|[1-5][0-9])Min|1Day", query["timeframe"]):
            return "invalid timeframe"
        if is_bars and query["feed"] not in ("sip", "iex", "boats", "otc"):
            return "invalid feed"
        return None

    def _bars(self, query):
        start, end = pd.Timestamp(query["start"]), pd.Timestamp(query["end"])
        is_delayed = query["feed"] == "sip" and not self.is_paid
        until = self.exchange.now - DELAY if is_delayed else self.exchange.now
        if is_delayed and end > until:
            return 403, {"message": "subscription does not permit querying recent SIP data"}
        rows = [
            (name, bar)
            for name in sorted(query["symbols"].split(","))
            for bar in self._of_symbol(name, query["timeframe"], start, end, until)
        ]
        return self._page("bars", rows, query)

    def _of_symbol(self, name, timeframe, start, end, until):
        """Under a present name comes all of the company's history. An old one ends at the rename."""
        for kind, each in reversed(self.actions):
            if kind == "name_changes" and (day := pd.Timestamp(each["process_date"], tz=NEW_YORK)) <= until:
                if name == each["old_symbol"]:
                    until = day
                elif name == each["new_symbol"]:
                    name = each["old_symbol"]
        if name not in self.exchange.trades:
            return []
        frame = self.exchange.printed(name, until)
        if timeframe == "1Day":
            frame = self.exchange.regular(frame)
            frame.index = frame.index.tz_convert(NEW_YORK).normalize().tz_convert("UTC")
        elif (length := timedelta(minutes=int(timeframe.removesuffix("Min")))) != self.exchange.step:
            frame = frame.groupby(frame.index.floor(length)).agg(MERGE)
        frame = frame.loc[start:end]
        times = frame.index.tz_convert(None).to_numpy().astype("datetime64[s]")
        return [
            {"t": f"{start}Z", "o": o, "h": h, "l": low, "c": c, "v": int(v), "n": int(v > 0), "vw": c}
            for start, (o, h, low, c, v) in zip(times, frame.to_numpy().tolist(), strict=True)
        ]

    def _actions(self, query):
        names = set(query["symbols"].split(","))
        rows = [
            (kind, each)
            for kind, each in sorted(self.actions, key=lambda pair: pair[1]["process_date"])
            if query["start"] <= each["process_date"] <= query["end"]
            and names & {value for key, value in each.items() if key.endswith("symbol")}
        ]
        return self._page("corporate_actions", rows, query)

    def _page(self, name, rows, query):
        first = int(base64.b64decode(query.get("page_token", "MA==")))
        last, listed = first + min(int(query["limit"]), self.page_size), {}
        for key, row in rows[first:last]:
            listed.setdefault(key, []).append(row)
        token = base64.b64encode(str(last).encode()).decode() if last < len(rows) else None
        return 200, {name: listed, "next_page_token": token}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        began = time.thread_time()
        address = urlsplit(self.path)
        if [self.headers["APCA-API-KEY-ID"], self.headers["APCA-API-SECRET-KEY"]] != list(KEYS.values()):
            outcome = 401, {"message": "unauthorized."}
        elif (outcome := self.server.fake.answer(address.path, dict(parse_qsl(address.query)))) == DROP:
            return
        status, reply, *headers = outcome
        text = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.server.fake.seconds += time.thread_time() - began
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(text))]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass
