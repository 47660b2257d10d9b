"""Mend the opens, highs, lows and events that the closes contradict.

A bar is judged by its own close and the bars before it, so a backtest and a paper account judge alike. Only an event
that is listed on the wrong bar changes another: it moves to the bar whose price shows it. The close is never changed,
because without later bars a wrong one cannot be told from a crash. Sizes and moves are logarithms of price ratios.
"""

import math
from dataclasses import replace

import numpy as np

from data.history import CLOSE, DIVIDEND, FIELDS, HIGH, LOW, OPEN, SPLIT, VOLUME, Finding, Floats, History, label
from data.quality.reconciler import COMMON_SPLITS, NEAR, is_about, is_large

_MEMORY = 20  # A symbol's usual moves and volume are judged from this many earlier bars.
_FAR = math.log(1.4)  # In a symbol that does not move at all, a price may lie this far beyond both closes.
_FLASH = math.log(1.25)  # A day's high and low may lie this much further, because a flash crash can set them.
_FAR_AT_FIRST = math.log(4)  # On a symbol's first bar, a price may lie this far from the close.
_WILDEST = math.log(10)  # A symbol's own moves widen the limit on its prices by at most this.
_FEW_TRADES = 100_000  # A surge in volume that is worth less money than this does not widen that limit.
_SMALL_EVENT = 0.05  # An event of this size is lost in an ordinary day's move.
_LARGE_EVENT = 0.35  # An event of this size must show in the price of even the wildest symbol.
_LEAST_SHOWN = 1 / 3  # A price that moves by no more than this share of an event does not show it.
_LEAST_MOVED = 0.01  # A smaller event than this stays on the bar that lists it.
_MATCH = 0.04  # A move must be this close to a mistyped event's true size to show it.
_NO_EVENT = {SPLIT: 1.0, DIVIDEND: 0.0}
_OVERRULE = "--events listed books it as it is."


def screen(history: History, events: str | None = None) -> History:
    """Return the history without impossible opens, highs and lows, and without events that the price contradicts.

    If `events` is "listed", the user vouches for the events, and they stay as they are.
    """
    screening = _Screening(history)
    if events != "listed":
        screening.judge_events()
    screening.judge_prices()
    return replace(screening.bars, findings=tuple(screening.findings))


