"""Keep out of fills and books what a bar's own close, and the bars before it, contradict.

No later bar is used, so a backtest and a paper account judge alike. The close is the witness and is not judged:
without later bars, a wrong one cannot be told from a crash. All sizes here are logarithms of price ratios.
"""

import math
import statistics
from dataclasses import replace
from typing import Any

import numpy as np

from data.history import CLOSE, DAY, DIVIDEND, FIELDS, HIGH, LOW, OPEN, SPLIT, VOLUME, Finding, Floats, History, label

_MEMORY = 20  # bars that say how wild a symbol is
_NEAR = 10  # bars by which a vendor can misdate an event
_FAR = math.log(1.4)  # beyond both this close and the last, in a symbol that does not move at all
_FLASH = math.log(1.25)  # more for a day's high and low, which a flash crash can set
_FAR_AT_FIRST = math.log(4)  # on a first day of trading
_WILDEST = math.log(10)  # the most that is added for a symbol that does move
_FEW_TRADES = 100_000  # in money: a surge in less than this vouches for nothing
_SMALL_EVENT = 0.05  # is lost in an ordinary day's move
_MATCH = 0.04  # between a move and the event that was meant
_LARGE_EVENT = 0.35  # is lost in none
_COMMON_SPLITS = (1.5, 2.0, 3.0, 4.0, 5.0, 10.0)
_OVERRULE = "--events listed books it as it is."


def screen(history: History, events: str | None = None) -> History:
    """Without impossible opens, highs and lows, and without events that the price does not bear out.

    If `events` is "listed", the user vouches for them.
    """
    if not len(history):
        return history
    screened = _Screening(history)
    if events != "listed":
        screened.judge_events()
    screened.judge_prices()
    if not screened.findings:
        return history
    return replace(history, values=screened.values, findings=(*history.findings, *screened.findings))


