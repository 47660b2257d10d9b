"""Keep out of fills and books what a bar's own close, and the bars before it, contradict.

No later bar is used, so a backtest and a paper account judge alike. The close is the witness and is not judged:
without later bars, a wrong one cannot be told from a crash. All sizes here are logarithms of price ratios.
"""

import math
from dataclasses import replace

import numpy as np

from data.history import CLOSE, DAY, DIVIDEND, FIELDS, HIGH, LOW, OPEN, SPLIT, VOLUME, Finding, Floats, History, label
from data.quality.reconciler import COMMON_SPLITS, NEAR, is_about, is_large

_MEMORY = 20  # This many bars say how wild a symbol is.
_FAR = math.log(1.4)  # In a symbol that does not move at all, a price may lie this far beyond both closes.
_FLASH = math.log(1.25)  # A day's high and low may lie this much further, because a flash crash can set them.
_FAR_AT_FIRST = math.log(4)  # This is the room on a first day of trading.
_WILDEST = math.log(10)  # At most this is added to the room of a symbol that does move.
_FEW_TRADES = 100_000  # A surge in volume that is worth less money than this vouches for no price.
_SMALL_EVENT = 0.05  # An event of this size is lost in an ordinary day's move.
_LARGE_EVENT = 0.35  # An event of this size is lost in no symbol's moves.
_MATCH = 0.04  # A move must be this close to a mistyped event's true size to show it.
_OVERRULE = "--events listed books it as it is."


def screen(history: History, events: str | None = None) -> History:
    """Return the history without impossible opens, highs and lows, and without events that the price contradicts.

    If `events` is "listed", the user vouches for the events.
    """
    screening = _Screening(history)
    if events != "listed":
        screening.judge_events()
    screening.judge_prices()
    return replace(history, values=screening.values, findings=(*history.findings, *screening.findings))


