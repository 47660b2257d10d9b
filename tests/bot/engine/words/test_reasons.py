"""Each trade says why it was entered and why it was left."""

import numpy as np
import pandas as pd

import bot
from strategies import strategy
from tests.markets import bars_of

SWINGS = bars_of(A=[100, 100, 106, 107, 120, 110, 108, 108, 108])


def reasons(result):
    return result.trades[["entry_reason", "exit_reason"]].to_numpy().tolist()


def test_the_built_in_rules_give_their_own_words():
    found = bot.backtest("rise-fall", SWINGS, set={"fall": 0.075})
    assert reasons(found) == [["rose 5% from its low", "fell 7.5% from its high"]]
    found = bot.backtest("crossover", SWINGS, set={"fast": 1, "slow": 2})
    assert reasons(found) == [["1-bar average rose above the 2-bar", "1-bar average fell to the 2-bar or below"]]


def test_without_words_a_reason_is_the_change_of_target():
    def weights(bars):
        return np.array([0, 0.083, np.nan, 0.5, -0.25, np.nan, 0, 0, 0])[: len(bars)]

    assert reasons(bot.backtest(weights, SWINGS, short=True)) == [
        ["target from 0% to 8.3%", "target from 50% to -25%"],
        ["target from 50% to -25%", "target from -25% to 0%"],
    ]


def test_words_are_not_claimed_for_what_the_strategy_did_not_do():
    @strategy(reasons=lambda: ("in", "out"))
    def always(bars):
        return bars.close * 0 + 0.5

    members = pd.DataFrame({"symbol": ["A"], "start": [SWINGS.times[2]], "end": [SWINGS.times[5]]})
    assert reasons(bot.backtest(always, SWINGS, members=members)) == [["target from 0% to 50%", "not a member"]]
    assert reasons(bot.backtest(always, SWINGS, start=SWINGS.times[3])) == [["target of 50%", "open"]]
    assert reasons(bot.backtest(always, SWINGS, take_profit=0.1))[0] == ["in", "take profit"]


def test_a_tiny_target_is_not_called_zero():
    result = bot.backtest(lambda bars: np.where(bars.close > 110, 0.000038, 0), SWINGS, cash=1e8)
    assert reasons(result) == [["target from 0% to 0.0038%", "target from 0.0038% to 0%"]]
