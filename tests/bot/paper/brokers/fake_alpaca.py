"""Alpaca's paper API on loopback: an account that reserves buying power and shares, and is as strict as the real one.

Where Alpaca's documentation leaves a doubt, it refuses, and it has no deprecated endpoints. It also stands in for the
data host's list of corporate actions.
"""

import json
import math
import threading
import uuid
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tests.bot.paper.world import KEYS

ENDED = ("filled", "canceled", "expired", "rejected", "replaced")
DROP = "drop"  # the connection, with no reply
MINUTE = timedelta(minutes=1)
SERVER_ERROR = 500, {"code": 50010000, "message": "internal server error occurred"}


class Call(NamedTuple):
    method: str
    path: str
    query: dict
    body: dict | None


class FakeAlpaca:
    """`meddle(call, answer)` stands between each request and its handling; it may call `answer()` or not."""

    def __init__(self, cash=100_000.0):
        self.id, self.cash = str(uuid.uuid4()), cash
        self.orders, self.positions, self.prices = {}, {}, {}
        self.is_open, self.calls, self.exchanges = False, [], []
        self.meddle = lambda call, answer: answer()
        self.portion = lambda order: 1.0  # of an order that fills
        self.status, self.untradable, self.whole_only = "ACTIVE", set(), set()
        self.not_lent = set()
        self.delisted = set()  # Each call about these fails, and so does each list while one of them is held.
        self.actions = []  # Each is a kind of corporate action and its record, as the data host lists them.
        self.now = lambda: datetime.now(UTC)  # A `World` puts its own clock here.
        self.calls_a_minute = 200
        self.throttled = 0  # how many calls went over that limit
        self.cancel_delay = timedelta()
        self._cancelling = []
        self._call_times = []
        self.lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.alpaca, self._server.handle_error = self, lambda *_: None  # clients get killed
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def open(self, prices):
        """A jump, so what it reaches fills at these prices."""
        with self.lock:
            self.prices, self.is_open = _their_names(prices), True
            for order in self.working():
                self._match(order, self.prices[order["symbol"]])

    def move(self, prices):
        """Without a gap, so what it reaches fills at its own price."""
        with self.lock:
            before, self.prices = self.prices, _their_names(prices)
            for order in self.working():
                self._match(order, before[order["symbol"]])

    def close(self, prices):
        with self.lock:
            for order in self.working() if self.is_open else ():
                if order["status"] != "pending_cancel":
                    _cancel(order)
            self.prices, self.is_open = _their_names(prices), False

    def working(self):
        return [order for order in self.orders.values() if any(leg["status"] not in ENDED for leg in _legs(order))]

    def posts(self):
        return [call.body for call in self.calls if call.method == "POST"]

    def answer(self, call):
        while self._cancelling and self._cancelling[0][0] <= self.now():
            _cancel(self._cancelling.pop(0)[1])
        status, reply = SERVER_ERROR if self._concerns_delisted(call) else self._route(call)
        self.exchanges.append((call, status, json.loads(json.dumps(reply))))
        return status, reply

    def throttle(self):
        """Return the reply to a call that is over the rate limit, or else count the call."""
        now = self.now()
        self._call_times = [time for time in self._call_times if now - MINUTE < time <= now]
        if len(self._call_times) < self.calls_a_minute:
            return self._call_times.append(now)
        self.throttled += 1
        reset = math.ceil((self._call_times[0] + MINUTE).timestamp())
        return 429, {"message": "too many requests."}, ("X-RateLimit-Reset", reset)

    def _concerns_delisted(self, call):
        last = call.path.rpartition("/")[2]
        if call.method == "GET" and last in ("orders", "positions"):
            return any(map(self.positions.get, self.delisted))
        return (call.body["symbol"] if call.body else last) in self.delisted

    def _listed(self, query):
        """The newest orders come first, and a pair is one record only if `nested` is asked for."""
        working = {order["id"] for order in self.working()}
        status = query.get("status", "open")
        orders = [
            order
            for order in reversed(self.orders.values())
            if status in ("all", "open" if order["id"] in working else "closed")
        ]
        if not query.get("nested"):
            orders = [leg | {"legs": None} for order in orders for leg in _legs(order)]
        return orders[: min(int(query.get("limit", 50)), 500)]

    def _corporate_actions(self, query):
        listed = {}
        for kind, record in self.actions:
            is_asked_for = record["symbol"] in query["symbols"].split(",")
            if is_asked_for and query["start"] <= record["process_date"] <= query["end"]:
                listed.setdefault(kind, []).append(record)
        return {"corporate_actions": listed, "next_page_token": None}

    def _route(self, call):
        match call.method, call.path.split("/")[2:]:
            case "GET", ["account"]:
                return 200, {"id": self.id, "status": self.status, "cash": f"{self.cash:.2f}", "trading_blocked": False}
            case "GET", ["positions"]:
                return 200, [self._position(symbol, shares) for symbol, shares in self.positions.items() if shares]
            case "GET", ["orders"]:
                return 200, self._listed(call.query)
            case "GET", ["orders:by_client_order_id"] if call.query["client_order_id"] in self.orders:
                return 200, self.orders[call.query["client_order_id"]] | {"legs": None}
            case "GET", ["orders", id_]:
                for order in self.orders.values():
                    if order["id"] == id_:
                        return 200, order if call.query.get("nested") else order | {"legs": None}
            case "GET", ["positions", symbol] if self.positions.get(symbol):
                return 200, self._position(symbol, self.positions[symbol])
            case "GET", ["assets", symbol] if symbol in self.prices:
                return 200, self._asset(symbol)
            case "GET", ["corporate-actions"] if call.path.startswith("/v1/"):
                return 200, self._corporate_actions(call.query)
            case "POST", ["orders"]:
                return self.place(call.body)
            case "DELETE", ["orders", id_]:
                for order in self.working():
                    if id_ in (leg["id"] for leg in _legs(order)) and order["status"] != "pending_cancel":
                        order["status"] = "pending_cancel"
                        self._cancelling.append((self.now() + self.cancel_delay, order))
                        if not self.cancel_delay:
                            _cancel(order)
                        return 204, None
                return 422, {"code": 42210000, "message": "order is not cancelable"}
        return 404, {"code": 40410000, "message": "not found"}

    def place(self, body):
        if body["client_order_id"] in self.orders:
            return 422, {"code": 40010001, "message": "client_order_id must be unique"}
        unfilled = {"status": "accepted", "filled_qty": "0", "filled_avg_price": None, "notional": None}
        order = {name: value for name, value in body.items() if name not in ("take_profit", "stop_loss")} | unfilled
        if body.get("order_class") == "oco":
            stop = order | body["stop_loss"] | {"type": "stop", "status": "held"}
            order |= body["take_profit"] | {"legs": [stop | dict.fromkeys(("id", "client_order_id"), _new_id())]}
        if why := self._invalid(order):
            return 422, {"code": 42210000, "message": why}
        if why := self._forbidden(order):
            return 403, {"code": 40310000, "message": why}
        order = self.orders[body["client_order_id"]] = order | {"id": _new_id()}
        reply = json.loads(json.dumps(order))
        if self.is_open:
            self._match(order, self.prices[order["symbol"]])
        return 200, reply

    def _invalid(self, order):
        symbol, is_fraction = order["symbol"], float(order["qty"]) % 1
        if symbol not in self.prices or symbol in self.untradable or (symbol in self.whole_only and is_fraction):
            return f'asset "{symbol}" not found'
        if float(order["qty"]) <= 0 or len(order["client_order_id"]) > 128:
            return "invalid qty or client_order_id"
        if is_fraction and order.get("time_in_force") != "day":
            return "fractional orders must be DAY orders"
        if is_fraction and _side(order) > 0 and float(order["qty"]) * self.prices[symbol] < 1:
            return "cost basis must be >= minimal amount of order 1"
        if is_fraction and "legs" in order:
            return "fractional orders must be simple orders"
        if self._opens(order) and _side(order) < 0 and (is_fraction or symbol in self.not_lent):
            return "cannot be sold short"
        if self._opens(order) and "legs" in order:
            return "oco orders must be exit orders"
        for leg in _legs(order):
            for text in filter(None, (leg.get("limit_price"), leg.get("stop_price"))):
                if len(text.partition(".")[2]) > (2 if float(text) >= 1 else 4):
                    return "sub-penny increment does not fulfill minimum pricing criteria"
            if leg.get("stop_price") and _side(leg) * (float(leg["stop_price"]) - self.prices[symbol]) < 0.00999:
                if "legs" in order:
                    return "stop_loss.stop_price must be 0.01 beyond the base price"
                return f"stop price must be {'greater' if _side(leg) > 0 else 'less'} than current price"
        return None

    def _forbidden(self, order):
        others = [each for each in self.working() if each["symbol"] == order["symbol"]]
        if "legs" not in order and any(_could_cross(order, each) for each in others):
            return "potential wash trade detected. use complex orders"
        if not self._opens(order):
            reserved = sum(_left(each) for each in others if each["side"] == order["side"])
            is_covered = reserved + float(order["qty"]) <= abs(self.positions[order["symbol"]]) + 1e-9
            return None if is_covered else "insufficient qty available for order"
        equity = self.cash + sum(shares * self.prices[name] for name, shares in self.positions.items())
        if _side(order) < 0 and equity < 2000:
            return "account is not allowed to short"
        power = self.cash + 2 * sum(min(shares, 0) * self.prices[name] for name, shares in self.positions.items())
        reserved = sum(_left(each) * self._set_aside(each) for each in [*self.working(), order] if self._opens(each))
        # It lends what the night's moves add to a short sale, and nothing for a buy.
        return "insufficient buying power" if reserved > power * (1 if _side(order) > 0 else 2) + 1e-6 else None

    def _opens(self, order):
        return self.positions.get(order["symbol"], 0) * _side(order) >= 0

    def _set_aside(self, order):
        if _side(order) < 0:
            return self.prices[order["symbol"]] * 1.03
        return _limit(order) or self.prices[order["symbol"]]

    def _asset(self, symbol):
        asset = {"id": self.id, "class": "us_equity", "exchange": "NYSE", "symbol": symbol, "name": symbol}
        asset |= dict.fromkeys(("shortable", "easy_to_borrow"), symbol not in self.not_lent)
        asset |= {"status": "active", "marginable": True}
        return asset | {"tradable": symbol not in self.untradable, "fractionable": symbol not in self.whole_only}

    def _match(self, order, start):
        """As the price goes from `start` to where it is now."""
        side, end = _side(order), self.prices[order["symbol"]]
        for leg in _legs(order):
            first = side * start  # as for a buy
            if leg["status"] in (*ENDED, "pending_cancel") or leg["filled_qty"] != "0":
                continue
            if leg.get("stop_price") and leg["status"] != "new":
                if max(first, side * end) < side * float(leg["stop_price"]):
                    continue
                first, leg["status"] = max(first, side * float(leg["stop_price"])), "new"
            limit = side * _limit(leg) if _limit(leg) else math.inf
            if min(first, side * end) <= limit and self._fill(leg, side * min(first, limit)):
                for other in _legs(order):
                    if other is not leg and leg["status"] == "filled":
                        other["status"] = "canceled"
                return

    def _fill(self, order, price):
        portion, side = self.portion(order), _side(order)
        shares = float(order["qty"]) if portion == 1 else int(float(order["qty"]) * portion)
        if shares:
            status = "filled" if portion == 1 else "partially_filled"
            order |= {"status": status, "filled_qty": repr(shares), "filled_avg_price": repr(price)}
            self.positions[order["symbol"]] = round(self.positions.get(order["symbol"], 0) + side * shares, 6)
            self.cash -= side * shares * price
        return shares

    def _position(self, symbol, shares):
        figures = "avg_entry_price market_value cost_basis unrealized_pl unrealized_plpc unrealized_intraday_pl"
        figures += " unrealized_intraday_plpc current_price lastday_price change_today"
        asset = {"asset_id": self.id, "exchange": "NYSE", "asset_class": "us_equity", "asset_marginable": True}
        held = {"symbol": symbol, "qty": repr(shares), "side": "long" if shares > 0 else "short"}
        return dict.fromkeys(figures.split(), "0") | asset | held | {"current_price": repr(self.prices[symbol])}


