"""This module takes in the targets that changed at a bar's close, and refuses those that no account could hold."""

import numpy as np

from bot.engine.kernel.codes import StrategyError
from bot.engine.kernel.records import Floats, Indices, Position, Positions, Progress, Terms
from bot.engine.kernel.stretches import next_outside
from sinnbot_runtime.compiling import inlined
from strategies.constants import TOLERANCE
from strategies.targets import last_target_row


@inlined
def find_targets(close: Floats, targets: Floats, positions: Positions, row: int) -> None:
    """Point each position at the target that stands on this row, or else at its first target."""
    for symbol, position in enumerate(positions):
        target = position.standing.target
        change = last_target_row(targets, close, symbol, row)
        if change < 0:
            change = next_outside(targets[symbol], target, target, row)
        position.scratch.next_change = change
        position.scratch.quiet = False


@inlined
def read_targets(
    close: Floats, targets: Floats, terms: Terms, progress: Progress, positions: Positions, row: int
) -> None:
    """Update each position's standing target, and schedule a decision for the next row on which one changes."""
    gross = 0.0
    next_change = targets.shape[1]
    for symbol, position in enumerate(positions):
        standing = position.standing
        while position.scratch.next_change <= row:
            _take_change(close[symbol], targets[symbol], position)
            if np.isinf(standing.target):
                progress.error = StrategyError.INFINITE
                progress.error_symbol = symbol
            elif standing.target < 0 and not terms.short:
                progress.error = StrategyError.SHORT
                progress.error_symbol = symbol
        next_change = min(next_change, position.scratch.next_change)
        gross += abs(standing.target)
    progress.next_decision = next_change
    if gross > terms.gross_limit * (1 + TOLERANCE) and not terms.shares and not progress.error:
        _check_gross(close, terms, progress, positions, row)


@inlined
def read_rebalances(rows: Indices, progress: Progress, positions: Positions, row: int) -> None:
    """If the strategy rebalances on this row, mark every position. Schedule a decision for its next rebalance."""
    while progress.next_rebalance < len(rows):
        rebalance = rows[progress.next_rebalance]
        if rebalance > row:
            progress.next_decision = min(progress.next_decision, rebalance)
            return
        if rebalance == row:
            for position in positions:
                position.standing.rebalancing = True
                position.scratch.quiet = False
        progress.next_rebalance += 1


@inlined
def _take_change(close: Floats, targets: Floats, position: Position) -> None:
    """Make the target on row `scratch.next_change` the symbol's standing target, and find the change after it.

    `close` and `targets` are that one symbol's. Targets on rows where the symbol has no bar are passed over.
    """
    row = int(position.scratch.next_change)
    if np.isnan(close[row]):
        while row + 1 < len(close) and np.isnan(close[row + 1]):
            row += 1
    else:
        position.standing.target = targets[row]
        position.scratch.quiet = False
    position.scratch.next_change = next_outside(targets, position.standing.target, position.standing.target, row)


@inlined
def _check_gross(close: Floats, terms: Terms, progress: Progress, positions: Positions, row: int) -> None:
    """Set `progress.error` if the targets add up to more than the gross limit, and blame the largest of them.

    A symbol with no bar could not be given a new target, so its old one is not held against the strategy.
    """
    gross = largest = 0.0
    for symbol, position in enumerate(positions):
        weight = 0.0 if np.isnan(close[symbol, row]) else abs(position.standing.target)
        gross += weight
        if weight > largest:
            largest = weight
            progress.error_symbol = symbol
    if gross > terms.gross_limit * (1 + TOLERANCE):
        progress.error = StrategyError.GROSS
