"""Market data: bars, where they come from, and what their prices mean."""

from data.bars import Bars
from data.calendar import Calendar
from data.errors import InputError
from data.history import Finding, History
from data.overlap import Joined, Revision, join
from data.sources import load

__all__ = ["Bars", "Calendar", "Finding", "History", "InputError", "Joined", "Revision", "join", "load"]