def _new_id():
    return str(uuid.uuid4())


def _legs(order):
    return [order, *order.get("legs", ())]


def _cancel(order):
    for leg in _legs(order):
        if leg["status"] not in ENDED:
            leg["status"] = "canceled"


def _side(order):
    return 1 if order["side"] == "buy" else -1


def _left(order):
    return float(order["qty"]) - sum(float(leg["filled_qty"]) for leg in _legs(order))


def _limit(order):
    """A buy stop that stands alone is given one."""
    if order.get("type") == "stop" and _side(order) > 0 and not order.get("order_class"):
        return float(order["stop_price"]) * (1.04 if float(order["stop_price"]) < 50 else 1.025)
    return float(order.get("limit_price", 0))


def _could_cross(order, other):
    if order["side"] == other["side"]:
        return False
    are_limits = order.get("type") == other.get("type") == "limit" and "legs" not in other
    return not are_limits or _side(order) * (_limit(order) - _limit(other)) >= 0


def _their_names(prices):
    return {symbol.replace("-", "."): price for symbol, price in prices.items()}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        alpaca, address = self.server.alpaca, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.command == "POST" and not body:  # the client died between its headers and its body
            return
        call = Call(self.command, address.path, dict(parse_qsl(address.query)), json.loads(body) if body else None)
        with alpaca.lock:
            alpaca.calls.append(call)
            if [self.headers["APCA-API-KEY-ID"], self.headers["APCA-API-SECRET-KEY"]] != list(KEYS.values()):
                outcome = 401, {"message": "unauthorized."}
            elif (outcome := alpaca.throttle() or alpaca.meddle(call, lambda: alpaca.answer(call))) == DROP:
                return
            status, reply, *headers = outcome
            text = b"" if reply is None else reply.encode() if isinstance(reply, str) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(text))]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass
