"""The HTML reports. Each function writes one self-contained file and returns its path."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from bot.report.accounts import AccountStatus, account_section
from bot.report.document import Destination, write_page

__all__ = ["AccountStatus", "status_page"]


def status_page(path: Destination, accounts: Iterable[AccountStatus]) -> Path:
    written = f"Written {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    return write_page(path, "Status", "Paper accounts", written, map(account_section, accounts))
