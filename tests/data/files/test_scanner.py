import numpy as np
import pytest

import data
from data import sources
from data.files.scanner import scan


def scanned(text, first="large_binary"):
    return scan(memoryview(text.encode()), 1, ",", 3, {0: first, 1: "double"})


def test_numbers_have_the_bits_that_python_gives_them():
    rng = np.random.default_rng(0)
    wholes = rng.integers(0, 10 ** rng.integers(1, 19, 100_000)).tolist()
    wholes += [2**53 + n for n in range(50)] + [5 * (2**53 + n) for n in range(1, 400, 2)]  # half-way between floats
    cells = ["-0.5", ".5", "5.", "007", "-0"]
    for digits, place in zip(map(str, wholes), rng.integers(0, 19, len(wholes)), strict=True):
        cells += [f"{digits[:place]}.{digits[place:]}", f"{digits[:-1]}.{digits[-1]}"]
    columns = scanned("a,b,c\r\n" + "\r\n".join(f"row {n},{cell},x" for n, cell in enumerate(cells)))
    assert columns[0].num_chunks > 1  # so more than one block was read
    assert columns[0].to_pylist() == [f"row {n}".encode() for n in range(len(cells))]
    assert columns[1].tobytes() == np.array([float(cell) for cell in cells]).tobytes()


@pytest.mark.parametrize(
    "line",
    ["a,1e3,x", "a,-,x", "a,.,x", "a,1.2.3,x", "a, 1,x", "a,1", "a,1,x,y", "", 'a,1,"x"', "a\r,1,x", f"a,{10**18},x"],
)
def test_it_gives_up_on_anything_else(line):
    assert np.isnan(scanned("a,b,c\na,,x\n")[1][0])
    assert scanned(f"a,b,c\na,1,x\n{line}\na,1,x\n") is None


def test_dates_are_those_of_numpy():
    times = np.datetime64("1900-01-01") + np.random.default_rng(0).integers(0, 9 * 10**9, 20_000).astype("m8[s]")
    days = times.astype("M8[D]")
    cells = [*days.astype(str), *times.astype(str), *np.char.replace(times.astype(str), "T", " ")]
    read = scanned("a,b,c\n" + "".join(f"{cell},1,\n" for cell in cells), "timestamp[us]")[0]
    assert np.array_equal(read, np.concatenate([days, times, times]))


@pytest.mark.parametrize(
    "cell",
    [
        *("", "2023-02-29", "2024-04-31", "2024-13-01", "2024-00-10", "2024-01-00", "20x4-01-02", "x024-01-02"),
        *("2024-01-02 24:00:00", "2024-01-02 09:60:00", "2024-01-02 09:30", "2024-01-02 09:30:00Z", "2024/01/02"),
    ],
)
def test_it_gives_up_on_any_other_date(cell):
    assert scanned(f"a,b,c\n2024-01-01,1,\n{cell},1,", "timestamp[us]") is None


def test_real_files_read_the_same_in_bulk(shared, monkeypatch):
    paths = [*(shared / "exports").iterdir(), *(shared / "exports_2").iterdir(), *shared.glob("market/etfs/[GH]*")]

    def readings():
        loaded = [data.load_histories(path).histories for path in paths if path.suffix != ".xlsx"]
        return [(each.times.tobytes(), each.values.tobytes(), each.findings) for one in loaded for each in one.values()]

    usual = readings()
    monkeypatch.setattr(sources, "BULK", 0)
    assert len(usual) > 30 and readings() == usual
