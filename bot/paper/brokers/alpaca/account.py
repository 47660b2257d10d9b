"""This module asks Alpaca about the account, its holdings and open orders, and the stocks that it can trade."""

import contextlib
import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple
from urllib.parse import quote

from bot.paper.brokers.interface import BrokerError, BrokerSetup
from bot.paper.store.journal import Journal
from data.readers.alpaca.client import AlpacaClient, AlpacaError, Refusal, their_name
from data.readers.alpaca.endpoints import well_formed


class BrokerHolding(NamedTuple):
    """The shares of one symbol that Alpaca holds, and their latest price."""

    shares: float = 0.0
    price: float = 0.0

    def closable(self, shares: float) -> float:
        """Cut the `shares` of a closing order to what is held, so that the order cannot open a position instead."""
        return min(shares, -self.shares, key=abs) if shares * self.shares < 0 else 0.0


@dataclass
class AlpacaAccount:
    """The paper account at Alpaca that the user's keys lead to."""

    api: AlpacaClient
    setup: BrokerSetup
    journal: Journal

    def __post_init__(self) -> None:
        self.failures: dict[str, str] = {}  # what has gone wrong in this tick, by symbol or other subject
        self._cached_asset = functools.lru_cache(10_000)(self._fetch_asset)

    @contextlib.contextmanager
    def isolating(self, subject: str) -> Iterator[None]:
        """Note an error from Alpaca under `subject` in `failures`, so that the work on other symbols can go on.

        If Alpaca does not answer about the account either, nothing else would work, so that error is raised.
        """
        try:
            with well_formed():
                yield
        except (AlpacaError, BrokerError) as error:
            self.verify()
            self.failures[subject] = str(error)

    def read(self, path: str, **query: object) -> Any:
        """Fetch something from Alpaca. If the answer is unclear, ask once more, since a read changes nothing."""
        try:
            return self.api.call("GET", path, params=query)
        except AlpacaError as error:
            if not error.may_pass:
                raise
        return self.api.call("GET", path, params=query)

    def verify(self) -> float:
        """Raise BrokerError unless the account can trade and is the one that the trade log began with.

        Return the account's cash. The first call records which account this is.
        """
        account = self.read("account")
        status = account["status"]
        if status not in ("ACTIVE", "PAPER_ONLY") or account.get("trading_blocked") or account.get("account_blocked"):
            raise BrokerError(f"The Alpaca account cannot trade (its status is {status}).")
        cash = float(account["cash"])
        if self.journal.recall(f"adopted {account['id']}"):
            return cash
        advice = "To go on with it as it is: sinnbot paper correct --adopt"
        needed = self.setup.rules.cash
        if not self.journal.recall("alpaca account") and cash < needed:
            raise BrokerError(
                f"The config's cash is {needed:,.2f}, but the Alpaca account has only {cash:,.2f}. {advice}"
            )
        if self.journal.remember("alpaca account", account["id"]) != account["id"]:
            raise BrokerError(f"The Alpaca account was reset, or the keys belong to another account. {advice}")
        return cash

    def holdings(self, symbols: Collection[str]) -> dict[str, BrokerHolding]:
        """Fetch Alpaca's position in each of these symbols. A symbol about which Alpaca gives an error is left out.

        One delisted holding can break Alpaca's list of positions. Each symbol is then asked for alone.
        """
        listed = None
        with self.isolating("The list of positions"):
            listed = {each["symbol"]: each for each in self.read("positions")}
        holdings = {}
        for symbol in symbols:
            with self.isolating(symbol):
                record = self._read_about("positions", symbol) if listed is None else listed.get(their_name(symbol), {})
                holdings[symbol] = BrokerHolding(float(record.get("qty", 0)), float(record.get("current_price") or 0))
        return holdings

    def listed_orders(self, status: str = "open") -> dict[str, Any]:
        """Fetch the records of the newest 500 "open" or "closed" orders, by the id that each was sent with.

        A pair is one record. One delisted holding can break this list, and the result is then empty.
        """
        with self.isolating("The list of orders"):
            return {
                each["client_order_id"]: each for each in self.read("orders", status=status, limit=500, nested="true")
            }
        return {}

    def asset(self, symbol: str) -> Any:
        """Return Alpaca's record of how a stock can be traded today. The record is empty for an unknown stock."""
        return self._cached_asset(symbol, self.setup.clock.now().date())

    def _fetch_asset(self, symbol: str, day: date) -> Any:
        """Fetch Alpaca's record of a stock. `day` is only there to make the cache ask again each day."""
        return self._read_about("assets", symbol)

    def _read_about(self, kind: str, symbol: str) -> Any:
        """Fetch a symbol's record from Alpaca's "assets" or "positions". The record is empty if there is none."""
        with contextlib.suppress(Refusal):
            return self.read(f"{kind}/{quote(their_name(symbol), safe='')}")
        return {}
