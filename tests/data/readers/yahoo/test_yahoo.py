import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests

import data
from data import InputError
from tests.data.readers.yahoo.fake_yahoo import NOT_FOUND, FakeYahoo, chart, evening

FORMAT_1 = Path(__file__).parent / "store_format_1"
FAILURES = {
    "limiting requests": (429, "Too Many Requests"),
    "did not answer in time": requests.ReadTimeout(),
    "cannot be reached": requests.ConnectionError(),
    "error page": (500, "<html>Oops</html>"),
    "an error page": (200, "<html>Will be right back</html>"),
}


def fetch(yahoo, day, **options):
    histories, failures = data.load_histories("ABC", **yahoo.on(day), **options)
    assert not failures
    return histories["ABC"]


def kinds(history):
    return [finding.kind for finding in data.examine(history)]


def test_splits_are_undone_in_prices_dividends_and_volume():
    yahoo = FakeYahoo(ABC=chart([50, 51, 52], splits={2: 2}, dividends={1: 0.25}))
    traded = data.load("abc", **yahoo.on("2024-06-05")).traded
    assert traded.close[:, 0].tolist() == [100, 102, 52]
    assert traded.dividend[:, 0].tolist() == [0, 0.5, 0]
    assert traded.split[:, 0].tolist() == [1, 1, 2]
    assert traded.volume[:, 0].tolist() == [500, 500, 1000]


@pytest.mark.parametrize(
    "later",
    [chart([50, 51, 52], splits={2: 2}), chart([50, 51, 52]), chart([100, 102, 52], splits={2: 2})],
    ids=["applied and listed", "applied but not listed", "listed but not applied"],
)
def test_a_split_between_fetches_is_not_a_crash(later):
    yahoo = FakeYahoo(ABC=chart([100, 102]))
    fetch(yahoo, "2024-06-04")
    yahoo.replies["ABC"] = later
    for _ in range(2):
        bars = data.load("ABC", **yahoo.on("2024-06-05"))
        assert bars.traded.close[:, 0].tolist() == [100, 102, 52]
        assert bars.close[:, 0].tolist() == [100, 102, 104]


def test_a_second_fetch_asks_only_for_an_overlap():
    yahoo = FakeYahoo(ABC=chart(range(100, 130), first="2024-04-01"))
    fetch(yahoo, "2024-05-10")
    yahoo.replies["ABC"] = chart(range(100, 131), first="2024-04-01")
    assert fetch(yahoo, "2024-05-13").close.tolist() == list(range(100, 131))
    assert yahoo.asked[-1] == ("ABC", "2024-04-29")


def test_a_revision_is_reported_once_and_the_old_bar_stays_recoverable():
    yahoo = FakeYahoo(ABC=chart([100, 101, 102]))
    fetch(yahoo, "2024-06-05")
    yahoo.replies["ABC"] = chart([100, 105, 102, 103], dividends={2: 0.5})
    history = fetch(yahoo, "2024-06-06")
    assert history.close.tolist() == [100, 105, 102, 103]
    assert history.column("dividend").tolist() == [0, 0, 0.5, 0]
    assert "2024-06-04 changed from 101 to 105" in history.findings[0].message
    assert kinds(fetch(yahoo, "2024-06-06")) == []
    assert kinds(data.stored("ABC")) == ["revised"]
    assert data.stored("ABC", as_of=evening("2024-06-05")).close.tolist() == [100, 101, 102]


def test_a_full_fetch_takes_a_correction_older_than_the_overlap():
    yahoo = FakeYahoo(ABC=chart([1, *[100] * 19]))
    assert kinds(fetch(yahoo, "2024-06-28")) == ["100x"]
    yahoo.replies["ABC"] = chart([100] * 20)
    assert fetch(yahoo, "2024-06-28").close[0] == 1
    assert fetch(yahoo, "2024-06-29", full=True).close[0] == 100
    assert data.stored("ABC", as_of=evening("2024-06-28")).close[0] == 1


@pytest.mark.parametrize(("utc", "closes"), [("15:00", [100]), ("20:10", [100]), ("20:15", [100, 51])])
def test_an_unfinished_bar_is_not_stored(utc, closes):
    yahoo = FakeYahoo(ABC=chart([50, 51], splits={1: 2}))
    now = datetime.fromisoformat(f"2024-06-04T{utc}Z")
    data.load("ABC", session=yahoo.session, now=now)
    assert data.stored("ABC").close.tolist() == closes


