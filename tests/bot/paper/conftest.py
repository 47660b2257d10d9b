import contextlib

import pytest

from tests.bot.paper.brokers.fake_alpaca import FakeAlpaca
from tests.bot.paper.trading_day import TradingDay
from tests.bot.paper.world import BUSY
from tests.data.readers.alpaca.fake_market_data import FakeMarketData
from tests.data.readers.vendors.exchange import Exchange


@pytest.fixture
def alpaca():
    with FakeAlpaca() as fake:
        yield fake


@pytest.fixture
def day(tmp_path, monkeypatch):
    with contextlib.ExitStack() as stack:

        def making(feed, accounts=BUSY, minutes=5, span=("2024-11-25", "2024-12-03"), broker=None, **market):
            exchange = Exchange("AB", *span, **market)
            alpaca_data = stack.enter_context(FakeMarketData(exchange, monkeypatch))
            return TradingDay(tmp_path, exchange, alpaca_data, feed, minutes, accounts, broker)

        yield making