class _Screening:
    """A copy of a history that is being mended, with the findings so far."""

    def __init__(self, history: History) -> None:
        self.values = history.values.copy()
        self.bars = replace(history, values=self.values)
        self.close = history.close
        self.before = np.append(self.close[:1], self.close[:-1])  # The first bar's own close stands in for the last.
        self.findings = list(history.findings)

    def judge_events(self) -> None:
        """Correct, move or remove each split and large dividend that the price does not show."""
        large = (self.values[SPLIT] != 1) | (self.values[DIVIDEND] > _SMALL_EVENT * self.close)
        for row in np.flatnonzero(large).tolist():
            for field, no_event in _NO_EVENT.items():
                if self.values[field, row] != no_event and not self._move_if_misdated(field, row) and row > 0:
                    self._judge_event(field, row)

    def judge_prices(self) -> None:
        """Replace each open, high or low that lies too far beyond both its bar's close and the close before."""
        # The close is within the bar's range, so only a wide bar can have a price that is far from it.
        rows = np.flatnonzero(self.values[HIGH] > self.values[LOW] * math.exp(_FAR))
        wide = self.bars[rows]
        closes = np.array([wide.close, self.before[rows] / wide.growth])
        prices = wide.values[:CLOSE]
        distances = np.log(np.maximum(prices / closes.max(axis=0), closes.min(axis=0) / prices))
        is_far = distances.max(axis=0) > _FAR
        for row, distance in zip(rows[is_far], distances.T[is_far], strict=True):
            limit = self._price_limit(row)
            if distance[OPEN] <= limit and not wide.intraday:
                limit += _FLASH
            wrong = np.flatnonzero(distance > limit)
            if not len(wrong):
                continue
            bar = self.values[:, row]
            named = " and ".join(f"{FIELDS[field]} of {bar[field]:.7g}" for field in wrong)
            after = f" after {self.before[row]:.7g}" if row else ""
            outcome = "Orders fill at the close instead." if OPEN in wrong else "No order fills at that price."
            what = f"the {named} cannot go with a close of {bar[CLOSE]:.7g}{after}. {outcome}"
            self._report("impossible price", row, what)
            bar[wrong] = bar[CLOSE]
            bar[HIGH] = max(bar[HIGH], bar[OPEN])
            bar[LOW] = min(bar[LOW], bar[OPEN])

    def _price_limit(self, row: int) -> float:
        """Return how far an open, high or low may lie beyond this close and the last one before it counts as wrong.

        The limit is the logarithm of a price ratio. Wild or busy trading widens it.
        """
        if row == 0:
            return _FAR_AT_FIRST
        *earlier, own = np.abs(self._recent_moves(row))
        usual = sorted([0, 0, *earlier])[-3]  # One wrong close makes two large moves, so take the third largest.
        return float(_FAR + min(max(own, usual), _WILDEST) + math.log(self._volume_surge(row)) / 4)

    def _volume_surge(self, row: int) -> float:
        """Return this bar's volume as a multiple of the recent median, since heavy trading makes a wild price credible.

        The result is 1 if the volume is lower than usual or is worth little money.
        """
        volume = self.values[VOLUME, row]
        earlier = self.values[VOLUME, :row][-_MEMORY:]
        earlier = earlier[earlier > 0]
        if len(earlier) and volume * self.close[row] >= _FEW_TRADES:
            return max(float(volume / np.median(earlier)), 1)
        return 1

    def _move_if_misdated(self, field: int, row: int) -> bool:
        """Move a row's SPLIT or DIVIDEND to a nearby bar, if that bar's price shows it and the row's own does not.

        Return whether it was moved.
        """
        listed = self.values[field, row]
        size = self._event_size(field, listed, row)
        if abs(size) < _LEAST_MOVED or self._share_shown(row, size) > _LEAST_SHOWN:
            return False
        near = range(max(row - NEAR, 1), min(row + NEAR + 1, len(self.close)))
        showing = [other for other in near if other != row and self._shows_event_of(other, field, row)]
        if not showing:
            return False
        shown_on = min(showing, key=lambda other: abs(other - row))
        self.values[field, row] = _NO_EVENT[field]
        combine = np.multiply if field == SPLIT else np.add
        self.values[field, shown_on] = combine(self.values[field, shown_on], listed)
        times = self.bars.times
        what = f"the {_event_name(field, listed)} listed on {label(times[row])} is booked on {label(times[shown_on])}"
        self._report("moved event", max(row, shown_on), f"{what}, where the price shows it. {_OVERRULE}")
        return True

    def _shows_event_of(self, row: int, field: int, listed_on: int) -> bool:
        """Whether the price falls on `row` by the SPLIT or DIVIDEND that is listed on another, and not by chance."""
        has_past_split = self.bars.times[row] in dict(self.bars.provenance.past_splits)
        if has_past_split or abs(math.log(self.bars[row : row + 1].growth.item())) > _SMALL_EVENT:
            return False  # The row's own event may be the cause of its move.
        size = self._event_size(field, self.values[field, listed_on], row)
        last = max(row, listed_on)
        moves = self._recent_moves(last)[::-1]
        fall = -min(self._moves_into(row), key=lambda move: abs(move + size))
        moves[[last - row, last - listed_on]] = 0
        # A fall that is taken back before the event's date was a wrong close.
        if not _shows(fall, size) or any(_shows(move, size) for move in moves[: last - row]):
            return False
        usual = np.sort(np.abs(moves))[-2]  # The largest of the other moves may be another misdated event.
        if field == DIVIDEND and abs(fall - size) > max(usual, _SMALL_EVENT / 2):
            return False  # An unrelated fall must not be paid out as cash.
        return bool(abs(size) > min(3 * usual, _LARGE_EVENT))

    def _judge_event(self, field: int, row: int) -> None:
        """Check a row's SPLIT or DIVIDEND against the price. If the price contradicts it, mend it with a finding."""
        listed = self.values[field, row]
        size = self._event_size(field, listed, row)
        earlier = self._recent_moves(row)[:-1]
        usual = np.clip(2 * np.abs(earlier).max(), _SMALL_EVENT, _LARGE_EVENT)
        to_open, to_close = self._moves_into(row)
        if min(abs(size), abs(to_open), abs(to_close)) <= usual:
            return
        name = _event_name(field, listed)
        cause = f"because the close goes from {self.before[row]:.7g} to {self.close[row]:.7g}. {_OVERRULE}"
        kind = f"impossible {FIELDS[field]}"
        fall = size - to_close  # This is how far the price itself fell, without the event.
        if meant := self._intended_event(field, row, fall, usual):
            self.values[field, row] = meant
            self._report(kind, row, f"the {name} is booked as {meant:.7g}, {cause}")
            return
        # A split and a crash do come together. A price that soars as it pays out much of itself does not.
        needed = 1 / 2 if field == DIVIDEND and size > _LARGE_EVENT else _LEAST_SHOWN
        shown = self._share_shown(row, size)
        if shown > needed:
            if shown < 1 / 2:
                self._report("doubtful event", row, f"the {name} is booked, though the price shows under half of it.")
            return
        self.values[field, row] = _NO_EVENT[field]
        self._report(kind, row, f"the {name} is not booked, {cause}")

    def _intended_event(self, field: int, row: int, fall: float, usual: float) -> float | None:
        """Return the true value of an event that is mistyped or in other units, if the price's `fall` matches one."""
        listed = self.values[field, row]
        for value in (1 / listed, *COMMON_SPLITS) if field == SPLIT else (listed / 100, listed / 10):
            size = self._event_size(field, value, row)
            if abs(size) > 2 * usual and is_large(math.exp(size)) and abs(size - fall) < _MATCH:
                return value
        return None

    def _event_size(self, field: int, value: float, row: int) -> float:
        """Return the fall in price that a SPLIT or DIVIDEND of this value would cause on a row."""
        return math.log(value) if field == SPLIT else math.log1p(value / self.close[row])

    def _share_shown(self, row: int, size: float) -> float:
        """Return how much of a row's split or dividend shows in its open or close: 1 for all of it, and 0 for none.

        `size` is the fall in the logarithm of the price that the event should cause.
        """
        return 1 - min(move / size for move in self._moves_into(row))

    def _moves_into(self, row: int) -> tuple[float, float]:
        """Return a holder's moves from the close before to this row's open and to its close, with the row's events."""
        to_close = self._recent_moves(row)[-1]
        return to_close + math.log(self.values[OPEN, row] / self.close[row]), to_close

    def _recent_moves(self, row: int) -> Floats:
        """Return a holder's moves from close to close, with the events booked so far. The last is into `row`."""
        rows = slice(max(row - _MEMORY, 0), row + 1)
        moves: Floats = np.log(self.bars[rows].growth * self.close[rows] / self.before[rows])
        if 0 < row <= _MEMORY:
            moves[0] = 0  # An event on the first bar says nothing of how the symbol usually moves.
        return moves

    def _report(self, kind: str, row: int, what: str) -> None:
        """Add a finding that names the source and the row's time."""
        time = self.bars.times[row]
        self.findings.append(Finding(kind, f"{self.bars.provenance.source}, {label(time)}: {what}", time))


def _event_name(field: int, value: float) -> str:
    """Describe a SPLIT or DIVIDEND for a message, as in "2-for-1 split"."""
    return f"dividend of {value:.7g}" if field == DIVIDEND else f"{value:.7g}-for-1 split"


def _shows(move: float, size: float) -> bool:
    """Whether a move is much nearer to an event's size than to no move at all. Both are logarithms."""
    return is_about(math.exp(move), math.exp(size))