@pytest.mark.parametrize(
    ("live", "settled", "decimals", "is_revision"),
    [
        (269.2749938964844, 269.2799987792969, 2, False),
        (269.2749938964844, 269.2699890136719, 2, False),
        (3.455, 3.46, 2, False),
        (0.41235, 0.4124, 4, False),
        (269.27, 269.28, 2, True),
        (0.4123, 0.415, 4, True),
    ],
)
def test_an_open_that_is_only_rounded_later_is_no_revision(live, settled, decimals, is_revision):
    close = round(live * 1.001, decimals)
    yahoo = FakeYahoo(ABC=chart([close] * 2, opens=[close, live], priceHint=decimals))
    fetch(yahoo, "2024-06-04")
    yahoo.replies["ABC"] = chart([close] * 3, opens=[close, settled, close], priceHint=decimals)
    history = fetch(yahoo, "2024-06-05")
    assert ("revised" in kinds(history)) == is_revision
    assert history.column("open")[1] == (settled if is_revision else live)


def test_an_open_of_zero_is_unknown_and_its_bar_is_kept():
    history = fetch(FakeYahoo(ABC=chart([100, 101, 102], opens=[100, 0, 102])), "2024-06-05")
    assert history.close.tolist() == history.column("open").tolist() == [100, 101, 102]


def test_a_bar_served_empty_is_filled_in_later():
    yahoo = FakeYahoo(ABC=chart([100, None, 102, None]))
    assert fetch(yahoo, "2024-06-06").close.tolist() == [100, 102]
    yahoo.replies["ABC"] = chart([100, 101, 102, 103])
    assert fetch(yahoo, "2024-06-06").close.tolist() == [100, 101, 102, 103]


def test_an_event_that_moves_to_another_day_counts_once():
    yahoo = FakeYahoo(ABC=chart([50, None, 50, 50], splits={1: 2}, dividends={3: 1}))
    assert fetch(yahoo, "2024-06-06").column("split").tolist() == [1, 2, 1]
    yahoo.replies["ABC"] = chart([50] * 5, splits={1: 2}, dividends={4: 1})
    history = fetch(yahoo, "2024-06-07")
    assert history.column("split").tolist() == [1, 2, 1, 1, 1]
    assert history.column("dividend").tolist() == [0, 0, 0, 0, 1]


def test_a_spin_off_is_paid_as_cash():
    history = fetch(FakeYahoo(ABC=chart([100, 100], splits={1: 1.281})), "2024-06-04")
    assert history.close == pytest.approx([128.1, 100])
    assert history.column("dividend") == pytest.approx([0, 28.1])
    assert history.column("split").tolist() == [1, 1]
    assert kinds(history) == ["spin-off"]


def test_an_old_split_that_was_never_applied_is_named():
    yahoo = FakeYahoo(ABC=chart([100, 102, *[20] * 18], splits={2: 5}))
    assert "2024-06-05" in data.load("ABC", **yahoo.on("2024-06-28")).warnings[0]


@pytest.mark.parametrize(("said", "reply"), [*FAILURES.items(), ("does not know that symbol", NOT_FOUND)])
def test_failures_are_told_apart(said, reply):
    yahoo = FakeYahoo(ABC=reply)
    with pytest.raises(InputError, match=f"ABC.*{said}"):
        data.load("ABC", **yahoo.on("2024-06-04"))
    assert bool(yahoo.pauses) == (reply is not NOT_FOUND)


@pytest.mark.parametrize(("said", "reply"), [*FAILURES.items(), ("does not know", NOT_FOUND), ("no bars", chart([]))])
def test_after_a_failure_the_store_serves_and_says_its_age(said, reply):
    yahoo = FakeYahoo(ABC=chart([100, 101]))
    fetch(yahoo, "2024-06-04")
    yahoo.replies["ABC"] = reply
    bars = data.load("ABC", **yahoo.on("2024-06-07"))
    assert bars.close[:, 0].tolist() == [100, 101]
    assert said in bars.warnings[0]
    assert "3 days old" in bars.warnings[0]


def test_a_retry_really_asks_again():
    yahoo = FakeYahoo(ABC=FAILURES["error page"])
    options = yahoo.on("2024-06-04") | {"sleep": lambda _: yahoo.replies.update(ABC=chart([100, 101]))}
    assert len(data.load("ABC", **options)) == 2


def test_a_rate_limit_stops_the_batch():
    yahoo = FakeYahoo(A=chart([1, 1]), B=FAILURES["limiting requests"], C=chart([1, 1]))
    histories, failures = data.load_histories("A", "B", "C", **yahoo.on("2024-06-04"))
    assert (list(histories), list(failures)) == (["A"], ["B", "C"])
    assert "C" not in dict(yahoo.asked)


