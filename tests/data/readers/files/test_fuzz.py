"""Whatever a file holds, the reader gives sound bars or an InputError. SINNBOT_FUZZ_CASES makes the run longer."""

import gzip
import os
import random
import re

import numpy as np
import pytest

import data
from tests.data.readers.files.test_files import SAME_BARS

SEEDS = [
    *SAME_BARS.values(),
    "symbol,date,close,dividend,split,currency\nA,20240112,10.5,0,1,USD\nB,20240112,7,0,0,USD\nA,20240115,5,.1,2:1,USD\n",
    "Date,Time,Open,Close,Adj Close\n1/15/24,9:30,10.5,11,5\n1/15/24,9:31,11,12,6\n1/16/24,9:30,12,13,7\n",
    "time,A,B\n1705069800,1.5,\n1705069860,1.6,2\n1705069920,1.7,3\n",
    "Date,Close,Splits\n2024-01-12 09:30:00-05:00,8.5,0\n2024-01-12 09:31:00-05:00,4.5,2\n",
]
PIECES = [
    *',;\t|\n\r"\0 .-:/0²٣$%(',
    *["", "nan", "inf", "1e999", "1e-320", "9" * 30, "0000-00-00", "9999-12-31", "24:61", "+99:99", "Z", "Feb", "1:0"],
    *["Date", "Time", "Close", "Adj Close", "Symbol", "Split", "Dividend", "Currency", "Volume", "45303", "True"],
]


def mutated(rng):
    tokens = re.findall(r"\w+|\W", rng.choice(SEEDS))
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(tokens) + 1)
        other = rng.randrange(len(tokens) + 1)
        tokens[at : at + rng.choice([0, 1, 1, 1, 5, 20])] = rng.choice(
            [[rng.choice(PIECES)], tokens[other : other + 9]]
        )
    content = "".join(tokens).encode(rng.choice(["utf-8"] * 5 + ["utf-16", "cp1252"]), "replace")
    content = gzip.compress(content, mtime=0) if rng.random() < 0.05 else content
    at = rng.randrange(len(content) + 1)
    return content[:at] + rng.randbytes(2) + content[at + 1 :] if rng.random() < 0.1 else content


@pytest.mark.filterwarnings("error")
def test_every_file_gives_bars_or_a_plain_error(tmp_path):
    path, read = tmp_path / "X.csv", 0
    cases = int(os.environ.get("SINNBOT_FUZZ_CASES", 600))
    for seed in range(cases):
        path.write_bytes(content := mutated(random.Random(seed)))
        try:
            bars = data.load(path)
        except data.InputError:
            continue
        except Exception as error:
            error.add_note(f"seed {seed}: {content!r}")
            raise
        read += 1
        open_, high, low, close, _, dividend, split = (each[~np.isnan(bars.close)] for each in bars.traded)
        assert bars.times.is_monotonic_increasing and bars.times.is_unique, content
        assert ((low > 0) & (low <= np.minimum(open_, close)) & (np.maximum(open_, close) <= high)).all(), content
        assert np.isfinite([high, dividend, split]).all() and (dividend >= 0).all() and (split > 0).all(), content
    assert read > cases / 5
