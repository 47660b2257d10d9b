"""Turn Alpaca's corporate actions into each symbol's splits, dividends and present name."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from data.calendar import ONE_DAY
from data.history import DIVIDEND, OPEN, SPLIT, Finding, History
from data.readers.alpaca.endpoints import Action, MarketData, well_formed

# Alpaca finds actions by the day on which they are processed, which for a dividend is the day it is paid. So the
# query reaches this far before the first ex-date that is wanted, and this far after the last.
_PROCESSED_BEFORE = timedelta(days=30)
_PROCESSED_AFTER = timedelta(days=180)
# Each kind of action has its own keys for the symbol and the CUSIP, or security number, that it concerns.
_SYMBOL_KEYS = ("symbol", "source_symbol", "acquiree_symbol", "old_symbol")
_CUSIP_KEYS = ("cusip", "source_cusip", "old_cusip")

_ActionsByName = defaultdict[str, list[Action]]


class ListedEvent(NamedTuple):
    """A split or a dividend. Alpaca can list one action under two ids, so equal events count once."""

    day: date
    dividend: float = 0.0
    split: float = 1.0
    is_special: bool = False  # A special dividend may equal the regular dividend of the same day.


@dataclass
class CorporateActions:
    """One ticker's splits, dividends and present name."""

    name: str  # What Alpaca calls the ticker. `fetch_actions` brings the name up to date.
    # The name is known to mean the same company from this day on. An earlier change of name may have been that of
    # another company, which left the name free, so such a change is not followed.
    named_on: date
    since: date  # The events cover the ex-dates from this day on.
    events: set[ListedEvent] = field(default_factory=set)
    # Each of these is an ex-date and a rate. They become events only once the prices are known.
    stock_dividends: set[tuple[date, float]] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)

    def booked_on(self, history: History) -> History:
        """Return `history` with its splits and dividends from the day `since` on replaced by these actions.

        Each event goes on the first bar from its day on. In UTC, all the bars of a US session have its date.
        """
        values = history.values.copy()
        first = history.times.searchsorted(np.datetime64(self.since)) or 1  # Nobody holds shares before bar 0.
        values[DIVIDEND, first:] = 0
        values[SPLIT, first:] = 1
        events = self.events | {self._stock_dividend(day, rate, history) for day, rate in self.stock_dividends}
        for day, dividend, split, _ in sorted(events):  # A day's splits sort before its dividends.
            row = history.times.searchsorted(np.datetime64(day))
            if first <= row < len(history):
                values[DIVIDEND, row] = values[DIVIDEND, row] / split + dividend
                values[SPLIT, row] *= split
        return history.with_rows(history.times, values)

    def add(self, action: Action, market: MarketData, end: datetime) -> None:
        """Record an action as a split or a dividend, or else as a warning. No price after `end` is asked for."""
        day = action["day"]
        rate = rate_of(action)
        match action["kind"]:
            case "cash_dividends" if rate:
                self.events.add(ListedEvent(day, dividend=rate, is_special=bool(action.get("special"))))
            case "stock_dividends" if rate:
                self.stock_dividends.add((day, rate))
            case "forward_splits" | "reverse_splits" if rate:
                self.events.add(ListedEvent(day, split=rate))
            case "spin_offs" if rate:
                # An account holds only its own symbols, so it is paid what the new shares opened at.
                child = action.get("new_symbol") or "a company"
                start = datetime.combine(day, time(), UTC)
                if bars := market.bars([child], "1Day", start, min(start + ONE_DAY, end))[child]:
                    dividend = bars.values[OPEN, 0] * rate
                    self.events.add(ListedEvent(day, dividend))
                    self.note("spin-off", day, f"{child} is spun off, and paid as {dividend:.2f} a share in cash.")
                else:
                    message = f"{child} is spun off, but has no price that day, so nothing is paid."
                    self.note("spin-off unpaid", day, message)
            case kind:
                name = kind.removesuffix("s").replace("_", " ")
                terms = "" if rate else " without a usable rate"
                self.note("corporate action", day, f"a {name} is listed{terms}, and sinnbot does not book it.")

    def _stock_dividend(self, day: date, rate: float, history: History) -> ListedEvent:
        """Return the split that a dividend in shares amounts to.

        Alpaca gives 5 new shares for 100 as a rate of 0.05 or of 1.05. So a rate above 1 has two readings, and the one
        is taken that is nearer to the fall from the close before the ex-date to that day's open.
        """
        ratio = round(1 + rate, 12)  # Rounding makes 1 + 0.14 equal to the same split listed as 114 for 100.
        row = history.times.searchsorted(np.datetime64(day))
        if rate > 1 and 0 < row < len(history):
            fall = history.close[row - 1] / history.values[OPEN, row]
            splits = {each.split for each in self.events if each.day == day}
            ratio = min(ratio, rate, key=lambda each: abs(math.log(math.prod(splits | {each}) / fall)))
        return ListedEvent(day, split=ratio)

    def note(self, kind: str, day: date, message: str) -> None:
        """Add a finding about an action of that day, for the user to read."""
        finding = Finding(kind, f"Alpaca {self.name}, {day}: {message}", np.datetime64(day, "us"))
        if finding not in self.findings:
            self.findings.append(finding)


