"""A run's other tables may lie in its folder of prices, and are not traded."""

import json

import numpy as np
import pandas as pd

from tests.commands import sinnbot
from tests.markets import random_walks, write_files


def test_deposits_and_factors_in_the_folder_of_prices_are_not_traded(tmp_path):
    bars = random_walks(1, rows=200)
    days = pd.DatetimeIndex(bars.times, name="date")
    prices = tmp_path / "prices"
    write_files(bars, prices)

    def backtest(folder):
        pd.Series(500.0, days[20::20], name="amount").to_csv(folder / "paid.csv")
        pd.Series(np.sin(np.arange(200)), days, name="market").to_csv(folder / "factors.csv")
        tables = "--deposits", folder / "paid.csv", "--factors", f"{folder / 'factors.csv'},unit=percent"
        ran = sinnbot("backtest", "hold", prices, *tables, "--json")
        assert ran.code == 0, ran.err
        return json.loads(ran.out)["final_equity"]

    assert backtest(tmp_path) == backtest(prices)
