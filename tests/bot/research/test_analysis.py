"""`analyze`: its figures against plain pandas, its verdict on noise and on a planted edge, and its refusals."""

import numpy as np
import pandas as pd
import pytest

import bot
from bot.research.significance import trials
from sinnbot_runtime.errors import InputError
from strategies import flatten, per_bar, returns
from tests.commands import sinnbot
from tests.markets import bars_of, industries, random_walks, write_files

IDEAS = "from strategies import returns\n\ndef past(bars, days: int = 20):\n    return returns(bars.close, days)\n"


def past(bars, days=20):
    return returns(bars.close, days)


def reversal(bars):
    return -returns(bars.close, 1)


@pytest.fixture(autouse=True)
def empty_log():
    trials.clear()


@pytest.mark.parametrize("held", [1, 5, 20])
def test_the_figures_are_those_of_plain_pandas(held):
    bars = industries(1, rows=260, symbols=23, reversal=0.2)
    members = pd.DataFrame({"symbol": bars.symbols, "start": ["2000-05-01"] * 4 + ["2000-01-01"] * 19, "end": None})
    analysis = bot.analyze(past, bars, members=members, quantiles=4)

    close, open_ = bars.frame(bars.close), bars.frame(bars.open)
    score = close.pct_change(20).iloc[20:]
    score.loc[:"2000-04-30", list(bars.symbols[:4])] = np.nan
    outcome = (open_.shift(-1 - held) / open_.shift(-1) - 1).iloc[20:].where(score.notna())
    ic = score.corrwith(outcome.dropna(how="all"), axis=1, method="spearman")
    assert analysis.ic[held] == pytest.approx(ic.mean())
    assert analysis.by_year[held].tolist() == pytest.approx([ic.mean()])

    group = score.apply(lambda row: pd.qcut(row, 4, labels=False) + 1, axis=1)
    excess = outcome.sub(outcome.mean(axis=1), axis=0)
    means = [excess.where(group == each).mean(axis=1).mean() for each in (1, 2, 3, 4)]
    assert analysis.by_quantile[held].tolist() == pytest.approx(means)
    turnover = [
        (((group == end) & (group.shift(held) != end)).sum(axis=1) / (group == end).sum(axis=1)).iloc[held:].mean()
        for end in (4, 1)
    ]
    assert analysis.turnover[held].tolist() == pytest.approx(turnover)
    assert analysis.break_even_bps[held] == pytest.approx(1e4 * max(means[-1] - means[0], 0) / (2 * sum(turnover)))

    single = (open_.shift(-1 - held) / open_.shift(-held) - 1).iloc[20:].dropna()
    assert analysis.decay[held] == pytest.approx(score.corrwith(single, axis=1, method="spearman").mean())


def test_a_planted_edge_is_found_in_either_direction_and_decays():
    bars = industries(0, reversal=0.3)
    found = bot.analyze(reversal, bars)
    assert found.has_edge and "ranks returns better than chance" in found.sentence and "bp" in found.sentence
    assert found.ic_intervals[1][0] > 0.05 > abs(found.decay[3])
    assert "in reverse" in bot.analyze(past, bars, set={"days": 1}).sentence


def test_a_slow_signal_on_noise_is_seldom_called_an_edge():
    """Its rank correlations over 20 bars overlap almost wholly, so intervals that ignored this would often miss 0."""
    claims, misses = [], []
    for seed in range(200):
        trials.clear()
        analysis = bot.analyze(past, random_walks(seed, 600, 12), set={"days": 100}, check=False)
        low, high = analysis.ic_intervals[20]
        claims.append(analysis.has_edge)
        misses.append(not low < 0 < high)
    assert np.mean(claims) <= 0.06
    assert 0.01 < np.mean(misses) <= 0.09


def test_each_other_signal_on_the_same_prices_raises_the_bar():
    bars = industries(0, reversal=0.3)
    first = bot.analyze(reversal, bars)
    bot.backtest("hold", bars)
    for days in (2, 3, 3):
        bot.analyze(past, bars, set={"days": days})
    again = bot.analyze(reversal, bars)
    assert (first.signals_tried, again.signals_tried) == (1, 3)
    assert again.chance_of_luck / first.chance_of_luck == pytest.approx(3)
    assert "after 3 signals tried" in again.sentence


def test_a_signal_of_yes_or_no_has_two_groups():
    growth = 1.01 ** np.arange(100)
    bars = bars_of(UP=100 * growth, **{name: np.full(100, 100) for name in "ABCDE"})
    analysis = bot.analyze(lambda bars: bars.close > 100, bars)
    assert analysis.spread[1] == pytest.approx(0.01)
    assert analysis.by_quantile[1].count() == 2
    assert analysis.break_even_bps[1] is None
    assert analysis.ic_intervals[20] is None


@pytest.mark.parametrize(
    ("signal", "rows", "symbols", "keywords", "message"),
    [
        (lambda bars: bars.close[:, :3], 300, 8, {}, "returned shape"),
        (past, 300, 4, {}, "Too few symbols"),
        (past, 300, 8, {"quantiles": 10}, "it takes 10"),
        (past, 300, 8, {"quantiles": 1}, "from 2 to 20"),
        (past, 90, 8, {}, "Too little history"),
        (past, 15, 8, {}, "warm-up"),
        (lambda bars: bars.close * 0, 300, 8, {}, "same score"),
        (lambda bars: np.roll(bars.close, -1, axis=0), 300, 8, {}, "looks ahead"),
        (lambda bars: per_bar(lambda bar, position, account: flatten()), 300, 8, {}, "places orders"),
    ],
)
def test_bad_input_gets_one_clear_error(signal, rows, symbols, keywords, message):
    with pytest.raises(InputError, match=message):
        bot.analyze(signal, random_walks(0, rows, symbols), **keywords)


def test_the_command_agrees_with_python_and_writes_a_report(tmp_path):
    bars = industries(2, rows=400, symbols=10)
    (tmp_path / "ideas.py").write_text(IDEAS)
    command = "analyze", f"{tmp_path}/ideas.py:past", write_files(bars, tmp_path / "prices"), "--set", "days=5"
    printed = sinnbot(*command, "--start", "2000-03-01", "--json", "--out", tmp_path / "signal.html").json
    analysis = bot.analyze(past, bars, set={"days": 5}, start="2000-03-01")
    assert printed["ic"] == pytest.approx({str(held): value for held, value in analysis.ic.items()})
    assert printed["start"] == "2000-03-01"
    assert printed["verdict"] in (tmp_path / "signal.html").read_text()
    assert sinnbot(*command).out.rstrip().endswith("luck.")
