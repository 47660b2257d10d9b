from pathlib import Path

import pandas as pd
import pytest

import data
from data import InputError
from data.readers.files.names import resolve
from tests.data.readers.yahoo.fake_yahoo import FakeYahoo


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


@pytest.mark.parametrize(
    "content", ["", "Date,Close\n", "<html>404</html>", "Date,Close\n2024-01-12,0\n", "Date,Close\n2024-01-12,null\n"]
)
def test_a_dead_file_is_left_out_of_a_folder_but_not_when_named(folder, content):
    (folder / "B.csv").write_text(content)
    histories, failures = data.load_histories(folder, folder / "C.csv")
    assert (list(histories), sorted(failures)) == (["A", "BRK.A"], ["B", "C"])
    bars = data.load(folder)
    assert bars.symbols == ("A", "BRK.A") and "B.csv" in bars.warnings[0]
    for others in [folder], [folder / "A.txt"], []:
        with pytest.raises(InputError, match=r"B\.csv"):
            data.load(folder / "B.csv", *others)


def test_a_folder_fails_if_all_is_dead_or_a_file_with_prices_is_unclear(folder):
    Path("dead").mkdir()
    Path("dead/D.csv").write_text("")
    with pytest.raises(InputError, match="is empty"):
        data.load(folder, "dead")
    (folder / "B.csv").write_text("Date,Close\n01/02/2024,1.5\n01/03/2024,1.6\n")
    with pytest.raises(InputError, match="--date-order"):
        data.load(folder)


def test_a_list_of_members_may_lie_beside_the_prices(folder):
    (folder / "members.csv").write_text("symbol,start,end\nA,2024-01-02,\nB,2024-01-02,\nBRK.A,2024-01-02,\n")
    bars = data.load(folder, members=folder / "members.csv")
    assert (bars.symbols, bars.warnings) == (("A", "B", "BRK.A"), ())


@pytest.mark.parametrize("name", ["aapl", "brk-b", "btc-usd", "7203.t", "reliance.ns", "eurusd=x", "^gspc", "GOOGL"])
def test_a_ticker_may_be_typed_in_any_case(folder, name):
    assert resolve(name) == name.upper()


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("AAPL.csv", "No such file"),
        ("AAPL.XLSX", "No such file"),
        ("some/AAPL", "No such file"),
        (Path("AAPL"), "No such file"),
        ("pricse", "Did you mean prices"),
        ("prices/B", r"Did you mean prices/B\.csv"),
        ("prices2", "No such file or folder"),
        ("stocks2", "No such file or folder"),
        ("my-data", "No such file or folder"),
        ("Quotes", "No such file or folder"),
        ("sp500", "No such file or folder"),
        ("", "A source is"),
        (".", "no price files"),
    ],
)
def test_a_mistyped_path_is_not_a_ticker(folder, source, said):
    yahoo = FakeYahoo()
    with pytest.raises(InputError, match=said):
        data.load(source, **yahoo.on("2024-06-04"))
    assert not yahoo.asked


def test_a_symbol_in_two_files_that_differ_is_refused(folder):
    write(folder / "A.csv", close=10.6)
    with pytest.raises(InputError, match=r"A is in both prices/A\.csv and prices/A\.txt"):
        data.load(folder)


def test_an_unknown_option_value():
    with pytest.raises(InputError, match="Did you mean 'as-traded'"):
        data.load(prices="astraded")
    for option in {"zone": "New York"}, {"columns": "closing=X"}, {"columns": "X"}, {"volume_unit": "lots"}:
        with pytest.raises(InputError, match=f"--{next(iter(option)).replace('_', '-')}"):
            data.load(**option)


def test_letters_beyond_ascii_may_first_come_far_down_a_file(tmp_path):
    days = pd.bdate_range("2020-01-01", periods=500).strftime("%Y-%m-%d")
    rows = [f"{day},{symbol},10.5" for symbol in ("ABB", "ÖRSTED") for day in days]
    (tmp_path / "long.csv").write_text("\n".join(["Date,Symbol,Close", *rows]), encoding="utf-8")
    assert data.load(tmp_path / "long.csv").symbols == ("ABB", "ÖRSTED")
