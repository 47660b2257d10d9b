"""A user's own inputs, model and horizon."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import bot
import data
from bot.research.forecast import baselines
from bot.research.forecast.importance import importance
from data import InputError
from strategies import forecast, long_only, long_short
from strategies.forecasting.forecaster import forget
from tests.bot.report.reading import Page
from tests.commands import sinnbot
from tests.markets import from_returns, random_walks, rough_market, write_files

RNG = np.random.default_rng(0)
TIP = RNG.normal(size=(900, 8))  # known at a close, and tells of the next move
BARS = from_returns(0.01 * (RNG.normal(size=TIP.shape) + 0.4 * np.roll(TIP, 1, axis=0)))


class LeastSquares:
    def fit(self, x, y):
        self.weights = np.linalg.solve(x.T @ x + 500 * np.eye(x.shape[1]), x.T @ y)

    def predict(self, x):
        return (x * self.weights).sum(axis=1)


def tipped(bars, model=None):
    return forecast(bars, features={"tip": 1e9 + 1000 * TIP[: len(bars)]}, model=model)


@pytest.mark.parametrize("model", [None, LeastSquares()], ids=["network", "own model"])
def test_an_input_that_tells_is_used_found_and_traded(model):
    skill = bot.score(lambda bars: tipped(bars, model), BARS, start="2002-01-01")
    assert skill.scores["r2"] > 0.06 > 0.005 > bot.score(forecast, BARS, start="2002-01-01").scores["r2"]
    found = importance(skill)
    assert found.index[0] == "tip"
    assert found["r2_lost"].iloc[0] > 10 * found["r2_lost"].iloc[1]
    for trade in (long_only, long_short):
        result = bot.backtest(
            lambda bars, trade=trade: trade(bars, tipped(bars, model)), BARS, start="2002", short=True
        )
        assert result.summary.sharpe > 3
    assert not hasattr(model, "weights")


def test_a_scikit_learn_model_fits_in():
    trees = DecisionTreeRegressor(max_depth=2, random_state=0)
    assert bot.score(lambda bars: tipped(bars, trees), BARS, start="2002", check=False).scores["r2"] > 0.03


@pytest.mark.parametrize(
    "model", [Ridge(), LinearRegression(), make_pipeline(StandardScaler(), Ridge())], ids=["ridge", "plain", "scaled"]
)
def test_rounding_in_a_linear_model_is_not_taken_for_look_ahead(model):
    bars = BARS.only(BARS.symbols[:3]).head(601)
    skill = bot.score(lambda bars: forecast(bars, features={"tip": TIP[: len(bars), :3]}, model=model), bars)
    assert skill.scores["r2"] > 0
    assert not any("no say" in note for note in skill.caveats)


@pytest.mark.parametrize("closes", [1, 20])
def test_a_model_that_says_nothing_ties_with_no_model(closes):
    bars, nothing = random_walks(0, 450, 2, start="2015-01-05"), DummyRegressor(strategy="constant", constant=0)
    skill = bot.score(lambda bars: forecast(bars, model=nothing, horizon=closes), bars, check=False)
    centre = baselines.record(skill)["centre"]
    assert centre["your model"] == pytest.approx(centre["no model"])
    assert centre["your model"] != pytest.approx(centre["mean return"])
    assert skill.sentence.startswith("Your model")


def test_features_that_came_too_early_to_count_are_owned_up_to():
    skill = bot.score(lambda bars: forecast(bars, features={"v": bars.close}), random_walks(0, 80, start="2015-01-05"))
    assert any("Your features had no say" in note for note in skill.caveats)


def test_a_model_that_was_never_fitted_is_owned_up_to():
    skill = bot.score(lambda bars: forecast(bars, model=DummyRegressor()), random_walks(0, 80, start="2015-01-05"))
    assert any("Your model had no say" in note for note in skill.caveats)


def test_an_input_from_the_future_is_refused():
    def peeking(bars):
        return forecast(bars, features={"tomorrow": bars.frame(bars.close).pct_change().shift(-1)})

    with pytest.raises(InputError, match="looks ahead"):
        bot.score(peeking, BARS)
    with pytest.raises(InputError, match="looks ahead"):
        bot.backtest(lambda bars: long_only(bars, peeking(bars)), BARS)


@pytest.mark.parametrize("settings", [{}, {"model": LeastSquares()}, {"horizon": 10}], ids=", ".join)
def test_later_bars_and_values_change_nothing_bit_for_bit(settings):
    def everything(bars):
        made = forecast(bars, features=lambda bars: {"volume": bars.volume, "day": bars.times.day}, **settings)
        return np.hstack([made.expected, made.quantile(0.95), made.hedged])

    bars = rough_market(1, rows=620, symbols=5)
    forget()
    whole = everything(bars)
    forget()
    for rows in (600, 601):
        np.testing.assert_array_equal(everything(bars.head(rows)), whole[:rows])


def test_other_values_under_the_same_name_are_not_taken_from_memory():
    first, second = (forecast(BARS, features={"tip": values}).expected for values in (TIP, TIP[::-1]))
    assert not np.array_equal(first[-1], second[-1])


def test_a_frame_is_read_by_its_labels():
    frame = BARS.frame(TIP).iloc[:, ::-1]
    np.testing.assert_array_equal(*(forecast(BARS, features={"tip": each}).expected for each in (TIP, frame)))


class Silent(LeastSquares):
    def predict(self, x):
        return np.full(len(x), np.nan)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": TIP}, "must be {name"),
        ({"features": {"tip": TIP[1:]}}, "tip has shape"),
        ({"features": {"tip": TIP.astype(str)}}, "tip must be real numbers"),
        ({"features": {"tip": BARS.frame(TIP).shift(1, freq="D")}}, "other times"),
        ({"features": {"gap": TIP}}, "built-in input"),
        ({"model": LeastSquares}, "object with fit and predict"),
        ({"model": Silent()}, "finite number"),
        ({"model": DecisionTreeRegressor(max_features=3)}, "not repeatable"),
        ({"horizon": 61}, "horizon must be"),
    ],
)
def test_bad_experiments_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        forecast(BARS, **settings)


@pytest.mark.parametrize("flags", [("--horizon", "20"), ("--set", "horizon=20")])
def test_a_horizon_is_forecast_and_scored_that_far_ahead(tmp_path, flags):
    folder = write_files(random_walks(0, 1200, 4, start="2010-01-04"), tmp_path / "prices")
    ran = sinnbot("forecast", folder, *flags, "--history", tmp_path / "history.csv", "--json").json
    history = pd.read_csv(tmp_path / "history.csv")
    history = history.assign(later=history.groupby("symbol")["close"].shift(-20)).dropna()
    held = history["later"].between(history["q05"], history["q95"])
    assert (ran["horizon"], ran["forecasts"]) == (20, len(history))
    assert ran["coverage"] == pytest.approx(held.mean())
    assert [each["coverage"] for each in (ran, *ran["spread"].values())] == pytest.approx([0.9] * 4, abs=0.05)
    assert [row["coverage"] for row in ran["by_symbol"]] == pytest.approx(list(held.groupby(history["symbol"]).mean()))
    assert "beats" not in ran["verdict"]


def test_the_report_on_a_users_function_has_its_inputs_and_each_symbols_record(tmp_path):
    mine = "def mine(bars):\n    return forecast(bars, features={'rsi': rsi(bars.close, 2)}, horizon=3)\n"
    (tmp_path / "mine.py").write_text(f"from strategies import forecast, rsi\n{mine}")
    folder = write_files(random_walks(0, 500), tmp_path / "prices")
    ran = sinnbot(
        "forecast", folder, "--using", f"{tmp_path}/mine.py:mine", "--inputs", "--out", tmp_path / "page.html"
    )
    assert "R² lost" in ran.out
    assert "Close in 3 bars" in ran.out
    assert any(line.split()[:1] == ["rsi"] for line in ran.out.splitlines())
    tables = Page(tmp_path / "page.html").tables
    assert {"rsi", "residual_5"} < set(tables["which-inputs-mattered.csv"]["input"])
    assert tables["which-inputs-mattered.csv"].set_index("input")["meaning"]["return_5"] == "the return over 5 bars"
    assert "rsi: your own." in ran.out
    assert list(tables["skill-by-symbol.csv"]["symbol"]) == ["S00", "S01", "S02"]


def test_a_function_without_a_horizon_is_told_how_to_take_one(tmp_path):
    (tmp_path / "mine.py").write_text("from strategies import forecast\ndef mine(bars):\n    return forecast(bars)\n")
    assert "pass that on to" in sinnbot("forecast", "--using", f"{tmp_path}/mine.py:mine", "--horizon", "20").err


OWN = """
from strategies import forecast, long_short, strategy

def forgets(bars, horizon=None):
    return forecast(bars)

@strategy(band=0.25, short=True)
def neutral(bars, cost_bps: float = 5, impact_cash: float = 100_000):
    return long_short(bars, forecast(bars), cost_bps=cost_bps, impact_cash=impact_cash)
"""


def test_a_horizon_that_is_not_passed_on_is_an_error(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    ran = sinnbot("forecast", "--using", f"{tmp_path}/own.py:forgets", "--horizon", 20, "--end", 2001)
    assert ran.code == 2 and "does not pass it on" in ran.err


def test_a_forecast_of_ones_own_is_traded_as_the_built_in_one_is(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    names, bars = ("neural-neutral", f"{tmp_path}/own.py:neutral"), data.load().until(2002)
    built_in, own = (bot.backtest(name, bars, slippage_bps=2, check=False) for name in names)
    assert own.fill_count and own.fills.equals(built_in.fills)
