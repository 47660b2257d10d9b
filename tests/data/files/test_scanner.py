import numpy as np
import pytest

import data
from data import sources
from data.files.scanner import scan


def scanned(text):
    return scan(memoryview(text.encode()), 1, ",", 3, [1], [0])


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


def test_real_files_read_the_same_in_bulk(shared, monkeypatch):
    paths = [*(shared / "exports").iterdir(), *(shared / "exports_2").iterdir(), *shared.glob("market/etfs/[GH]*")]

    def readings():
        loaded = [data.load_histories(path).histories for path in paths if path.suffix != ".xlsx"]
        return [(each.times.tobytes(), each.values.tobytes(), each.findings) for one in loaded for each in one.values()]

    usual = readings()
    monkeypatch.setattr(sources, "BULK", 0)
    assert len(usual) > 30 and readings() == usual
