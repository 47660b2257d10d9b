"""This module asks Alpaca about the account, its holdings and open orders, and the stocks that it can trade."""

import contextlib
import functools
from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple
from urllib.parse import quote

from bot.paper.brokers.interface import BrokerError, BrokerSetup
from bot.paper.store.journal import Journal
from data.readers.alpaca.client import AlpacaClient, Refusal, their_name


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
        self._cached_asset = functools.lru_cache(10_000)(self._fetch_asset)

    def verify(self) -> float:
        """Raise BrokerError unless the account can trade and is the one that the trade log began with.

        Return the account's cash. The first call records which account this is.
        """
        account = self.api.call("GET", "account")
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

    def holdings(self) -> dict[str, BrokerHolding]:
        """Fetch Alpaca's positions, under its own names for the symbols. Any other name gives an empty holding."""
        holdings: dict[str, BrokerHolding] = defaultdict(BrokerHolding)
        for each in self.api.call("GET", "positions"):
            holdings[each["symbol"]] = BrokerHolding(float(each["qty"]), float(each.get("current_price") or 0))
        return holdings

    def open_orders(self) -> dict[str, Any]:
        """Fetch Alpaca's records of the open orders, by the id that each was sent with. A pair is one record."""
        records = self.api.call("GET", "orders", params={"status": "open", "limit": 500, "nested": "true"})
        return {each["client_order_id"]: each for each in records}

    def asset(self, symbol: str) -> Any:
        """Return Alpaca's record of how a stock can be traded today. The record is empty for an unknown stock."""
        return self._cached_asset(symbol, self.setup.clock.now().date())

    def _fetch_asset(self, symbol: str, day: date) -> Any:
        """Fetch Alpaca's record of a stock. `day` is only there to make the cache ask again each day."""
        with contextlib.suppress(Refusal):
            return self.api.call("GET", f"assets/{quote(their_name(symbol), safe='')}")
        return {}
