"""Alpaca's paper API on loopback: a cash account that reserves buying power and shares, as the real one does."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tests.bot.paper.world import KEYS

ENDED = ("filled", "canceled", "expired", "rejected", "replaced")
DROP = "drop"  # the connection, with no reply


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
        with self.lock:
            self.prices, self.is_open = _their_names(prices), True
            for order in self.working():
                self._fill(order)

    def close(self, prices):
        with self.lock:
            for order in self.working() if self.is_open else ():
                if order["status"] != "pending_cancel":
                    order["status"] = "canceled"
            self.prices, self.is_open = _their_names(prices), False

    def working(self):
        return [order for order in self.orders.values() if order["status"] not in ENDED]

    def posts(self):
        return [call.body for call in self.calls if call.method == "POST"]

    def answer(self, call):
        status, reply = self._route(call)
        self.exchanges.append((call, status, json.loads(json.dumps(reply))))
        return status, reply

    def _route(self, call):
        match call.method, call.path.split("/")[2:]:
            case "GET", ["account"]:
                return 200, {"id": self.id, "status": self.status, "cash": f"{self.cash:.2f}", "trading_blocked": False}
            case "GET", ["positions"]:
                return 200, [self._position(symbol, shares) for symbol, shares in self.positions.items() if shares]
            case "GET", ["orders"]:
                return 200, self.working()
            case "GET", ["orders:by_client_order_id"] if call.query["client_order_id"] in self.orders:
                return 200, self.orders[call.query["client_order_id"]]
            case "GET", ["orders", id_]:
                return 200, next(order for order in self.orders.values() if order["id"] == id_)
            case "GET", ["assets", symbol] if symbol in self.prices:
                return 200, self._asset(symbol)
            case "POST", ["orders"]:
                return self.place(call.body)
            case "DELETE", ["orders", id_]:
                for order in self.working():
                    if order["id"] == id_ and order["status"] != "pending_cancel":
                        order["status"] = "canceled"
                        return 204, None
                return 422, {"code": 42210000, "message": "order is not cancelable"}
        return 404, {"code": 40410000, "message": "not found"}

    def place(self, body):
        symbol, shares = body["symbol"], float(body["qty"])
        if body["client_order_id"] in self.orders:
            return 422, {"code": 40010001, "message": "client_order_id must be unique"}
        if symbol not in self.prices or symbol in self.untradable or (symbol in self.whole_only and shares % 1):
            return 422, {"code": 42210000, "message": f'asset "{symbol}" not found'}
        same_side = [order for order in self.working() if order["side"] == body["side"]]
        if body["side"] == "buy":
            reserved = sum(_left(order) * self._most_paid(order) for order in same_side)
            if reserved + shares * self._most_paid(body) > self.cash + 1e-6:
                return 403, {"code": 40310000, "message": "insufficient buying power"}
        else:
            reserved = sum(_left(order) for order in same_side if order["symbol"] == symbol)
            if reserved + shares > self.positions.get(symbol, 0) + 1e-9:
                return 403, {"code": 40310000, "message": "insufficient qty available for order"}
        unfilled = {"status": "accepted", "filled_qty": "0", "filled_avg_price": None, "notional": None}
        order = self.orders[body["client_order_id"]] = body | unfilled | {"id": str(uuid.uuid4())}
        reply = dict(order)
        if self.is_open:
            self._fill(order)
        return 200, reply

    def _most_paid(self, order):
        return float(order.get("limit_price", self.prices[order["symbol"]]))

    def _asset(self, symbol):
        asset = {"id": self.id, "class": "us_equity", "exchange": "NYSE", "symbol": symbol, "name": symbol}
        asset |= dict.fromkeys(("marginable", "shortable", "easy_to_borrow"), True) | {"status": "active"}
        return asset | {"tradable": symbol not in self.untradable, "fractionable": symbol not in self.whole_only}

    def _fill(self, order):
        if order["status"] == "pending_cancel" or self.prices[order["symbol"]] > self._most_paid(order):
            return
        portion, price, side = self.portion(order), self.prices[order["symbol"]], 1 if order["side"] == "buy" else -1
        shares = float(order["qty"]) if portion == 1 else int(float(order["qty"]) * portion)
        if shares and order["filled_qty"] == "0":
            status = "filled" if portion == 1 else "partially_filled"
            order |= {"status": status, "filled_qty": repr(shares), "filled_avg_price": repr(price)}
            self.positions[order["symbol"]] = round(self.positions.get(order["symbol"], 0) + side * shares, 6)
            self.cash -= side * shares * price

    def _position(self, symbol, shares):
        figures = "avg_entry_price market_value cost_basis unrealized_pl unrealized_plpc unrealized_intraday_pl"
        figures += " unrealized_intraday_plpc current_price lastday_price change_today"
        asset = {"asset_id": self.id, "exchange": "NYSE", "asset_class": "us_equity", "asset_marginable": True}
        return dict.fromkeys(figures.split(), "0") | asset | {"symbol": symbol, "qty": repr(shares), "side": "long"}


def _left(order):
    return float(order["qty"]) - float(order["filled_qty"])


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
            elif (outcome := alpaca.meddle(call, lambda: alpaca.answer(call))) == DROP:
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