class _Screening:
    def __init__(self, history: History) -> None:
        self.history, self.values = history, history.values
        self.findings: list[Finding] = []

    def judge_events(self) -> None:
        large = (self.values[SPLIT] != 1) | (self.values[DIVIDEND] > _SMALL_EVENT * self.values[CLOSE])
        large[0] = False  # no close comes before it
        for row in large.nonzero()[0].tolist():
            self._judge_event(SPLIT, row)
            self._judge_event(DIVIDEND, row)

    def judge_prices(self) -> None:
        _, high, low, close, _, dividend, split = self.values
        rows = (high > low * math.exp(_FAR)).nonzero()[0]  # the close is in the range, so no narrower bar can fail
        if not len(rows):
            return
        expected = self._before(rows) / split[rows] / (1 + dividend[rows] / close[rows])
        prices = self.values[:CLOSE, rows]
        lower, upper = np.minimum(close[rows], expected), np.maximum(close[rows], expected)
        distances = np.log(np.maximum(prices / upper, lower / prices))
        far = distances.max(axis=0) > _FAR
        for row, beyond in zip(rows[far].tolist(), distances.T[far], strict=True):
            is_daily = self.history.times[row].astype(np.int64) % DAY == 0
            room = self._room(row)
            if beyond[OPEN] <= room and is_daily:
                room += _FLASH
            wrong = [k for k in (OPEN, HIGH, LOW) if beyond[k] > room]
            if not wrong:
                continue
            named = " and ".join(f"{FIELDS[k]} of {self.values[k, row]:.7g}" for k in wrong)
            closes = f"a close of {close[row]:.7g}" + (f" after {self._before(row):.7g}" if row else "")
            outcome = "Orders fill at the close instead." if OPEN in wrong else "No order fills at that price."
            self._report("impossible price", row, f"the {named} cannot go with {closes}. {outcome}")
            if OPEN in wrong:
                self._set(OPEN, row, close[row])
            if HIGH in wrong:
                self._set(HIGH, row, max(self.values[OPEN, row], close[row]))
            if LOW in wrong:
                self._set(LOW, row, min(self.values[OPEN, row], close[row]))

    def _set(self, field: int, row: int, value: float) -> None:
        if self.values is self.history.values:
            self.values = self.values.copy()
        self.values[field, row] = value

    def _before(self, rows: Any) -> Any:
        """The close before each of these rows; for the first, its own."""
        return self.values[CLOSE, np.maximum(rows - 1, 0)]

    def _room(self, row: int) -> float:
        """How far a price may lie beyond both this close and the last."""
        if row == 0:
            return _FAR_AT_FIRST
        *earlier, own = np.abs(self._returns(row - _MEMORY, row + 1)).tolist()
        usual = sorted([0, 0, *earlier])[-3]  # one wrong close makes two large moves
        return _FAR + min(max(own, usual), _WILDEST) + math.log(self._surge(row)) / 4

    def _surge(self, row: int) -> float:
        """How many times the usual volume vouches for this bar's prices; 1 if nothing does."""
        volumes = self.values[VOLUME, max(row - _MEMORY, 0) : row]
        volumes, volume = volumes[volumes > 0], self.values[VOLUME, row]
        if len(volumes) and volume * self.values[CLOSE, row] >= _FEW_TRADES:
            return max(float(volume / statistics.median(volumes.tolist())), 1)
        return 1

    def _judge_event(self, field: int, row: int) -> None:
        listed = float(self.values[field, row])
        size = self._size(field, listed, row)
        if abs(size) <= _SMALL_EVENT:
            return
        earlier = self._returns(row - _MEMORY, row)
        usual = min(max(_SMALL_EVENT, 2 * float(np.abs(earlier).max())), _LARGE_EVENT)
        moves = self._moves(row)
        if min(abs(size), *map(abs, moves)) <= usual:
            return
        name = f"dividend of {listed:.7g}" if field == DIVIDEND else f"{listed:.7g}-for-1 split"
        cause = f"because the close goes from {self._before(row):.7g} to {self.values[CLOSE, row]:.7g}"
        kind = f"impossible {FIELDS[field]}"
        if (meant := self._meant(field, listed, row, moves[1] - size, usual)) is not None:
            self._set(field, row, meant)
            self._report(kind, row, f"the {name} is booked as {meant:.7g}, {cause}. {_OVERRULE}")
            return
        # A split and a crash do come together. A price that soars as it pays out much of itself does not.
        needed = 1 / 2 if field == DIVIDEND and size > _LARGE_EVENT else 1 / 3
        shown = max(1 - move / size for move in moves)
        if shown > needed:
            if shown < 1 / 2:
                self._report("doubtful event", row, f"the {name} is booked, though the price shows under half of it.")
            return
        misfits = np.abs(earlier[-_NEAR:] + size)
        if abs(moves[1] - size) < abs(size) / 4 and misfits.min() < abs(size) / 4:
            moved = label(self.history.times[row - len(misfits) + int(misfits.argmin())])
            message = f"the {name} is booked here, but the price showed it on {moved}. Trades and stops in between"
            self._report("late event", row, f"{message} meet two false moves: list it on that day.")
            return
        self._set(field, row, 1.0 if field == SPLIT else 0.0)
        self._report(kind, row, f"the {name} is not booked, {cause}. {_OVERRULE}")
        self._book_when_shown(field, listed, name, row, usual)

    def _meant(self, field: int, listed: float, row: int, move: float, usual: float) -> float | None:
        """What was meant by an event that is mistyped or in other units, if the price's `move` shows just that."""
        values = (1 / listed, *_COMMON_SPLITS) if field == SPLIT else (listed / 100, listed / 10)
        for value in values:
            size = self._size(field, value, row)
            if abs(size) > max(2 * usual, 4 * _MATCH) and abs(move + size) < _MATCH:
                return value
        return None

    def _book_when_shown(self, field: int, listed: float, name: str, row: int, usual: float) -> None:
        """An event that was listed too early goes on the bar whose price shows it, judged when that bar comes."""
        for later in range(row + 1, min(row + 1 + _NEAR, len(self.history))):
            size = self._size(field, listed, later)
            is_free = self.values[SPLIT, later] == 1 and self.values[DIVIDEND, later] == 0
            # An unrelated fall must not pass for it, and least of all bring in cash.
            room = min(abs(size) / 4, usual / 2 if field == DIVIDEND else usual)
            if is_free and any(abs(move + size) < room for move in self._moves(later)):
                self._set(field, later, listed)
                self._report("moved event", later, f"the price now shows the {name} listed earlier, so it is booked.")
                return

    def _size(self, field: int, value: float, row: int) -> float:
        return math.log(value) if field == SPLIT else math.log1p(value / self.values[CLOSE, row])

    def _moves(self, row: int) -> tuple[float, float]:
        """From the close before to this open and to this close, with the bar's events."""
        to_close = float(self._returns(row, row + 1)[0])
        return to_close + math.log(self.values[OPEN, row] / self.values[CLOSE, row]), to_close

    def _returns(self, start: int, stop: int) -> Floats:
        """From close to close, with the events that have passed."""
        rows = np.arange(max(start, 0), stop)
        values = self.values[:, rows]
        returns: Floats = np.log(values[SPLIT] * (values[CLOSE] + values[DIVIDEND]) / self._before(rows))
        if start <= 0:
            returns[0] = 0
        return returns

    def _report(self, kind: str, row: int, what: str) -> None:
        time = self.history.times[row]
        self.findings.append(Finding(kind, f"{self.history.provenance.source}, {label(time)}: {what}", time))
