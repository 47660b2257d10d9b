import numpy as np
import pandas as pd
import pytest

from data import Bars
from tests.data.prices import walk

FRAME = walk()


def read(name, volume, symbol="A", frame=FRAME, **options):
    bars = Bars.from_frames({symbol: frame.drop(columns="volume").assign(**{name: np.asarray(volume)})}, **options)
    return bars.volume[:, 0], any("--volume-unit" in warning for warning in bars.warnings)


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("Volume (millions)", 1e6),
        ("Volume in millions", 1e6),
        ("Vol (M)", 1e6),
        ("Volume ('000)", 1e3),
        ("volume_k", 1e3),
        ("成交量(手)", 100),
        ("Volume USD", FRAME.close),
    ],
)
def test_a_named_unit_is_converted(name, unit):
    per_unit = 1 / unit if isinstance(unit, pd.Series) else unit
    volume, said = read(name, FRAME.volume / per_unit)
    assert said and volume == pytest.approx(FRAME.volume)


@pytest.mark.parametrize(
    ("name", "unit", "symbol"),
    [("tick_volume", 1, "A"), ("Volume (lots)", 1, "A"), ("Volume", 1e6, "A"), ("Volume", 1, "EURUSD")],
)
def test_what_cannot_be_shares_is_set_aside(name, unit, symbol):
    volume, said = read(name, FRAME.volume / unit, symbol)
    assert said and np.isnan(volume).all()
    assert read(name, FRAME.volume / unit, symbol, volume_unit=str(unit))[0] == pytest.approx(FRAME.volume)


def test_shares_and_coins_are_left_alone():
    assert read("Volume", FRAME.volume / 3) == (pytest.approx(FRAME.volume / 3), False)
    coin = walk(times=pd.date_range("2023", periods=60))
    assert read("Volume", coin.volume / 1e6, frame=coin) == (pytest.approx(coin.volume / 1e6), False)


def test_a_strangely_small_volume_is_mentioned_and_can_be_ignored():
    assert read("Volume", FRAME.volume // 10_000) == (pytest.approx(FRAME.volume // 10_000), True)
    assert np.isnan(read("Volume", FRAME.volume, volume_unit="0")[0]).all()
