import pytest

from tests.bot.paper.brokers.fake_alpaca import FakeAlpaca


@pytest.fixture
def alpaca():
    with FakeAlpaca() as fake:
        yield fake
