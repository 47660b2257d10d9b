"""Turn Alpaca's corporate actions into each symbol's splits, dividends and present name."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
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

_ActionsByName = defaultdict[str, dict[str, Action]]  # The inner key is the action's id.


@dataclass
class CorporateActions:
    """One ticker's splits, dividends and present name, for the ex-dates from `since` on."""

    name: str  # What Alpaca calls the ticker now.
    since: date
    events: list[tuple[date, float, float]] = field(default_factory=list)  # Each is an ex-date, dividend and split.
    findings: list[Finding] = field(default_factory=list)

    def booked_on(self, history: History) -> History:
        """Return the history with these events in place of its own from `since` on.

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
        day = _day(action)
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
                message = f"a {kind.removesuffix('s').replace('_', ' ')} is listed, and not booked."
                self.note("corporate action", day, message)
        for amount in dividend, split:
            if not 0 <= amount < math.inf:
                raise ValueError(f"a rate of {amount}")
        self.events.append((day, dividend, split or 1.0))

    def note(self, kind: str, day: date, what: str) -> None:
        """Add a finding about an action of that day, for the user to read."""
        self.findings.append(Finding(kind, f"Alpaca {self.name}, {day}: {what}", np.datetime64(day, "us")))


def actions_of(
    market: MarketData, known_since: Mapping[str, date], since: date, end: datetime
) -> dict[str, CorporateActions]:
    """Fetch the corporate actions from `since` to `end` of each name in `known_since`, through any change of name.

    `known_since` has the day from which each name is known to mean the same company. An earlier change of name may
    have been that of another company, which left the name free, so it is not followed.
    """
    today = end.date()
    result = {}
    with well_formed():
        by_name, renames = _fetch(market, known_since, since, today)
        for name, named_on in known_since.items():
            actions = result[name] = CorporateActions(name, since)
            for rename in renames:
                if rename["old_symbol"] == actions.name and _day(rename) >= named_on:
                    named_on = _day(rename)
                    actions.note(
                        "renamed", named_on, f"it now trades as {rename['new_symbol']}, whose bars carry it on."
                    )
                    actions.name = rename["new_symbol"]
            for action in _company_actions(actions.name, renames, by_name):
                if since <= _day(action) <= today:
                    actions.add(action, market, end)
    return result


def _fetch(market: MarketData, names: Iterable[str], since: date, today: date) -> tuple[_ActionsByName, list[Action]]:
    """Fetch the actions of these names, and of every other name that their companies have had.

    The changes of name are returned separately, oldest first.
    """
    by_name = _ActionsByName(dict)
    renames = {}
    asked: set[str] = set()
    while names:
        asked.update(names)
        for action in market.actions(names, since - _PROCESSED_BEFORE, today + _PROCESSED_AFTER):
            if action["kind"] != "name_changes":
                by_name[_first_of(action, _SYMBOL_KEYS)][action["id"]] = action
            elif action["old_symbol"] != action["new_symbol"] and _day(action) <= today:
                renames[action["id"]] = action
        names = sorted({each[key] for each in renames.values() for key in ("old_symbol", "new_symbol")} - asked)
    return by_name, sorted(renames.values(), key=_day)


def _company_actions(name: str, renames: list[Action], by_name: _ActionsByName) -> Iterable[Action]:
    """Return the actions of the company that is called `name` now, under each name for as long as it had that name.

    An action from before the company took a name is another company's, unless its CUSIP shows otherwise.
    """
    actions = {}
    until = date.max
    while True:
        rename = next((each for each in reversed(renames) if each["new_symbol"] == name and _day(each) < until), None)
        for key, action in by_name[name].items():
            cusip = _first_of(action, _CUSIP_KEYS)
            is_ours = not rename or _day(action) >= _day(rename) or cusip in (rename["old_cusip"], rename["new_cusip"])
            if is_ours and _day(action) < until:
                actions[key] = action
        if rename is None:
            return actions.values()
        name = rename["old_symbol"]
        until = _day(rename)


def _first_of(action: Action, keys: Iterable[str]) -> Any:
    """Return the action's value for the first of these keys that it has, or None."""
    return next((action[key] for key in keys if key in action), None)


def _day(action: Action) -> date:
    """Return the day on which an action takes effect, which is its ex-date if it has one."""
    return date.fromisoformat(action.get("ex_date") or action.get("effective_date") or action["process_date"])
