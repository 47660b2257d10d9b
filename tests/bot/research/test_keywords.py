"""A mistaken keyword is refused in words that say what to do."""

import pytest

import bot
from data import InputError
from tests.markets import random_walks


def test_a_flag_for_reading_is_pointed_to_load(tmp_path):
    (tmp_path / "paid.csv").write_text("date,amount\n05/01/2024,500\n")
    with pytest.raises(InputError, match=r"date_order says how files are read. Pass it to data.load"):
        bot.backtest("hold", random_walks(1, rows=30), deposits=tmp_path / "paid.csv", date_order="dmy")


@pytest.mark.parametrize("seed", [1.5, -1])
def test_a_seed_is_a_whole_number(seed):
    with pytest.raises(InputError, match="seed must be a whole number"):
        bot.compare(["crossover"], random_walks(1, rows=200), seed=seed)
