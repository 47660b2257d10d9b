"""The commands that users leave in the log, for the next tick to apply."""

from datetime import datetime

from bot.paper.clock import instant
from bot.paper.store.journal import Journal
from sinnbot_runtime.errors import InputError


def leave_command(journal: Journal, word: str, now: datetime, only: str | None = None) -> list[str]:
    """Returns the accounts that it is for."""
    if (journal.recall("id") or "").startswith("replay"):
        raise InputError(f"{journal.path} holds a replay, which takes no commands.")
    if not (accounts := journal.accounts(only)):
        raise InputError("No account has opened yet. Run: sinnbot paper once")
    with journal.writing():
        for account in accounts:
            account.add_command(word, instant(now))
    return [account.name for account in accounts]