def test_retries_have_a_deadline():
    symbols = [f"S{n}" for n in range(40)]
    yahoo = FakeYahoo(**dict.fromkeys(symbols, requests.ReadTimeout()))
    assert list(data.load_histories(*symbols, **yahoo.on("2024-06-04")).failures) == symbols
    assert 30 < sum(yahoo.pauses) < 75


def test_one_bad_symbol_does_not_lose_the_rest_and_is_not_dropped_in_silence():
    yahoo = FakeYahoo(A=chart([1, 1]), C=chart([2, 2]))
    with pytest.raises(InputError, match="Could not fetch B"):
        data.load("A", "B", "C", **yahoo.on("2024-06-04"))
    assert data.stored("C").close.tolist() == [2, 2]


def test_a_lost_open_column_is_named():
    reply = chart([100, 101])
    del reply["chart"]["result"][0]["indicators"]["quote"][0]["open"]
    with pytest.raises(InputError, match="open"):
        data.load("ABC", **FakeYahoo(ABC=reply).on("2024-06-04"))


@pytest.mark.parametrize("key", ["regularMarketTime", "regularMarketPrice", "priceHint"])
def test_optional_metadata_may_be_null_but_not_nonsense(key):
    assert len(fetch(FakeYahoo(ABC=chart([100, 101], **{key: None})), "2024-06-04")) == 2
    with pytest.raises(InputError, match="not in the usual form"):
        data.load("XYZ", **FakeYahoo(XYZ=chart([100, 101], **{key: "soon"})).on("2024-06-04"))


def test_the_volume_of_a_coin_is_counted_in_coins():
    yahoo = FakeYahoo(ABC=chart([100, 125, 200], zone="UTC", instrumentType="CRYPTOCURRENCY"))
    assert fetch(yahoo, "2024-06-05").column("volume").tolist() == [10, 8]
    assert fetch(yahoo, "2024-06-06").column("volume").tolist() == [10, 8, 5]
    assert data.stored("ABC").column("volume").tolist() == [10, 8, 5]


def test_a_volume_as_large_as_bitcoins_is_converted_once():
    reply = chart([50_000] * 40, zone="UTC", instrumentType="CRYPTOCURRENCY", every="D", volume=3 * 10**10)
    bars = data.load("BTC-USD", **FakeYahoo(**{"BTC-USD": reply}).on("2024-07-13"))
    assert bars.traded.volume[:, 0].tolist() == [600_000] * 40


def test_mixed_currencies_are_refused():
    yahoo = FakeYahoo(A=chart([1, 1], currency="GBP"), B=chart([1, 1], currency="GBp"))
    with pytest.raises(InputError, match="A is in GBP, B is in GBp"):
        data.load("A", "B", **yahoo.on("2024-06-04"))


def test_a_store_of_format_1_opens(home):
    shutil.copytree(FORMAT_1, home / "yahoo")
    history = data.stored("ABC")
    assert (history.close.tolist(), history.currency) == ([100, 103, 52], "USD")
    assert history.column("split").tolist() == [1, 1, 2]
    assert data.stored("ABC", as_of=evening("2024-06-04")).close.tolist() == [100, 102]


@pytest.mark.parametrize("ticker", ["CON", "PRN", "AUX.V", "CON.DE", "NUL", "COM1", "LPT9.L"])
def test_no_file_in_the_store_has_a_name_that_windows_keeps_for_a_device(home, ticker):
    data.load(ticker, **FakeYahoo(**{ticker: chart([100, 101])}).on("2024-06-04"))
    assert data.stored(ticker).close.tolist() == [100, 101]
    assert {each.name.split(".")[0] for each in (home / "yahoo").iterdir()}.isdisjoint([ticker.split(".")[0]])


@pytest.mark.parametrize("ticker", ["CON.DE", "CONN"])
def test_a_file_that_an_earlier_release_named_after_a_device_opens_whole_and_grows(home, ticker):
    (home / "yahoo").mkdir()
    shutil.copy(FORMAT_1 / "ABC.npz", home / "yahoo" / f"{ticker}.npz")
    assert data.stored(ticker).close.tolist() == [100, 103, 52]
    data.load(ticker, **FakeYahoo(**{ticker: chart([50, 51.5, 52, 53], splits={2: 2})}).on("2024-06-06"))
    assert data.stored(ticker).close.tolist() == [100, 103, 52, 53]
    assert data.stored(ticker, as_of=evening("2024-06-04")).close.tolist() == [100, 102]


