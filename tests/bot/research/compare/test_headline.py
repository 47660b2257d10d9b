"""The lines that a comparison opens with."""

import numpy as np
import pytest

import bot
import data
from bot.research.caveats import tuning_note, was_tuned_on
from tests.bot.report.reading import Page
from tests.commands import sinnbot
from tests.markets import bars_of, from_returns, industries, random_walks


def only(column, weight=1.0):
    def strategy(bars):
        return np.tile(np.eye(len(bars.symbols))[column] * weight, (len(bars), 1))

    strategy.__name__ = "abc"[column]
    return strategy


def market(drifts, deviations):
    return from_returns(np.random.default_rng(0).normal(drifts, deviations, (500, len(drifts))))


def test_the_first_run_does_not_say_yes(tmp_path):
    path = tmp_path / "report.html"
    opening = " ".join(sinnbot("compare", "--out", path).out.partition("Final equity")[0].split())
    printed, page = sinnbot("compare", "--json", "--out", path).json, Page(path)
    found = bot.compare(data.load())

    assert found.headline == "No evidence that neural beats rise-fall, and holding made more"
    assert [printed["headline"], *printed["answer"]] == [found.headline, *found.answer]
    assert all(line in opening and line in page.text for line in [found.headline, *found.answer])
    assert "network itself added nothing that can be told from luck" in opening
    assert "tuned on this data" in opening
    assert "rise-fall from hold" not in opening
    assert "neural is better" not in opening + page.text + str(printed)


@pytest.mark.parametrize(
    ("names", "verdict"), [(["neural", "rise-fall"], "better"), (["rise-fall", "neural"], "worse")]
)
def test_a_tuned_win_is_no_evidence_in_either_place(names, verdict):
    found = bot.compare(names, industries(0, rows=900, reversal=0.5, start="2010-01-04"))
    assert (found.verdicts[0].verdict, found.verdicts[0].tuned) == (verdict, True)
    assert found.headline.startswith("No evidence that neural beats rise-fall")
    assert any("network itself" in line for line in found.answer)


@pytest.mark.parametrize(
    ("start", "first", "tuned", "words"),
    [
        ("2010-01-01", 0, True, "use prices after 2026-07-09"),
        ("2026-07-08", 0, True, "use --start 2026-07-10"),
        ("2026-07-08", 1, False, None),  # it opens on the last close that was tuned on
    ],
)
def test_only_dates_after_the_last_that_was_tuned_on_are_clean(start, first, tuned, words):
    bars = random_walks(0, 400, start=start)
    note = tuning_note(bars, first)
    assert was_tuned_on(bars, first) == tuned
    assert words in note if words else note is None


def test_the_network_can_win_on_later_dates():
    sample = data.load()
    later = data.Bars(sample.times + np.timedelta64(7 * 1400, "D"), sample.symbols, sample.traded)

    def loser(bars):
        return np.tile((np.arange(len(bars)) % 2)[:, None] / 5, 5)

    found = bot.compare(["neural", loser], later, slippage_bps=50)
    assert found.headline.startswith("neural is better than loser")
    assert "tuned" not in " ".join(found.answer)


@pytest.mark.parametrize(
    ("drifts", "strategies", "headline"),
    [
        ([0.004, -0.004, 0], [only(0), only(1)], "a is better than b"),
        ([0.004, 0, 0.004], [only(0, 0.1), only(1)], "a is better than b, but holding made more"),
        ([-0.001, -0.008, -0.004], [only(0), only(1)], "a is better than b, but it lost money"),
        ([-0.006, 0, 0], [only(0), only(1)], "a is worse than b, and holding lost less"),
        ([-0.006, 0.004, 0.004], ["hold", only(0)], "hold is better than a, and holding made more"),
    ],
)
def test_a_win_does_not_hide_a_loss_or_that_holding_did_better(drifts, strategies, headline):
    assert bot.compare(strategies, market(drifts, 0.01)).headline == headline


@pytest.mark.parametrize(
    ("closes", "words"),
    [
        (
            [100, 100, 120, 110, 120, 90, 100, 125],
            "was 30,000 (25.0%), from 120,000 on 2024-01-05 to 90,000 on 2024-01-08. It recovered on 2024-01-10.",
        ),
        ([100, 100, 80, 99], "to 80,000 on 2024-01-03. It has not recovered."),
        ([100, 100, 101], "never fell"),
    ],
)
def test_the_worst_fall_is_given_in_money_with_its_dates(closes, words):
    assert words in bot.compare([only(0)], bars_of(A=closes), slippage_bps=0).answer[-1]


def test_sentences_in_money_allow_for_deposits(tmp_path):
    bars = bars_of(A=[100, 100, 100, 80, 80, 80, 80])
    (tmp_path / "deposits.csv").write_text(f"date,amount\n{bars.label(3)},5000\n")
    rules = {"slippage_bps": 0, "deposits": str(tmp_path / "deposits.csv")}
    found = bot.compare(["rise-fall", "hold"], bars, **rules)
    assert "100,000, with 5,000 paid in, became 85,000, against 105,000 in rise-fall" in found.answer[0]
    fall = bot.compare(["hold"], bars, **rules).answer[0]
    assert "worst fall was 20,000 (20.0%), from 100,000" in fall
    assert f"to 85,000 on {bars.label(3)}, with 5,000 paid in meanwhile" in fall
    late = bars_of(B=[np.nan, 10, 10, 10, 10, 10, 10])
    assert bot.backtest("hold", bars, benchmark=late, **rules).benchmark.summary.final_equity == 85_000


def test_an_account_that_withdrawals_ran_dry_is_judged_by_what_it_paid_out():
    bars = bars_of(A=[100, 100, 50] + [50] * 400)
    found = bot.compare([only(0, 0.0), "hold"], bars, deposit=-10_000, slippage_bps=0)
    assert "holding" not in found.headline
    assert "Withdrawals emptied the account on" in found.answer[0]
    assert "0.00 with 50,000 taken out, against 0.00 with 100,000 taken out" in " ".join(found.answer)
