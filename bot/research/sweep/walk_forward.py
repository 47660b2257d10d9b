"""The walk-forward account, which trades each stretch of time with the sweep's best candidate up to then."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bot.engine.result import Result, Stage, simulate
from bot.research.sweep.candidates import Job
from data.bars import Bars
from strategies.targets import Plan, standing

NAME = "walk-forward"
Choice = tuple[int, ...]


def switches(picks: Mapping[int, Choice]) -> dict[int, Choice]:
    """Return the first pick of a walk-forward test, and each later pick that differs from the one before it."""
    changed = {}
    previous = None
    for row, choice in picks.items():
        if choice != previous:
            changed[row] = choice
        previous = choice
    return changed


def walk_forward_account(job: Job, picks: Mapping[int, Choice]) -> Result:
    """Backtest one account that trades each pick from the close of its row on.

    When the pick changes, the account pays the usual costs to move from its holdings to the new targets.
    """
    bars = job.bars
    changes = switches(picks)
    candidates = {row: job.candidate(choice) for row, choice in changes.items()}
    plans = {row: strategy.plan(bars) for row, (strategy, _) in candidates.items()}
    if not any(plan.signals for plan in plans.values()):  # a step function takes over whatever it finds by itself
        plans = dict.fromkeys(plans, _stitched(plans, bars))
    first, *later = changes
    strategy, rules = candidates[first]
    stages = {row: Stage(plans[row], candidates[row][1]) for row in later}
    return simulate(replace(strategy, name=NAME), bars, rules, first, plans[first], stages)


def _stitched(plans: Mapping[int, Plan], bars: Bars) -> Plan:
    """Join plans into one, which follows each plan from its row until the row of the next."""
    targets = np.full(bars.close.shape, np.nan, order="F")
    rebalance_rows = []
    gross_asked = np.zeros(len(bars))
    for start, end in itertools.pairwise([*plans, len(bars)]):
        plan = plans[start]
        in_force = standing(plan.targets, bars)[start:end]
        # A candidate with no opinion yet holds nothing, whatever the one before it bought.
        inherited = ~np.isnan(targets[start - 1])
        targets[start:end] = np.where(np.isnan(in_force) & inherited, 0.0, in_force)
        rebalance_rows.append(plan.rebalance_rows[(start <= plan.rebalance_rows) & (plan.rebalance_rows < end)])
        if plan.gross_asked is not None:
            gross_asked[start:end] = plan.gross_asked[start:end]
    return Plan(targets, np.concatenate(rebalance_rows), gross_asked=None if bars.membership is None else gross_asked)
