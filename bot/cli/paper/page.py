"""From a trade log to its snapshot. The daemon is handed this, so that it need not know about reports."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bot.paper.store.journal import Journal
    from data.bars import Bars


def write_page(path: Path, journal: "Journal", bars: "Bars | None", now: datetime) -> None:
    from bot.paper.views.standings import standings
    from bot.report.dashboard.pages import snapshot

    snapshot(path, journal, standings(journal, bars), now)
