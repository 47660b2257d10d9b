"""This table finds a broker's class by the name that a config gives it."""

from bot.paper.brokers.alpaca.broker import Alpaca
from bot.paper.brokers.interface import Broker

DEFAULT_BROKER = "built-in"
BROKERS: dict[str, type[Broker]] = {DEFAULT_BROKER: Broker, "alpaca": Alpaca}
