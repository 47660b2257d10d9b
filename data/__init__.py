"""Market data: bars, where they come from, and what their prices mean."""

from data.bars import Bars
from data.errors import InputError

__all__ = ["Bars", "InputError"]
