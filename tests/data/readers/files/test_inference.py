import numpy as np
import pytest

import data
from data import InputError
from tests.data.prices import saved, walk

PRICES = ["open", "high", "low", "close"]


@pytest.mark.parametrize("order", ["open high low close", "close high low open", "open close high low"])
def test_the_order_of_prices_without_a_header(tmp_path, order):
    frame = walk()
    frame[[*order.split(), "volume"]].to_csv(tmp_path / "A.csv", header=False)
    np.testing.assert_allclose(data.load(tmp_path).history("A").values[:5], frame.to_numpy().T)


def test_an_order_that_cannot_be_told_names_the_flag_even_in_a_folder(tmp_path):
    frame = walk().assign(open=lambda frame: frame.close)
    frame[["open", "close", "high", "low"]].to_csv(tmp_path / "B.csv", header=False)
    with pytest.raises(InputError, match="--columns"):
        data.load(saved(tmp_path, A=walk()))


@pytest.mark.parametrize("name", ["Turnover", "Dollar Volume", "ee"])
def test_a_column_that_may_be_the_volume_is_named(tmp_path, name):
    bars = data.load(saved(tmp_path, A=walk().rename(columns={"volume": name})))
    assert np.isnan(bars.volume).all() and f"volume={name}" in " ".join(bars.warnings)


@pytest.mark.parametrize(("name", "unit"), [("Volume (lakhs)", 1e5), ("Volume (crore)", 1e7)])
def test_volume_in_indian_units(tmp_path, name, unit):
    frame = walk()
    folder = saved(tmp_path, A=frame[PRICES].assign(**{name: frame.volume / unit}))
    np.testing.assert_allclose(data.load(folder).volume[:, 0], frame.volume)