class _Screening:
    def __init__(self, history: History) -> None:
        self.history = history
        self.values = history.values.copy()
        self.close = history.close
        self.before = np.append(self.close[:1], self.close[:-1])  # The first bar's own close stands in for the last.
        self.findings: list[Finding] = []

    def judge_events(self) -> None:
        large = (self.values[SPLIT] != 1) | (self.values[DIVIDEND] > _SMALL_EVENT * self.close)
        for row in (np.flatnonzero(large[1:]) + 1).tolist():
            self._judge_event(SPLIT, row)
            self._judge_event(DIVIDEND, row)

    def judge_prices(self) -> None:
        _, high, low, close, _, dividend, split = self.values
        rows = np.flatnonzero(high > low * math.exp(_FAR))  # The close is in the range, so no narrower bar can fail.
        if not len(rows):
            return
        expected = self.before[rows] / split[rows] / (1 + dividend[rows] / close[rows])
        prices = self.values[:CLOSE, rows]
        lower, upper = np.minimum(close[rows], expected), np.maximum(close[rows], expected)
        distances = np.log(np.maximum(prices / upper, lower / prices))
        far = distances.max(axis=0) > _FAR
        for row, beyond in zip(rows[far].tolist(), distances.T[far], strict=True):
            is_daily = self.history.times[row].astype(np.int64) % DAY == 0
            room = self._room(row)
            if beyond[OPEN] <= room and is_daily:
                room += _FLASH
            wrong = np.flatnonzero(beyond > room)
            if not len(wrong):
                continue
            bar = self.values[:, row]
            named = " and ".join(f"{FIELDS[field]} of {bar[field]:.7g}" for field in wrong)
            closes = f"a close of {close[row]:.7g}" + (f" after {self.before[row]:.7g}" if row else "")
            outcome = "Orders fill at the close instead." if OPEN in wrong else "No order fills at that price."
            self._report("impossible price", row, f"the {named} cannot go with {closes}. {outcome}")
            bar[wrong] = bar[CLOSE]
            bar[HIGH] = max(bar[HIGH], bar[OPEN])
            bar[LOW] = min(bar[LOW], bar[OPEN])

    def _room(self, row: int) -> float:
        """Return how far a price may lie beyond both this close and the last."""
        if row == 0:
            return _FAR_AT_FIRST
        *earlier, own = np.abs(self._returns(row - _MEMORY, row + 1)).tolist()
        usual = sorted([0, 0, *earlier])[-3]  # One wrong close makes two large moves, so take the third largest.
        return _FAR + min(max(own, usual), _WILDEST) + math.log(self._surge(row)) / 4

    def _surge(self, row: int) -> float:
        """Return this bar's volume as a multiple of the usual one, or 1 if it vouches for nothing."""
        volume = self.values[VOLUME, row]
        earlier = self.values[VOLUME, max(row - _MEMORY, 0) : row]
        earlier = earlier[earlier > 0]
        if len(earlier) and volume * self.close[row] >= _FEW_TRADES:
            return max(float(volume / np.median(earlier)), 1)
        return 1

    def _judge_event(self, field: int, row: int) -> None:
        listed = float(self.values[field, row])
        size = self._size(field, listed, row)
        earlier = self._returns(row - _MEMORY, row)
        usual = min(max(_SMALL_EVENT, 2 * float(np.abs(earlier).max())), _LARGE_EVENT)
        to_open, to_close = self._moves(row)
        if min(abs(size), abs(to_open), abs(to_close)) <= usual:
            return
        name = f"dividend of {listed:.7g}" if field == DIVIDEND else f"{listed:.7g}-for-1 split"
        cause = f"because the close goes from {self.before[row]:.7g} to {self.close[row]:.7g}"
        kind = f"impossible {FIELDS[field]}"
        fall = size - to_close  # This is how far the price itself fell, without the event.
        if (meant := self._meant(field, row, fall, usual)) is not None:
            self.values[field, row] = meant
            self._report(kind, row, f"the {name} is booked as {meant:.7g}, {cause}. {_OVERRULE}")
            return
        # A split and a crash do come together. A price that soars as it pays out much of itself does not.
        needed = 1 / 2 if field == DIVIDEND and size > _LARGE_EVENT else 1 / 3
        shown = 1 - min(to_open / size, to_close / size)
        if shown > needed:
            if shown < 1 / 2:
                self._report("doubtful event", row, f"the {name} is booked, though the price shows under half of it.")
            return
        earlier_row = row - min(NEAR, row) + int(np.abs(earlier[-NEAR:] + size).argmin())
        if _shows(to_close, size) and _shows(-earlier[earlier_row - row], size):
            moved = label(self.history.times[earlier_row])
            message = f"the {name} is booked here, but the price showed it on {moved}. Trades and stops in between"
            self._report("late event", row, f"{message} meet two false moves: list it on that day.")
            return
        self.values[field, row] = 1.0 if field == SPLIT else 0.0
        self._report(kind, row, f"the {name} is not booked, {cause}. {_OVERRULE}")
        self._book_when_shown(field, listed, name, row, usual)

    def _meant(self, field: int, row: int, fall: float, usual: float) -> float | None:
        """Return the true size of an event that is mistyped or in other units, if the price's fall shows just that."""
        listed = float(self.values[field, row])
        for value in (1 / listed, *COMMON_SPLITS) if field == SPLIT else (listed / 100, listed / 10):
            size = self._size(field, value, row)
            if abs(size) > 2 * usual and is_large(math.exp(size)) and abs(size - fall) < _MATCH:
                return value
        return None

    def _book_when_shown(self, field: int, listed: float, name: str, row: int, usual: float) -> None:
        """An event that was listed too early goes on the bar whose price shows it, judged when that bar comes."""
        room = usual / 2 if field == DIVIDEND else usual  # An unrelated fall must least of all bring in cash.
        for later in range(row + 1, min(row + 1 + NEAR, len(self.history))):
            size = self._size(field, listed, later)
            is_free = self.values[SPLIT, later] == 1 and self.values[DIVIDEND, later] == 0
            if is_free and any(_shows(-move, size) and abs(move + size) < room for move in self._moves(later)):
                self.values[field, later] = listed
                self._report("moved event", later, f"the price now shows the {name} listed earlier, so it is booked.")
                return

    def _size(self, field: int, value: float, row: int) -> float:
        return math.log(value) if field == SPLIT else math.log1p(value / self.close[row])

    def _moves(self, row: int) -> tuple[float, float]:
        """Return the moves from the close before to this open and to this close, with the bar's events."""
        to_close = float(self._returns(row, row + 1)[0])
        return to_close + math.log(self.values[OPEN, row] / self.close[row]), to_close

    def _returns(self, start: int, stop: int) -> Floats:
        """Return the moves from close to close into these rows, with the events that are booked so far."""
        rows = slice(max(start, 0), stop)
        worth = self.values[SPLIT, rows] * (self.close[rows] + self.values[DIVIDEND, rows])
        returns: Floats = np.log(worth / self.before[rows])
        if start <= 0:
            returns[0] = 0
        return returns

    def _report(self, kind: str, row: int, what: str) -> None:
        time = self.history.times[row]
        self.findings.append(Finding(kind, f"{self.history.provenance.source}, {label(time)}: {what}", time))


def _shows(move: float, size: float) -> bool:
    return is_about(math.exp(move), math.exp(size))
