"""A first fetch close to a split, when Yahoo's list of splits and its prices may be out of step."""

from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import data
from tests.data.readers.yahoo.fake_yahoo import FakeYahoo, chart

ROWS = 15  # before the split; more than a refresh asks for again


def reply(ratio, is_applied, is_listed, after=0, **meta):
    """A stock that trades at 120 until its split, and is worth the same after it."""
    closes = [120 / ratio if is_applied else 120] * ROWS + [120 / ratio] * after
    return chart(closes, first="2024-04-01", splits={ROWS: ratio} if is_listed else None, **meta)


def test_a_split_still_to_come_by_the_real_clock_is_undone():
    now = datetime.now(UTC)
    first = pd.Timestamp(now.date() - timedelta(days=4))
    yahoo = FakeYahoo(ABC=chart([50, 51], first=first, every="D", splits={6: 2}))
    assert data.load("ABC", session=yahoo.session, now=now).traded.close[:, 0].tolist() == [100, 102]


@pytest.mark.parametrize("is_applied", [True, False])
def test_on_the_eve_the_last_quote_shows_what_really_traded(is_applied):
    yahoo = FakeYahoo(ABC=reply(2, is_applied, is_listed=True, regularMarketPrice=120))
    assert data.load("ABC", **yahoo.on("2024-04-19")).traded.close[:, 0].tolist() == [120] * ROWS


@pytest.mark.parametrize("ratio", [2, 0.1, 1.5])
@pytest.mark.parametrize("applied_next", [True, False], ids=["then applied", "then only listed"])
@pytest.mark.parametrize("is_listed", [True, False], ids=["listed", "unlisted"])
@pytest.mark.parametrize("is_applied", [True, False], ids=["applied", "not applied"])
def test_after_a_first_fetch_on_the_eve_a_split_counts_once(is_applied, is_listed, applied_next, ratio):
    yahoo = FakeYahoo(ABC=reply(ratio, is_applied, is_listed))
    data.load("ABC", **yahoo.on("2024-04-19"))
    for after, day, applied in (1, "2024-04-22", applied_next), (2, "2024-04-23", True):
        yahoo.replies["ABC"] = reply(ratio, applied, is_listed=True, after=after)
        bars = data.load("ABC", **yahoo.on(day))
        assert bars.traded.close[:, 0] == pytest.approx([120] * ROWS + [120 / ratio] * after)
        assert bars.close[:, 0] == pytest.approx([120] * (ROWS + after))


@pytest.mark.parametrize("ratio", [2, 0.1, 1.05])
def test_a_first_fetch_on_the_day_of_a_split_that_is_applied_late(ratio):
    yahoo = FakeYahoo(ABC=reply(ratio, is_applied=False, is_listed=True, after=1))
    bars = data.load("ABC", **yahoo.on("2024-04-22"))
    if ratio != 1.05:  # which looks like any day's move until the prices are rescaled
        assert bars.close[:, 0] == pytest.approx([120] * (ROWS + 1))
    yahoo.replies["ABC"] = reply(ratio, is_applied=True, is_listed=True, after=2)
    assert data.load("ABC", **yahoo.on("2024-04-23")).close[:, 0] == pytest.approx([120] * (ROWS + 2))


@pytest.mark.parametrize("is_listed", [True, False])
def test_prices_rescaled_early_after_older_fetches_lose_nothing(is_listed):
    yahoo = FakeYahoo(ABC=reply(2, is_applied=False, is_listed=False))
    data.load("ABC", **yahoo.on("2024-04-18"))
    yahoo.replies["ABC"] = reply(2, is_applied=True, is_listed=is_listed)
    data.load("ABC", **yahoo.on("2024-04-19"))
    yahoo.replies["ABC"] = reply(2, is_applied=True, is_listed=True, after=1)
    assert data.load("ABC", **yahoo.on("2024-04-22")).close[:, 0] == pytest.approx([120] * (ROWS + 1))
