"""Remove the opens, highs, lows and events that a bar's own close and the bars before it contradict.

No later bar is used, so a backtest and a paper account judge alike. The close itself is never changed, because without
later bars a wrong one cannot be told from a crash. All sizes and moves here are logarithms of price ratios.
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
_MATCH = 0.04  # A move must be this close to a mistyped event's true size to show it.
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
        self.before = np.append(self.close[:1], self.close[:-1])  # This is the close before each bar but the first.
        self.findings = list(history.findings)

    def judge_events(self) -> None:
        """Correct, move or remove each split and large dividend that the price does not show."""
        large = (self.values[SPLIT] != 1) | (self.values[DIVIDEND] > _SMALL_EVENT * self.close)
        for row in (np.flatnonzero(large[1:]) + 1).tolist():
            self._judge_event(SPLIT, row)
            self._judge_event(DIVIDEND, row)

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
        """Return how far a price may lie beyond both this close and the last. Wild or busy trading widens the limit."""
        if row == 0:
            return _FAR_AT_FIRST
        *earlier, own = np.abs(self._recent_moves(row))
        usual = sorted([0, 0, *earlier])[-3]  # One wrong close makes two large moves, so take the third largest.
        return float(_FAR + min(max(own, usual), _WILDEST) + math.log(self._volume_surge(row)) / 4)

    def _volume_surge(self, row: int) -> float:
        """Return this bar's volume as a multiple of the recent median, or 1 if it is lower or worth little money."""
        volume = self.values[VOLUME, row]
        earlier = self.values[VOLUME, :row][-_MEMORY:]
        earlier = earlier[earlier > 0]
        if len(earlier) and volume * self.close[row] >= _FEW_TRADES:
            return max(float(volume / np.median(earlier)), 1)
        return 1

    def _judge_event(self, field: int, row: int) -> None:
        """Check a row's SPLIT or DIVIDEND against the price. If the price contradicts it, mend it with a finding."""
        listed = self.values[field, row]
        size = self._event_size(field, listed, row)
        earlier = self._recent_moves(row)[:-1]
        usual = np.clip(2 * np.abs(earlier).max(), _SMALL_EVENT, _LARGE_EVENT)
        to_open, to_close = self._moves_into(row)
        if min(abs(size), abs(to_open), abs(to_close)) <= usual:
            return
        name = f"dividend of {listed:.7g}" if field == DIVIDEND else f"{listed:.7g}-for-1 split"
        cause = f"because the close goes from {self.before[row]:.7g} to {self.close[row]:.7g}. {_OVERRULE}"
        kind = f"impossible {FIELDS[field]}"
        fall = size - to_close  # This is how far the price itself fell, without the event.
        if meant := self._intended_event(field, row, fall, usual):
            self.values[field, row] = meant
            self._report(kind, row, f"the {name} is booked as {meant:.7g}, {cause}")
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
            moved = label(self.bars.times[earlier_row])
            message = f"the {name} is booked here, but the price showed it on {moved}. Trades and stops in between"
            self._report("late event", row, f"{message} meet two false moves: list it on that day.")
            return
        self.values[field, row] = 1.0 if field == SPLIT else 0.0
        self._report(kind, row, f"the {name} is not booked, {cause}")
        self._book_when_shown(field, listed, name, row, usual)

    def _intended_event(self, field: int, row: int, fall: float, usual: float) -> float | None:
        """Return the true value of an event that is mistyped or in other units, if the price's `fall` matches one."""
        listed = self.values[field, row]
        for value in (1 / listed, *COMMON_SPLITS) if field == SPLIT else (listed / 100, listed / 10):
            size = self._event_size(field, value, row)
            if abs(size) > 2 * usual and is_large(math.exp(size)) and abs(size - fall) < _MATCH:
                return value
        return None

    def _book_when_shown(self, field: int, listed: float, name: str, row: int, usual: float) -> None:
        """Book an event that was listed too early on the first of the next few bars whose price shows it, if any."""
        room = usual / 2 if field == DIVIDEND else usual  # An unrelated fall must not be paid out as cash.
        for later in range(len(self.close))[row + 1 : row + 1 + NEAR]:
            size = self._event_size(field, listed, later)
            is_free = self.values[SPLIT, later] == 1 and self.values[DIVIDEND, later] == 0
            if is_free and any(_shows(-move, size) and abs(move + size) < room for move in self._moves_into(later)):
                self.values[field, later] = listed
                self._report("moved event", later, f"the price now shows the {name} listed earlier, so it is booked.")
                return

    def _event_size(self, field: int, value: float, row: int) -> float:
        """Return the fall in price that a SPLIT or DIVIDEND of this value would cause on a row."""
        return math.log(value) if field == SPLIT else math.log1p(value / self.close[row])

    def _moves_into(self, row: int) -> tuple[float, float]:
        """Return a holder's moves from the close before to this row's open and to its close, with the row's events."""
        to_close = self._recent_moves(row)[-1]
        return to_close + math.log(self.values[OPEN, row] / self.close[row]), to_close

    def _recent_moves(self, row: int) -> Floats:
        """Return a holder's moves from close to close, with the events booked so far. The last is into `row`."""
        rows = slice(max(row - _MEMORY, 0), row + 1)
        moves: Floats = np.log(self.bars[rows].growth * self.close[rows] / self.before[rows])
        if row <= _MEMORY:
            moves[0] = 0  # The first bar has no close before it.
        return moves

    def _report(self, kind: str, row: int, what: str) -> None:
        """Add a finding that names the source and the row's time."""
        time = self.bars.times[row]
        self.findings.append(Finding(kind, f"{self.bars.provenance.source}, {label(time)}: {what}", time))


def _shows(move: float, size: float) -> bool:
    """Whether a move is much nearer to an event's size than to no move at all. Both are logarithms."""
    return is_about(math.exp(move), math.exp(size))
