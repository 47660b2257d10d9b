import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import data
from data import InputError
from data.loading import cache
from sinnbot_runtime import memory


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SMALLEST", 0)
    days = pd.bdate_range("2000-01-03", periods=5000, name="date")
    for symbol in "AB":
        columns = {"close": 10.5, "volume": 50_000, "dividend": 0.1 * (days.day == 1), "score": days.day}
        pd.DataFrame(columns, days).to_csv(tmp_path / f"{symbol}.csv")
    (tmp_path / "DEAD.csv").write_text("")
    return tmp_path


def load(*sources, **keywords):
    """The bars, and whether files were parsed for them."""
    calls = []
    bars = data.load(*sources, progress=lambda *counts: calls.append(counts), **keywords)
    cache.wait()
    return bars, bool(calls)


def contents(bars):
    arrays = (*bars.traded, bars.close, bars.series["score"])
    return bars.symbols, bars.warnings, list(bars.times), [array.tobytes() for array in arrays]


def test_a_second_load_parses_nothing_and_gives_the_same_bars_and_warnings(folder):
    (first, parsed), (second, parsed_again) = load(folder), load(folder)
    assert (parsed, parsed_again) == (True, False)
    assert contents(second) == contents(first) and "DEAD" in second.warnings[0]
    assert not second.traded.close.flags.writeable


def test_a_file_rewritten_with_the_same_size_and_time_is_read_again(folder):
    load(folder)
    path = folder / "B.csv"
    status = path.stat()
    path.write_bytes(path.read_bytes().replace(b"10.5", b"10.7"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert load(folder)[0].traded.close[-1].tolist() == [10.5, 10.7]


def test_a_file_rewritten_while_the_others_are_read_is_read_again(folder):
    path = folder / "A.csv"
    data.load(folder, progress=lambda *_: path.write_bytes(path.read_bytes().replace(b"10.5", b"10.7")))
    assert load(folder)[0].traded.close[-1, 0] == 10.7


def test_other_files_options_and_versions_are_read_again(folder, monkeypatch):
    load(folder)
    assert load(folder, volume_unit="100")[0].traded.volume[0, 0] == 5_000_000
    shutil.copy(folder / "A.csv", folder / "C.csv")
    assert load(folder)[0].symbols == ("A", "B", "C")
    (folder / "A.csv").unlink()
    assert load(folder)[0].symbols == ("B", "C")
    monkeypatch.setattr(cache, "_CODE", "of a later version")
    assert load(folder)[1]


def test_an_archive_is_cached_by_what_it_holds(folder):
    for price in "10.5", "10.7":
        with zipfile.ZipFile(folder / "all.zip", "w") as archive:
            archive.writestr("A.csv", (folder / "A.csv").read_text().replace("10.5", price))
        loads = [load(folder / "all.zip") for _ in range(2)]
        assert [(bars.close[0, 0], parsed) for bars, parsed in loads] == [(float(price), True), (float(price), False)]


@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: old[:-1], lambda old: old[:-9000] + bytes(9000), lambda old: old[5:]]
)
def test_a_damaged_entry_is_replaced(folder, home, damage):
    first, _ = load(folder)
    (entry,) = (home / "loaded").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    second, parsed = load(folder)
    assert parsed and contents(second) == contents(first) and not load(folder)[1]


def test_nothing_is_kept_where_there_is_no_room_or_no_folder(folder, home, monkeypatch):
    (home / "loaded").write_text("in the way")
    assert load(folder)[1] and load(folder)[1]
    (home / "loaded").unlink()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=500_000))
    assert load(folder)[1] and not list((home / "loaded").iterdir())


def test_the_entries_used_longest_ago_make_room(folder, home, monkeypatch):
    load(folder, volume_unit="1")
    (entry,) = (home / "loaded").iterdir()
    monkeypatch.setattr(cache, "MOST_BYTES", 2.5 * entry.stat().st_size)
    assert [load(folder, volume_unit=unit)[1] for unit in "213132"] == [True, False, True, False, False, True]
    assert len(list((home / "loaded").iterdir())) == 2


def test_loads_at_the_same_time_agree(folder):
    with ThreadPoolExecutor(4) as pool:
        closes = list(pool.map(lambda _: data.load(folder).close, range(12)))
    assert all(np.array_equal(close, closes[0]) for close in closes)


def test_files_that_cannot_fit_in_memory_are_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 2**30)
    for name in "ABCD":
        with (tmp_path / f"{name}.csv").open("wb") as file:
            file.truncate(2**28)
    with pytest.raises(InputError, match=r"Reading 1,024 MiB of prices needs about 2\.2 GiB"):
        data.load(tmp_path)
