import pytest

from tests.paper.fake_alpaca import FakeAlpaca


@pytest.fixture
def alpaca():
    with FakeAlpaca() as fake:
        yield fake
