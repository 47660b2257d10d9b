"""Turn Alpaca's corporate actions into each symbol's splits, dividends and present name."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from operator import itemgetter
from typing import Any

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


@dataclass
class CorporateActions:
    """One ticker's splits, dividends and present name."""

    name: str  # What Alpaca calls the ticker. `fetch_actions` brings the name up to date.
    # The name is known to mean the same company from this day on. An earlier change of name may have been that of
    # another company, which left the name free, so such a change is not followed.
    named_on: date
    since: date  # The events cover the ex-dates from this day on.
    events: list[tuple[date, float, float]] = field(default_factory=list)  # Each is an ex-date, dividend and split.
    findings: list[Finding] = field(default_factory=list)

    def booked_on(self, history: History) -> History:
        """Return `history` with its splits and dividends from the day `since` on replaced by `events`.

        Each event goes on the first bar from its day on. In UTC, all the bars of a US session have its date.
        """
        values = history.values.copy()
        first = history.times.searchsorted(np.datetime64(self.since)) or 1  # Nobody holds shares before bar 0.
        values[DIVIDEND, first:] = 0
        values[SPLIT, first:] = 1
        for day, dividend, split in sorted(self.events):  # A day's splits sort before its dividends.
            row = history.times.searchsorted(np.datetime64(day))
            if first <= row < len(history):
                values[DIVIDEND, row] = values[DIVIDEND, row] / split + dividend
                values[SPLIT, row] *= split
        return history.with_rows(history.times, values)

    def add(self, action: Action, market: MarketData, end: datetime) -> None:
        """Record an action as a split or a dividend, or else as a warning. No price after `end` is asked for."""
        day = action["day"]
        dividend = 0.0
        split = 1.0
        match action["kind"]:
            case "cash_dividends":
                dividend = action["rate"]
            case "stock_dividends":
                split += action["rate"]
            case "forward_splits" | "reverse_splits":
                split = action["new_rate"] / action["old_rate"]
            case "spin_offs":
                # An account holds only its own symbols, so it is paid what the new shares opened at.
                child = action["new_symbol"]
                start = datetime.combine(day, time(), UTC)
                if bars := market.bars([child], "1Day", start, min(start + ONE_DAY, end))[child]:
                    dividend = bars.values[OPEN, 0] * action["new_rate"] / action["source_rate"]
                    self.note("spin-off", day, f"{child} is spun off, and paid as {dividend:.2f} a share in cash.")
                else:
                    message = f"{child} is spun off, but has no price that day, so nothing is paid."
                    self.note("spin-off unpaid", day, message)
            case kind:
                message = f"a {kind.removesuffix('s').replace('_', ' ')} is listed, but changes no holding."
                self.note("corporate action", day, message)
        if not (0 <= dividend < math.inf and 0 <= split < math.inf):
            raise ValueError("a rate is negative or not a number")
        self.events.append((day, dividend, split or 1.0))

    def note(self, kind: str, day: date, message: str) -> None:
        """Add a finding about an action of that day, for the user to read."""
        self.findings.append(Finding(kind, f"Alpaca {self.name}, {day}: {message}", np.datetime64(day, "us")))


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
    renames = {}
    asked: set[str] = set()
    while names:
        asked.update(names)
        for action in market.actions(names, since - _PROCESSED_BEFORE, today + _PROCESSED_AFTER):
            if action["kind"] != "name_changes":
                by_name[_first_of(action, _SYMBOL_KEYS)].append(action)
            elif action["old_symbol"] != action["new_symbol"] and action["day"] <= today:
                renames[action["id"]] = action
        names = sorted({each[key] for each in renames.values() for key in ("old_symbol", "new_symbol")} - asked)
    return by_name, sorted(renames.values(), key=itemgetter("day"))


def _company_actions(name: str, renames: list[Action], by_name: _ActionsByName) -> Iterable[Action]:
    """Return the actions of the company that is called `name` now, under each name for as long as it had that name.

    An action from before the company took a name is another company's, unless its CUSIP shows otherwise.
    """
    actions = {}
    until = date.max
    while True:
        rename = next((each for each in reversed(renames) if each["new_symbol"] == name and each["day"] < until), None)
        for action in by_name[name]:
            cusip = _first_of(action, _CUSIP_KEYS)
            day = action["day"]
            is_ours = not rename or day >= rename["day"] or cusip in (rename["old_cusip"], rename["new_cusip"])
            if is_ours and day < until:
                actions[action["id"]] = action
        if rename is None:
            return actions.values()
        name = rename["old_symbol"]
        until = rename["day"]


def _first_of(action: Action, keys: Iterable[str]) -> Any:
    """Return the action's value for the first of these keys that it has, or None."""
    return next((action[key] for key in keys if key in action), None)