def fetch_actions(market: MarketData, tickers: Collection[CorporateActions], since: date, end: datetime) -> None:
    """Fill in each of `tickers` with its present name and its corporate actions from `since` to `end`.

    A company's actions are found under each of the names that it has had.
    """
    today = end.date()
    with well_formed():
        by_name, renames = _fetch(market, [each.name for each in tickers], since, today)
        for ticker in tickers:
            for rename in renames:
                if rename["old_symbol"] == ticker.name and rename["day"] >= ticker.named_on:
                    message = f"it now trades as {rename['new_symbol']}, so the newer bars come from that symbol."
                    ticker.note("renamed", rename["day"], message)
                    ticker.name = rename["new_symbol"]
            for action in _company_actions(ticker.name, renames, by_name):
                if since <= action["day"] <= today:
                    ticker.add(action, market, end)


def _fetch(market: MarketData, names: Iterable[str], since: date, today: date) -> tuple[_ActionsByName, list[Action]]:
    """Fetch the actions of these names, and of every other name that their companies have had.

    The changes of name are returned separately, oldest first.
    """
    by_name = _ActionsByName(list)
    renames = []
    asked: set[str] = set()
    while names:
        asked.update(names)
        for action in market.actions(names, since - _PROCESSED_BEFORE, today + _PROCESSED_AFTER):
            if action["kind"] != "name_changes":
                by_name[_first_of(action, _SYMBOL_KEYS)].append(action)
            elif action["old_symbol"] != action["new_symbol"] and action["day"] <= today:
                renames.append(action)
        names = sorted({each[key] for each in renames for key in ("old_symbol", "new_symbol")} - asked)
    return by_name, sorted(renames, key=itemgetter("day"))


def _company_actions(name: str, renames: list[Action], by_name: _ActionsByName) -> Iterator[Action]:
    """Yield the actions of the company that is called `name` now, under each name for as long as it had that name.

    An action from before the company took a name is another company's, unless its CUSIP shows otherwise.
    """
    until = date.max
    while True:
        rename = next((each for each in reversed(renames) if each["new_symbol"] == name and each["day"] < until), None)
        for action in by_name[name]:
            cusip = _first_of(action, _CUSIP_KEYS)
            day = action["day"]
            is_ours = not rename or day >= rename["day"] or (cusip and cusip in rename.values())
            if is_ours and day < until:
                yield action
        if rename is None:
            return
        name = rename["old_symbol"]
        until = rename["day"]


def rate_of(action: Action) -> float | None:
    """Return the cash or the shares that an action gives for one share, or None if that is not a number above 0."""
    paid = _first_of(action, ("rate", "new_rate"))
    held = 1 if "rate" in action else _first_of(action, ("old_rate", "source_rate"))
    is_valid = all(isinstance(each, int | float) and 0 < each < math.inf for each in (paid, held))
    return paid / held if is_valid else None


def _first_of(action: Action, keys: Iterable[str]) -> Any:
    """Return the action's value for the first of these keys that it has, or None."""
    return next((action[key] for key in keys if key in action), None)
