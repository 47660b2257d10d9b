from pathlib import Path

import pandas as pd
import pytest

import data
from data import InputError
from tests.data.yahoo.fake_yahoo import FakeYahoo


def write(path, freq="B", periods=8, close=10.5):
    times = pd.date_range("2024-01-08", periods=periods, freq=freq, name="date")
    pd.DataFrame({"open": close, "close": close}, index=times).to_csv(path)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("prices").mkdir()
    for name in "B.csv", "BRK.A.csv.gz", "A.txt":
        write(Path("prices", name))
    Path("prices/README.txt").write_text("My prices")
    return Path("prices")


def test_the_sample():
    bars = data.load()
    assert (bars.symbols, len(bars)) == (("AAPL", "FB", "GOOG", "IBM", "MSFT"), 3270)
    assert "built-in sample" in bars.warnings[0]
    split = bars.row_from("2005-02-28")
    assert bars.traded.close[split - 1 : split + 1, 0].tolist() == [88.99, 44.86]
    assert bars.close[split, 0] / bars.close[split - 1, 0] == pytest.approx(44.86 * 2 / 88.99)
    assert bars.traded.dividend[bars.row_from("2004-11-15"), 4] == 3.08


def test_a_folder_is_sorted_and_reports_progress(folder):
    calls = []
    bars = data.load(folder, folder / "B.csv", progress=lambda *counts: calls.append(counts))
    assert (bars.symbols, bars.warnings) == (("A", "B", "BRK.A"), ())
    assert calls == [(1, 3), (2, 3), (3, 3)]


def test_one_unreadable_file_fails_a_load_but_not_the_other_histories(folder):
    (folder / "B.csv").write_text("")
    histories, failures = data.load_histories(folder, folder / "C.csv")
    assert (list(histories), sorted(failures)) == (["A", "BRK.A"], ["B", "C"])
    with pytest.raises(InputError, match=r"B\.csv is empty"):
        data.load(folder)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("AAPL.csv", "No such file"),
        ("AAPL.XLSX", "No such file"),
        ("some/AAPL", "No such file"),
        (Path("AAPL"), "No such file"),
        ("pricse", "Did you mean prices"),
        ("prices/B", r"Did you mean prices/B\.csv"),
        ("", "A source is"),
        (".", "no price files"),
    ],
)
def test_a_mistyped_path_is_not_a_ticker(folder, source, said):
    yahoo = FakeYahoo()
    with pytest.raises(InputError, match=said):
        data.load(source, **yahoo.on("2024-06-04"))
    assert not yahoo.asked


def test_a_symbol_in_two_files_is_refused(folder):
    write(folder / "A.csv")
    with pytest.raises(InputError, match=r"A is in both prices/A\.csv and prices/A\.txt"):
        data.load(folder)


def test_bars_of_different_lengths(folder):
    write(folder / "W.csv", "W")
    assert "W is weekly" in data.load(folder).warnings[0]
    write(folder / "H.csv", "h")
    with pytest.raises(InputError, match="H has intraday bars"):
        data.load(folder)


def test_an_unknown_option_value():
    with pytest.raises(InputError, match="Did you mean 'as-traded'"):
        data.load(prices="astraded")
