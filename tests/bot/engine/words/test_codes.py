import pytest

from bot.engine.kernel.codes import Kind, OrderStatus, OrderType, Reason, words
from bot.engine.words.orders import describe_request
from strategies.stepping.orders import RequestAction


@pytest.mark.parametrize("codes", [Kind, Reason, OrderType, OrderStatus])
def test_each_code_has_its_own_words(codes):
    assert len(set(map(words, codes))) == len(codes)


def test_each_action_of_a_step_has_its_words():
    described = [describe_request({"action": float(action), "good_for": 1.0}) for action in RequestAction if action]
    assert described == ["buy", "sell", "flatten", "move stops"]
