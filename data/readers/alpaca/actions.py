"""From Alpaca's corporate actions to a symbol's splits, dividends and present name."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta

import numpy as np

from data.history import DIVIDEND, OPEN, SPLIT, Finding, History
from data.readers.alpaca.endpoints import Action, MarketData, well_formed

# Actions are found by the day on which they are processed, which for a dividend is the day it is paid.
_PROCESSED_BEFORE, _PROCESSED_AFTER = timedelta(days=30), timedelta(days=180)
_SUBJECTS = ("symbol", "source_symbol", "acquiree_symbol", "old_symbol")  # the key that says whose action it is
_CUSIPS = ("cusip", "source_cusip", "old_cusip")
_BOOKED = ("forward_splits", "reverse_splits", "stock_dividends", "cash_dividends", "spin_offs")


@dataclass
class CorporateActions:
    """Of one ticker, by ex-date, from `since` on."""

    name: str  # what Alpaca calls it now
    since: date
    splits: dict[date, float] = field(default_factory=dict)
    dividends: dict[date, float] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def applied(self, history: History) -> History:
        """With each on the first bar from its day on, in place of the old ones. In UTC a US session has one date."""
        values = history.values.copy()
        first = max(int(history.times.searchsorted(np.datetime64(self.since))), 1)  # the first bar has no holders
        values[DIVIDEND, first:], values[SPLIT, first:] = 0, 1
        for day in sorted({*self.splits, *self.dividends}):
            if first <= (row := history.times.searchsorted(np.datetime64(day))) < len(history):
                ratio = self.splits.get(day, 1.0)
                values[DIVIDEND, row] = values[DIVIDEND, row] / ratio + self.dividends.get(day, 0.0)
                values[SPLIT, row] *= ratio
        return history.with_rows(history.times, values)

    def note(self, kind: str, day: date, what: str) -> None:
        self.findings.append(Finding(kind, f"Alpaca {self.name}, {day}: {what}", np.datetime64(day, "us")))


def events_of(market: MarketData, held: Mapping[str, date], since: date, end: datetime) -> dict[str, CorporateActions]:
    """By name. `held` has the day from which each name is known to mean the same company, so as to follow renames."""
    today = end.date()
    by_name: dict[str, dict[str, tuple[str, Action]]] = {}
    renames: dict[str, Action] = {}
    wanted = list(held)
    with well_formed():
        while wanted:  # again for the other names that a company has had
            found = market.actions(wanted, since - _PROCESSED_BEFORE, today + _PROCESSED_AFTER)
            by_name |= {name: by_name.get(name, {}) for name in wanted}
            asked = set(wanted)
            for kind, action in found:
                if kind == "name_changes":
                    if action["old_symbol"] != action["new_symbol"] and _day(action) <= today:
                        renames[action["id"]] = action
                elif (subject := next((action[key] for key in _SUBJECTS if key in action), None)) in asked:
                    by_name[subject][action["id"]] = kind, action
            names = {each[key] for each in renames.values() for key in ("old_symbol", "new_symbol")}
            wanted = sorted(names - by_name.keys())
        changes = sorted(renames.values(), key=_day)
        everyone = {}
        for name, known_since in held.items():
            events = everyone[name] = _renamed(CorporateActions(name, since), changes, known_since)
            for kind, action in _own(events.name, changes, by_name):
                if since <= _day(action) <= today:
                    _book(events, kind, action, market, end)
    return everyone


def _renamed(events: CorporateActions, changes: list[Action], known_since: date) -> CorporateActions:
    """An earlier change may be that of another company, which left the name free."""
    for change in changes:
        if change["old_symbol"] == events.name and _day(change) >= known_since:
            events.note("renamed", _day(change), f"it now trades as {change['new_symbol']}, whose bars carry it on.")
            events.name, known_since = change["new_symbol"], _day(change)
    return events


def _own(
    name: str, changes: list[Action], by_name: Mapping[str, dict[str, tuple[str, Action]]]
) -> list[tuple[str, Action]]:
    """The actions of the company that has the name now, under each name for as long as it had it."""
    own, until = {}, date.max
    while True:
        change = next((each for each in reversed(changes) if each["new_symbol"] == name and _day(each) < until), None)
        for key, (kind, action) in by_name[name].items():
            cusip = next((action[each] for each in _CUSIPS if each in action), None)
            is_theirs = (
                not change or _day(action) >= _day(change) or cusip in (change["old_cusip"], change["new_cusip"])
            )
            if is_theirs and _day(action) < until:
                own[key] = kind, action
        if change is None:
            return list(own.values())
        name, until = change["old_symbol"], _day(change)


def _book(events: CorporateActions, kind: str, action: Action, market: MarketData, end: datetime) -> None:
    day = _day(action)
    if kind not in _BOOKED:
        events.note("corporate action", day, f"a {kind.removesuffix('s').replace('_', ' ')} is listed, and not booked.")
    elif kind == "cash_dividends":
        events.dividends[day] = events.dividends.get(day, 0.0) + _amount(action["rate"])
    elif kind == "spin_offs":
        _book_spin_off(events, action, market, end)
    else:
        ratio = 1 + action["rate"] if kind == "stock_dividends" else action["new_rate"] / action["old_rate"]
        events.splits[day] = events.splits.get(day, 1.0) * (_amount(ratio) or 1.0)


def _book_spin_off(events: CorporateActions, action: Action, market: MarketData, end: datetime) -> None:
    """The account holds only its own symbols, so it is paid what the new shares opened at."""
    day, child = _day(action), action["new_symbol"]
    start = datetime.combine(day, time(), UTC)
    bars = market.bars([child], "1Day", start, min(start + timedelta(days=1), end)).get(child)
    if not bars:
        events.note("spin-off unpaid", day, f"{child} is spun off, but has no price that day, so nothing is paid.")
        return
    value = _amount(bars.values[OPEN, 0] * action["new_rate"] / action["source_rate"])
    events.dividends[day] = events.dividends.get(day, 0.0) + value
    events.note("spin-off", day, f"{child} is spun off, and paid as {value:.2f} a share in cash.")


def _day(action: Action) -> date:
    return date.fromisoformat(action.get("ex_date") or action.get("effective_date") or action["process_date"])


def _amount(value: float) -> float:
    if not 0 <= value < math.inf:
        raise ValueError(f"a rate of {value}")
    return float(value)
