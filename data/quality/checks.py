"""What looks wrong in a history. It is reported and never repaired: stocks do sometimes halve."""

import math

import numpy as np

from data.history import DAY, Finding, Floats, History, label
from data.quality.reconciler import LEAST_SPLIT, NEAR, StepKind, reconcile

_LONGEST_BREAK = 7 * DAY


def suspect(history: History, newest: int = 1) -> list[Finding]:
    """Reasons not to trade on the `newest` bars: a jump into one of them that looks like a vendor's error."""
    if len(history) < 2:
        return []
    since = history.times[max(len(history) - newest, 0)]
    found = jumps(history[-newest - NEAR - 1 :])
    return [jump for jump in found if jump.kind != "spike" and jump.time is not None and jump.time >= since]


def jumps(history: History) -> list[Finding]:
    """Find the moves that the listed events leave unexplained and that do not look like the market's."""
    close, times, split = history.close, history.times, history.column("split")
    moves = close[1:] / close[:-1] * history.growth[1:]
    rows = np.flatnonzero((moves > LEAST_SPLIT) | (moves < 1 / LEAST_SPLIT)) + 1
    if not len(rows):
        return []
    listed = [(row, float(split[row])) for row in np.flatnonzero(split != 1)]
    listed += [
        (times.searchsorted(time), ratio)
        for time, ratio in history.provenance.past_splits
        if times[0] <= time <= times[-1]
    ]
    found = []
    for row, move in zip(rows.tolist(), moves[rows - 1].tolist(), strict=True):
        near = [ratio for at, ratio in listed if abs(at - row) <= NEAR]
        # Vendors also apply a split twice, or to stray rows, so a listed split can show in either direction.
        explanation = reconcile(1 / move, near + [1 / ratio for ratio in near])
        if explanation.kind is StepKind.SPLIT:
            ratio = explanation.split if explanation.split in near else 1 / explanation.split
            kind, like = "split not applied", f"the {ratio:g}-for-1 split listed near it was not applied rightly"
        elif explanation.kind is StepKind.UNIT:
            kind, like = "100x", "prices are 100 times off on one side of it"
        elif explanation.kind is StepKind.UNKNOWN:
            kind, like = "jump", "there was a split that is not listed"
            if split[row] != 1:
                like = "the split listed that day were of another size"
        elif _is_spike(moves, row - 1):
            kind, like = "spike", "that close were wrong, for the next bar takes it back"
        else:
            continue
        change = f"{move - 1:+.0%}" if 0.1 < move < 10 else f"by a factor of {move:.3g}"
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
    around = np.concatenate((moves[max(at - NEAR, 0) : at], moves[at + 2 : at + 2 + NEAR]))
    return bool((np.abs(np.log(around)) < size / 4).all())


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
