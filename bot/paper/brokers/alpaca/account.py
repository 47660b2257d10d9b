"""What Alpaca says of the account, and of the stocks that it trades."""

import logging
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import quote

from bot.paper.brokers.interface import BrokerError, BrokerSetup
from bot.paper.store.journal import Journal
from data.readers.alpaca.client import AlpacaClient, AlpacaError, Refusal, their_name

log = logging.getLogger(__name__)

TRADING = ("ACTIVE", "PAPER_ONLY")
LONGEST_SEARCH = timedelta(days=89)  # for announcements
SEARCH_PAUSE = timedelta(minutes=30)  # after which they are read again, since Alpaca may be late with one


class BrokerHolding(NamedTuple):
    shares: float = 0.0
    price: float = 0.0  # the latest


class AlpacaAccount:
    def __init__(self, api: AlpacaClient, setup: BrokerSetup, journal: Journal) -> None:
        self._api, self._setup, self._journal = api, setup, journal
        self._assets: dict[tuple[date, str], Any] = {}
        self._searched: tuple[date, datetime] | None = None  # for which session, and when

    def checked(self) -> Any:
        """Refuse to go on with an account that is not the one the log began with, or that cannot trade."""
        account, key, opening_cash = self._api.call("GET", "account"), "alpaca account", self._setup.rules.cash
        if account["status"] not in TRADING or account.get("trading_blocked") or account.get("account_blocked"):
            raise BrokerError(f"The Alpaca account cannot trade (its status is {account['status']}).")
        if self._journal.recall(f"adopted {account['id']}"):
            return account
        advice = "To go on with it as it is: sinnbot paper correct --adopt"
        if not self._journal.recall(key) and (cash := float(account["cash"])) < opening_cash:
            raise BrokerError(f"cash is {opening_cash:,.2f}, but the Alpaca account has only {cash:,.2f}. {advice}")
        if self._journal.remember(key, account["id"]) != account["id"]:
            raise BrokerError(f"The Alpaca account was reset, or the keys are another's. {advice}")
        return account

    def adopt(self) -> None:
        self._journal.remember(f"adopted {self._api.call('GET', 'account')['id']}", "alpaca account")

    def holdings(self) -> dict[str, BrokerHolding]:
        """By Alpaca's names."""
        return {
            each["symbol"]: BrokerHolding(float(each["qty"]), float(each.get("current_price") or 0))
            for each in self._api.call("GET", "positions")
        }

    def open_orders(self) -> list[Any]:
        """A pair of which one cancels the other counts as one."""
        return list(self._api.call("GET", "orders", params={"status": "open", "limit": 500, "nested": "true"}))

    def asset(self, symbol: str) -> Any:
        """Asked for once a day."""
        key = self._setup.clock.now().date(), symbol
        if key not in self._assets:
            self._assets = {known: asset for known, asset in self._assets.items() if known[0] == key[0]}
            try:
                self._assets[key] = self._api.call("GET", f"assets/{quote(their_name(symbol), safe='')}")
            except Refusal:
                self._assets[key] = {}
        return self._assets[key]

    def splits(self, after: date, until: date) -> dict[str, float]:
        """The ratios of those that no bar shows yet, by Alpaca's names. What the user has stated comes first."""
        stated = {
            their_name(each.symbol): each.value
            for each, _ in self._journal.adjustments()
            if each.kind == "split" and each.symbol and each.value and str(after) < str(each.date)[:10] <= str(until)
        }
        now, key = self._setup.clock.now(), f"split by {until} after {after} of "
        if not self._searched or self._searched[0] != until or now >= self._searched[1] + SEARCH_PAUSE:
            try:
                announced = self._announced_splits(max(after + timedelta(days=1), until - LONGEST_SEARCH), until)
                for name, ratio in announced.items():  # in the log: to forget one in a restart would set stops off
                    self._journal.remember(key + name, repr(ratio))
                self._searched = until, now
            except (AlpacaError, KeyError, TypeError, ValueError, ZeroDivisionError) as error:
                # Alpaca has deprecated this list, and its end must not leave the holdings without stops.
                log.debug("No list of coming splits: %s", error)
        return {name: float(ratio) for name, ratio in self._journal.recall_all(key).items()} | stated

    def has_recalled(self, symbol: str, session: date) -> bool:
        """Whether the orders that went out before its split was known have been taken back."""
        return bool(self._journal.recall(f"recalled {symbol} on {session}"))

    def note_recalled(self, symbol: str, session: date) -> None:
        self._journal.remember(f"recalled {symbol} on {session}", "for a split")

    def _announced_splits(self, since: date, until: date) -> dict[str, float]:
        query = {"ca_types": "Split", "date_type": "ex_date", "since": str(since), "until": str(until)}
        return {
            each.get("target_symbol") or each["initiating_symbol"]: float(each["new_rate"]) / float(each["old_rate"])
            for each in self._api.call("GET", "corporate_actions/announcements", params=query)
            if float(each.get("new_rate") or 0) > 0
        }
