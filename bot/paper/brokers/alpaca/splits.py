"""This module finds the splits that no bar shows yet, so that orders and stops can go to Alpaca in the new shares."""

import logging
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from bot.paper.brokers.alpaca.account import AlpacaAccount
from data.readers.alpaca.client import AlpacaError, their_name

log = logging.getLogger(__name__)

LONGEST_SEARCH = timedelta(days=89)  # Alpaca lists announcements for no longer a period.
SEARCH_PAUSE = timedelta(minutes=30)  # The list is read again after this, because Alpaca may be late with a split.


@dataclass
class SplitWatch:
    """Learns of coming splits from Alpaca and from the user."""

    account: AlpacaAccount
    _next_search: dict[date, datetime] = field(default_factory=dict)  # when to read the list again, by session

    def ratios(self, after: date, until: date) -> dict[str, float]:
        """Return the ratio of each split after one day and up to another, by Alpaca's name for the symbol.

        A split that the user has stated with `paper correct` overrides Alpaca's.
        """
        journal = self.account.journal
        now = self.account.setup.clock.now()
        key = f"split by {until} after {after} of "
        if now >= self._next_search.get(until, now):
            since = max(after + timedelta(days=1), until - LONGEST_SEARCH)
            query = {"ca_types": "Split", "date_type": "ex_date", "since": str(since), "until": str(until)}
            try:
                for each in self.account.api.call("GET", "corporate_actions/announcements", params=query):
                    if float(each.get("new_rate") or 0) > 0:
                        ratio = float(each["new_rate"]) / float(each["old_rate"])
                        # The trade log keeps the split, because to forget it in a restart would set stops off.
                        journal.remember(key + (each.get("target_symbol") or each["initiating_symbol"]), repr(ratio))
                self._next_search = {until: now + SEARCH_PAUSE}
            except (AlpacaError, KeyError, TypeError, ValueError, ZeroDivisionError) as error:
                # Alpaca has deprecated this list, and its end must not leave the holdings without stops.
                log.debug("No list of coming splits: %s", error)
        stated = {
            their_name(each.symbol): each.value
            for each, _ in journal.adjustments()
            if each.kind == "split" and each.symbol and each.value and str(after) < str(each.date)[:10] <= str(until)
        }
        return {name: float(ratio) for name, ratio in journal.recall_all(key).items()} | stated
