"""Displays and plots, and the example notebook under a real kernel."""

import numpy as np
import pytest

import bot
import data
from data import InputError
from strategies import buy, flatten, forecast, per_bar, rsi, sma
from tests.bot.report.reading import ODD_NAMES, Page, oddly_named
from tests.conftest import missing
from tests.markets import bars_of

SLOW_SWEEP = """
import os, time
def slow(bars, days: int = 1):
    time.sleep(0.15)
    Path(f"worker-{os.getpid()}").touch()
    return trend(bars, days)
bot.sweep(slow, bars, grid={"days": range(10, 34)}, workers=2, check=False).best
"""


def test_the_example_runs_under_a_real_kernel_and_slow_work_shows_progress(pytestconfig, tmp_path, monkeypatch):
    try:
        import nbclient
        import nbformat
    except ImportError:
        missing("needs nbclient and ipykernel")
    shown = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *rest):
            shown.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, *rest)

    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(pytestconfig.rootpath / "examples" / "verdict.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell(SLOW_SWEEP))
    Client(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("application/vnd.plotly.v1+json" in output for output in outputs) == 4
    text = " ".join(output.get("text/html", "") for output in outputs)
    assert all(words in text for words in ("5 symbols", "worst fall", "48 settings of trend", "rise-fall"))
    assert len(list(tmp_path.glob("worker-*"))) == 2
    assert any(each.startswith("Sweeping") and "24 of 24" in each for each in shown)
    assert "<progress" not in text


def dips(bars):
    return per_bar(step, rsi=rsi(bars.close, 2), average=sma(bars.close, 5), level=10)


def step(bar, position, account):
    if not position.shares and bar.rsi < bar.level:
        return buy(weight=0.2)
    if position.shares and bar.close > bar.average:
        return flatten()
    return None


@pytest.mark.parametrize("symbol", ["AAPL", "IBM"])
def test_one_symbol_has_candles_named_signals_and_trades(symbol):
    result = bot.backtest(dips, data.load(), start="2004-01-01")
    candles, average, bought, sold, strength = result.plot(symbol).data
    assert (candles.type, average.name, strength.name) == ("candlestick", "average", "rsi")
    assert (average.yaxis, bought.yaxis, strength.yaxis) == ("y", "y", "y2")
    assert candles.close[-1] == pytest.approx(result.bars.history(symbol).close[-1])
    assert average.y[4:] == pytest.approx(np.convolve(candles.close, np.full(5, 0.2), "valid"), rel=1e-5)
    trades = result.trades[result.trades["symbol"] == symbol]
    assert list(bought.x) == list(trades["entry_time"])
    assert list(sold.text) == [reason for reason in trades["exit_reason"] if reason != "open"]
    assert bought.y == pytest.approx(candles.open[np.searchsorted(candles.x, bought.x)], rel=1e-3)


def test_a_plot_is_the_reports_chart():
    result = bot.backtest("crossover", data.load())
    equity = next(trace for trace in result.plot().data if trace.name == "crossover")
    assert list(equity.y) == list(result.equity)
    assert [trace.name for trace in result.plot("IBM").data[1:3]] == ["fast average", "slow average"]
    with pytest.raises(InputError, match="Did you mean 'IBM'"):
        result.plot("IBN")


def test_a_forecast_shows_the_close_to_come():
    bars = data.load().until("2002-06-28")
    made = forecast(bars)
    column = bars.symbols.index("IBM")
    expected = bars.traded.close[-1, column] * (1 + made.expected[-1, column])
    assert f"{expected:,.2f}" in Page(made._repr_html_()).text
    assert made.plot("IBM").data[-1].y[1] == pytest.approx(expected)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("bars", [oddly_named(), bars_of(A=[100]), bars_of(A=[100, 101, 102], B=[np.nan] * 3)])
def test_everything_displays_and_plots_and_names_stay_text(bars):
    sweep = bot.sweep("rise-fall", bars, {"rise": [0.1, 0.2], "fall": [0.1, 0.2]}, workers=1)
    for each in bars, bot.backtest("hold", bars), bot.compare(["rise-fall", "hold"], bars), sweep:
        page = Page(each._repr_html_())
        assert all(symbol in page.text for symbol in bars.symbols)
        assert not page.tags & {"b", "img", "script"}
        for figure in each.plot(), each.plot(bars.symbols[0]), each.plot(bars.symbols[-1]):
            assert figure.data
            assert not {trace.name for trace in figure.data} & set(ODD_NAMES[:2])
