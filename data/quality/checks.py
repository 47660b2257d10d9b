"""What looks wrong in a history. It is reported and never repaired: stocks do sometimes halve."""

import math

import numpy as np

from data.history import DAY, Finding, Floats, History, label

_NEAR = 10  # bars between a listed split and a jump that is blamed on it
_SMALLEST = math.log(1.22)  # a smaller split is lost in ordinary moves
_LONGEST_BREAK = 7 * DAY


def suspect(history: History, newest: int = 1) -> list[Finding]:
    """Reasons not to trade on the `newest` bars: a jump into one of them that looks like a vendor's error."""
    if len(history) < 2:
        return []
    since = history.times[max(len(history) - newest, 0)]
    found = jumps(history[-newest - _NEAR - 1 :])
    return [jump for jump in found if jump.kind != "spike" and jump.time is not None and jump.time >= since]


def jumps(history: History) -> list[Finding]:
    """Moves, after events, the size of a split or of a mix-up between pounds and pence, and lone spikes."""
    close, times, split = history.close, history.times, history.column("split")
    moves = close[1:] / close[:-1] * history.growth[1:]
    rows = ((moves > math.exp(_SMALLEST)) | (moves < math.exp(-_SMALLEST))).nonzero()[0] + 1
    if not len(rows):
        return []
    listed = [(int(row), float(split[row])) for row in (split != 1).nonzero()[0]]
    listed += [
        (int(times.searchsorted(time)), ratio)
        for time, ratio in history.provenance.past_splits
        if times[0] <= time <= times[-1]
    ]
    found = []
    for row, move in zip(rows.tolist(), moves[rows - 1].tolist(), strict=True):
        size = max(move, 1 / move)
        near = [ratio for at, ratio in listed if abs(at - row) <= _NEAR and _same_size(move, ratio)]
        if near:
            kind, like = "split not applied", f"the {near[0]:g}-for-1 split listed near it was not applied rightly"
        elif 70 < size < 140:
            kind, like = "100x", "prices are 100 times off on one side of it"
        elif size > 1.8 or abs(move * 1.5 - 1) < 0.015:
            kind, like = "jump", "there was a split that is not listed"
            if split[row] != 1:
                like = "the split listed that day were of another size"
        elif _is_spike(moves, row - 1):
            kind, like = "spike", "that close were wrong, for the next bar takes it back"
        else:
            continue
        change = f"{move - 1:+.0%}" if size < 10 else f"by a factor of {move:.3g}"
        message = f"{history.provenance.source or 'The price'} moves {change} on {label(times[row])}, as if {like}."
        found.append(Finding(kind, message, times[row]))
    return found


def examine(history: History) -> list[Finding]:
    """Everything found when the history was read, and everything that looks wrong in it."""
    return [*history.findings, *jumps(history), *_gaps(history), *_idle(history)]


def _is_spike(moves: Floats, at: int) -> bool:
    """A move that the next one undoes, and that dwarfs all the others around it."""
    size = abs(math.log(moves[at]))
    if at + 1 == len(moves) or abs(math.log(moves[at] * moves[at + 1])) > size / 5:
        return False
    around = np.concatenate((moves[max(at - _NEAR, 0) : at], moves[at + 2 : at + 2 + _NEAR]))
    return bool((np.abs(np.log(around)) < size / 4).all())


def _same_size(move: float, ratio: float) -> bool:
    """In either direction, because vendors also apply a split twice, or to stray rows."""
    size = abs(math.log(ratio))
    return size > _SMALLEST and abs(abs(math.log(move)) / size - 1) < (0.35 if size > 1 else 0.15)


def _gaps(history: History) -> list[Finding]:
    steps = np.diff(history.times).view(np.int64)
    if not len(steps):
        return []
    usual = float(np.median(steps))
    missing = steps > max(_LONGEST_BREAK, 1.5 * usual)
    if history.intraday:
        missing |= (steps > 1.5 * usual) & (np.diff(history.times.view(np.int64) // DAY) == 0)
    if not missing.any():
        return []
    row = int(np.argmax(steps * missing))
    message = (
        f"{history.provenance.source} has gaps ({missing.sum():,}); the longest is from "
        f"{label(history.times[row])} to {label(history.times[row + 1])}."
    )
    return [Finding("gap", message, history.times[np.flatnonzero(missing)[-1] + 1])]


def _idle(history: History) -> list[Finding]:
    idle = history.times[history.column("volume") == 0]
    if not len(idle):
        return []
    message = (
        f"{history.provenance.source} has zero volume on {len(idle):,} of {len(history):,} bars, "
        f"last on {label(idle[-1])}."
    )
    return [Finding("zero volume", message, idle[-1])]
