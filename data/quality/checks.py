"""Find what looks wrong in a history. It is reported and never repaired, because stocks do sometimes halve."""

import numpy as np

from data.history import Finding, Floats, History, label
from data.quality.reconciler import LEAST_SPLIT, NEAR, StepKind, reconcile
from data.times import DAY, bar_length

_LONGEST_BREAK = 7 * DAY  # No weekend or holiday is longer than this.


def suspect(history: History, newest: int = 1) -> list[Finding]:
    """Return reasons not to trade on the `newest` bars: each jump into one that looks like a vendor's error."""
    found = jumps(history[-newest - NEAR - 1 :])
    return [jump for jump in found if jump.kind != "spike" and jump.time in history.times[-newest:]]


def jumps(history: History) -> list[Finding]:
    """Find the moves that the listed events leave unexplained and that do not look like the market's."""
    times = history.times
    splits = history.column("split")
    moves = history.close[1:] / history.close[:-1] * history.growth[1:]
    found = []
    for row in (np.flatnonzero((moves > LEAST_SPLIT) | (moves < 1 / LEAST_SPLIT)) + 1).tolist():
        move = moves[row - 1]
        listed = _splits_near(history, row)
        # Vendors also apply a split twice, or to stray rows, so a listed split can show in either direction.
        explanation = reconcile(1 / move, listed + [1 / ratio for ratio in listed])
        if explanation.kind is StepKind.SPLIT:
            ratio = explanation.split if explanation.split in listed else 1 / explanation.split
            kind, like = "split not applied", f"the {ratio:g}-for-1 split listed near it was not applied rightly"
        elif explanation.kind is StepKind.UNIT:
            kind, like = "100x", "prices are 100 times off on one side of it"
        elif explanation.kind is StepKind.UNKNOWN:
            kind, like = "jump", "there was a split that is not listed"
            if splits[row] != 1:
                like = "the split listed that day were of another size"
        elif _is_spike(moves, row - 1):
            kind, like = "spike", "that close were wrong, because the next bar takes it back"
        else:
            continue
        change = f"{move - 1:+.0%}" if 0.1 < move < 10 else f"by a factor of {move:.3g}"
        message = f"{history.provenance.source or 'The price'} moves {change} on {label(times[row])}, as if {like}."
        found.append(Finding(kind, message, times[row]))
    return found


def examine(history: History) -> list[Finding]:
    """Return everything that was found when the history was read, and everything that looks wrong in it."""
    return [*history.findings, *jumps(history), *_gaps(history), *_zero_volume(history)]


def _splits_near(history: History, row: int) -> list[float]:
    """Return the ratios of the splits that the source lists near a row, even those already in its prices."""
    near = history[max(row - NEAR, 0) : row + NEAR + 1]
    past = [ratio for time, ratio in history.provenance.past_splits if near.times[0] <= time <= near.times[-1]]
    return [ratio for ratio in near.column("split").tolist() if ratio != 1] + past


def _is_spike(moves: Floats, at: int) -> bool:
    """Whether a close looks like a bad tick: the move `moves[at]` dwarfs its neighbours, and the next undoes it."""
    move, *following = np.log(moves[at : at + 2 + NEAR])
    if not following or abs(move + following.pop(0)) > abs(move) / 5:
        return False
    return all(abs(other) < abs(move) / 4 for other in (*np.log(moves[:at][-NEAR:]), *following))


def _gaps(history: History) -> list[Finding]:
    """Return one finding if bars are missing within a day, or for longer than any holiday lasts."""
    clock = history.times.view(np.int64)
    steps = np.diff(clock)
    is_same_day = np.diff(clock // DAY) == 0
    missing = (steps > 1.5 * bar_length(history.times)) & (is_same_day | (steps > _LONGEST_BREAK))
    if not missing.any():
        return []
    row = int(np.argmax(steps * missing))
    message = (
        f"{history.provenance.source} has gaps ({missing.sum():,}); the longest is from "
        f"{label(history.times[row])} to {label(history.times[row + 1])}."
    )
    return [Finding("gap", message, history.times[1:][missing][-1])]


def _zero_volume(history: History) -> list[Finding]:
    """Return one finding if there are bars on which nothing was traded."""
    idle = history.times[history.column("volume") == 0]
    if not len(idle):
        return []
    message = (
        f"{history.provenance.source} has zero volume on {len(idle):,} of {len(history):,} bars, "
        f"last on {label(idle[-1])}."
    )
    return [Finding("zero volume", message, idle[-1])]