def test_a_store_without_a_listing_is_asked_for_once_and_keeps_every_version(home):
    shutil.copytree(FORMAT_1, home / "yahoo")
    yahoo = FakeYahoo(ABC=chart([50, 51.5, 52], splits={2: 2}))
    for _ in range(2):
        assert fetch(yahoo, "2024-06-05").close.tolist() == [100, 103, 52]
    assert yahoo.requests == 1
    assert data.stored("ABC", as_of=evening("2024-06-04")).close.tolist() == [100, 102]


@pytest.mark.parametrize("fault", ["damaged", "newer"])
def test_a_damaged_or_newer_store_is_refused_untouched(home, fault):
    path = shutil.copytree(FORMAT_1, home / "yahoo") / "ABC.npz"
    if fault == "damaged":
        path.write_bytes(path.read_bytes().replace(np.float64(103).tobytes(), np.float64(104).tobytes()))
    else:
        np.savez(path, about=json.dumps({"format": 2}))
    before = path.read_bytes()
    with pytest.raises(InputError, match=fault):
        data.load("ABC", **FakeYahoo(ABC=chart([1, 1])).on("2024-06-04"))
    assert path.read_bytes() == before


def test_a_failed_write_leaves_the_store_whole(monkeypatch):
    yahoo = FakeYahoo(ABC=chart([100, 101, 102]))
    fetch(yahoo, "2024-06-04")

    def disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    assert "No space left" in fetch(yahoo, "2024-06-05").findings[0].message
    assert data.stored("ABC").close.tolist() == [100, 101]


def test_two_processes_share_the_store():
    script = """if True:
        import data
        from tests.data.readers.yahoo.fake_yahoo import FakeYahoo, chart
        yahoo = FakeYahoo(ABC=chart(range(100, 110)))
        for day in range(7, 15):
            assert not any("Using the stored" in w for w in data.load("ABC", **yahoo.on(f"2024-06-{day:02}")).warnings)
    """
    workers = [subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[4]) for _ in range(2)]
    assert [worker.wait(120) for worker in workers] == [0, 0]
    assert data.stored("ABC").close.tolist() == list(range(100, 110))


def recorded(shared, name):
    text = (shared / "wire" / "yahoo" / f"{name}.json").read_text()
    yahoo = FakeYahoo(ABC=(404 if "404" in name else 200, text))
    return json.loads(text), data.load_histories("ABC", **yahoo.on("2026-01-01"))


@pytest.mark.parametrize(
    "name",
    [
        "AAPL_2025",
        "AAPL_split_and_dividend",
        "BTC-USD",
        "INRX_null_bar",
        "MSFT_dividends",
        "NVDA_split",
        "OCDO.L_pence",
    ],
)
def test_recorded_replies(shared, name):
    reply, (histories, _) = recorded(shared, name)
    result, history = reply["chart"]["result"][0], histories["ABC"]
    closes = pd.Series(result["indicators"]["quote"][0]["close"], dtype=float)
    zone = result["meta"]["exchangeTimezoneName"]
    days = [datetime.fromtimestamp(stamp, UTC) for stamp in result["timestamp"]]
    assert history.times.astype("datetime64[D]").tolist() == list(
        pd.DatetimeIndex(days).tz_convert(zone).date[closes.notna()]
    )
    assert history.close[-1] == closes.dropna().iloc[-1]
    assert history.currency == result["meta"]["currency"]
    adjusted = [close for close in result["indicators"]["adjclose"][0]["adjclose"] if close]
    total = data.Bars.from_histories(histories).close[:, 0]
    assert total[-1] / total[0] == pytest.approx(adjusted[-1] / adjusted[0], rel=1e-3)  # NVDA lists no dividends


def test_the_recorded_split_of_nvidia(shared):
    history = recorded(shared, "NVDA_split")[1].histories["ABC"].until("2021-07-20")
    assert history.column("split")[-1] == 4
    assert history.close[-2] / history.close[-1] == pytest.approx(751.19 / 186.12, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("delisted_404_TRANSCRIBED", "does not know"),
        ("CAPIO.ST_no_data", "no bars"),
        ("AAPL_weekend_1m_no_bars", "no bars"),
        ("VFINX_2025", "not daily"),
    ],
)
def test_recorded_replies_without_daily_bars(shared, name, said):
    assert said in str(recorded(shared, name)[1].failures["ABC"])


def test_a_ticker_without_any_open_can_be_read_back_from_the_store():
    fetch(FakeYahoo(ABC=chart([100, 101], opens=[0, 0])), "2024-06-04")
    assert kinds(data.stored("ABC")) == ["closes only"]
