"""The brokers, by the name that a config gives them."""

from bot.paper.brokers.alpaca.broker import Alpaca
from bot.paper.brokers.built_in import BuiltIn
from bot.paper.brokers.interface import Broker

DEFAULT_BROKER = "built-in"
BROKERS: dict[str, type[Broker]] = {DEFAULT_BROKER: BuiltIn, "alpaca": Alpaca}
