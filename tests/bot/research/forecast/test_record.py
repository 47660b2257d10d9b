"""Which forecasts are scored, and against what."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bot
import data
from bot.research.forecast import baselines
from bot.research.forecast.ridge import mean_and_ridge
from bot.research.forecast.scores import score_centre
from bot.research.forecast.skill import Skill
from strategies import forecast
from strategies.forecasting.forecaster import Forecast
from strategies.forecasting.training import Hyperparameters
from strategies.forecasting.walk_forward import Estimates
from tests.bot.report.reading import Page
from tests.commands import sinnbot
from tests.markets import bars_of, from_returns, random_walks, write_files


def bouncing(volumes, rows=700, freq="B"):
    """Random walks. The close of one with a volume under 1,000 also jumps between a bid and an ask."""
    close = random_walks(0, rows, len(volumes)).close
    bounce = 1 + 0.03 * np.random.default_rng(1).choice([-1, 1], close.shape) * (np.array(volumes) < 1000)
    fields = {f"S{j}": {"close": (close * bounce)[:, j], "volume": volume} for j, volume in enumerate(volumes)}
    return bars_of("2019-01-01", freq, **fields)


def reverting(bars):
    """The record of always expecting a third of the last move back."""
    return expecting(bars, -bars.frame(bars.close).pct_change().to_numpy() / 3)


def expecting(bars, expected, usual=0.0, closes=1):
    stored = Estimates(expected, expected * 0 + usual, expected * 0 + 0.01, expected, expected)
    made = Forecast(stored, np.zeros((len(bars), 5)))
    setup = made.setup._replace(hyperparameters=Hyperparameters(horizon=20, closes=closes))
    return Skill(bars, replace(made, setup=setup), 1)


def test_skill_in_thin_symbols_does_not_hide_its_lack_in_the_rest():
    bars = bouncing([100] * 5 + [1e6] * 5)
    skill, alone = reverting(bars), reverting(bars.only(bars.symbols[5:]))
    liquid, thin = skill.by_liquidity["liquid"], skill.by_liquidity["thin"]
    assert {name: liquid[name] for name in alone.scores} == pytest.approx(alone.scores)
    assert liquid["r2"] < 0 < skill.scores["r2"] < thin["r2"]
    assert skill.sentence.startswith('The network beats "no change"')
    assert "In liquid symbols alone" in skill.sentence
    assert "no skill" in skill.sentence


@pytest.mark.parametrize("volumes", [[1e6, 1e7], [100, 200], [np.nan, 1e6], [0, 1e6]])
def test_without_a_known_mix_there_is_one_record(volumes):
    assert reverting(bouncing(volumes)).by_liquidity == {}


def test_the_command_gives_the_liquid_ones_apart(tmp_path):
    arguments = ("forecast", write_files(bouncing([100, 100, 1e6], 500), tmp_path / "prices"))
    printed, ran = sinnbot(*arguments, "--json").json, sinnbot(*arguments, "--out", tmp_path / "page.html")
    assert printed["liquid"]["forecasts"] * 3 == printed["forecasts"]
    assert any(line.split()[:2] == ["liquid", str(printed["liquid"]["forecasts"])] for line in ran.out.splitlines())
    table = Page(tmp_path / "page.html").tables["skill-by-liquidity.csv"].set_index("symbols")
    assert table.loc["liquid", "r2"] == pytest.approx(printed["liquid"]["r2"])


def test_only_members_are_scored_or_listed(tmp_path):
    bars = random_walks(0, 700)
    leaves, joins = bars.label(600), bars.label(500)
    members = pd.DataFrame({"symbol": ["S00", "S01"], "start": ["2000-01-01", joins], "end": [leaves, None]})
    members.to_csv(tmp_path / "members.csv", index=False)
    flags = ("--members", tmp_path / "members.csv", "--history", tmp_path / "history.csv")
    printed = sinnbot("forecast", write_files(bars, tmp_path / "prices"), *flags, "--json").json
    history = pd.read_csv(tmp_path / "history.csv")
    times = history.groupby("symbol")["time"]
    assert dict(times.max()) == {"S00": bars.label(599), "S01": bars.label(-1)}
    assert times.min()["S01"] == joins
    assert printed["forecasts"] == len(history) - 1  # the last has no next close
    assert printed["spread_symbols"] == ["S00", "S01"]
    assert [row["symbol"] for row in printed["next"]] == ["S01"]


def test_where_garch_fails_no_model_is_scored(monkeypatch):
    """No likelihood is good enough here, as none is for a fit that diverged."""
    skill = reverting(random_walks(0, 600, 1))
    before = baselines.record(skill)["without_garch"]  # those before its first fit
    monkeypatch.setattr(baselines, "LEAST_LIKELIHOOD", 0)
    record = baselines.record(skill)
    assert before < record["without_garch"] == skill.scores["forecasts"]
    assert {scores["pinball"] for scores in record["spread"].values()} == {None}


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_garch_is_not_beaten_by_diverging_on_real_penny_stocks(shared):
    bars = data.load(*(shared / f"market/random/{symbol}.csv.gz" for symbol in ("AAL", "AFG", "BIMI", "NXPL", "SOBR")))
    spread = baselines.record(reverting(bars))["spread"]
    assert spread["GJR-GARCH-t"]["pinball"] == pytest.approx(spread["EWMA"]["pinball"], rel=0.25)


def test_a_tiny_price_keeps_its_digits(tmp_path):
    close = random_walks(0, 400, 1).close[:, 0]
    folder = write_files(bars_of(COIN=close / close[-1] * 0.000008), tmp_path / "prices")
    ran = sinnbot("forecast", folder, "--out", tmp_path / "page.html")
    assert "0.000008000" in ran.out
    assert "0.000008000" in Page(tmp_path / "page.html").text


@pytest.mark.parametrize(
    ("rows", "closes", "share", "words"),
    [
        (860, 20, 0.5, "too short a record"),
        (1170, 20, 0.5, 'beats "no change" (R² 75.00% ±'),
        (39, 1, -0.5, "too short a record"),
        (60, 1, -0.5, "no skill"),
    ],
)
def test_a_short_record_is_called_neither_luck_nor_a_failure(rows, closes, share, words):
    bars = random_walks(0, 1 + rows + closes)
    outcome = bars.frame(bars.close).pct_change(closes).shift(-closes).to_numpy()
    assert words in expecting(bars, share * outcome, closes=closes).sentence


def test_repeating_the_last_price_has_no_skill_and_says_so():
    bars = random_walks(0, 500)
    assert 'no better than "no change"' in expecting(bars, bars.close * 0).sentence


def test_a_lead_that_the_usual_return_alone_gives_is_not_credited_to_the_model():
    bars = from_returns(np.random.default_rng(0).normal(0.003, 0.01, (500, 3)))
    drift = np.full(bars.close.shape, 0.003)
    assert "beats" in expecting(bars, drift).sentence
    assert "not clearly of the usual return alone" in expecting(bars, drift, usual=0.003).sentence


def test_a_market_scored_in_groups_has_the_same_record(monkeypatch):
    bars = bouncing([100] * 5 + [1e6] * 5)
    whole = reverting(bars)
    scores, sentence, by_symbol = whole.scores, whole.sentence, whole.by_symbol
    monkeypatch.setattr("data.bars._GROUP_CELLS", 3 * len(bars))
    grouped = reverting(bars)
    assert (grouped.scores, grouped.sentence) == (pytest.approx(scores), sentence)
    pd.testing.assert_frame_equal(grouped.by_symbol, by_symbol)


def test_a_scored_function_is_given_series_and_watched_symbols():
    bars, index = random_walks(0, 100, start="2015-01-05"), random_walks(1, 100, 1, start="2015-01-05")["S00"]

    def mine(bars):
        return forecast(bars, features={"rate": bars.series["rate"], "index": bars["INDEX"]["close"]})

    skill = bot.score(mine, bars, series={"rate": index["open"]}, watch={"INDEX": index})
    assert set(skill.forecast.setup.user_features) == {"index", "rate"}


def test_a_short_history_shows_what_record_it_has(tmp_path):
    bars = random_walks(0, 80, 1, start="2015-01-05")
    folder = write_files(bars, tmp_path / "short")
    assert f"range held {sinnbot('forecast', folder, '--json').json['coverage']:.1%}" in sinnbot("forecast", folder).out
    untested = sinnbot("forecast", write_files(bars.head(41), tmp_path / "shortest")).out
    assert "has not been tested" in untested
    assert "Pinball" not in untested


@pytest.mark.parametrize(("rows", "reversal", "least"), [(500, 0, -0.01), (2000, 0.3, 0.04)])
def test_ridge_neither_overfits_noise_nor_misses_a_signal(rows, reversal, least):
    moves = np.random.default_rng(0).normal(0, 0.01, (rows, 3))
    bars = from_returns(moves - reversal * np.roll(moves, 1, axis=0))
    assert score_centre(mean_and_ridge(bars, Hyperparameters(), {})[1], reverting(bars).outcome)["r2"] > least


def test_the_outlook_is_scored_from_the_next_open_year_by_year(tmp_path):
    bars = random_walks(0, 400, 6, start="2015-01-05")
    opens = bars.frame(bars.open)
    earned = opens.shift(-6) / opens.shift(-1) - 1
    daily = bars.frame(forecast(bars).outlook)[40:-6].corrwith(earned[40:-6], axis=1, method="spearman")
    skill = bot.score(forecast, bars)
    assert skill.scores["outlook_rank_correlation"] == pytest.approx(daily.mean())
    assert list(skill.by_year["outlook_rank_correlation"]) == pytest.approx(
        list(daily.groupby(daily.index.year).mean())
    )
    ran = sinnbot("forecast", write_files(bars, tmp_path / "prices"), "--out", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert "From the next open" in ran.out
    assert len(page.tables["the-close-and-the-next-open.csv"]) == 2
    assert "trusted now" in page.text
