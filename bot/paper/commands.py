"""What users leave in the log for the next tick: commands to accounts, and statements about prices."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from bot.engine.kernel.codes import Reason
from bot.paper.clock import instant
from bot.paper.store.accounts import AccountLog
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Checkpoint, Command, Statement
from sinnbot_runtime.errors import InputError, unknown_name_error


class Stance(NamedTuple):
    """Whether an account is paused or flattened after all its commands, and which symbols the user has closed."""

    waiting: list[Command]  # those that no decision has obeyed yet
    last_id: int | None
    paused: bool
    flattened: bool
    halted: bool  # for a drawdown
    kept_out: set[str]  # symbols flattened one by one


def stance_of(commands: Sequence[Command], saved: Checkpoint) -> Stance:
    obeyed = (saved.decision.command_id if saved.decision else None) or 0
    halt = saved.state.book["halted"]
    paused = False
    kept_out: set[str] = set()
    for command in commands:
        match command.word, command.symbol:
            case "pause", _:
                paused = True
            case "flatten", None:
                paused = False
                halt = Reason.FLATTENED if command.id > obeyed else halt
            case "resume", None:
                paused = False
                halt = Reason.NONE if command.id > obeyed else halt
                kept_out.clear()
            case "flatten", str(symbol):
                kept_out.add(symbol)
            case "resume", str(symbol):
                kept_out.discard(symbol)
            case "rename", str(symbol) if symbol in kept_out:
                kept_out.add(str(command.new_symbol))
    waiting = [command for command in commands if command.id > obeyed]
    last_id = commands[-1].id if commands else None
    flattened = halt == Reason.FLATTENED
    return Stance(waiting, last_id, paused, flattened, bool(halt) and not flattened, kept_out)


def stopped_since(commands: Sequence[Command]) -> str | None:
    """When the account was taken out of the config, if it still is."""
    changes = [command for command in commands if command.word in ("stop", "start")]
    return changes[-1].at if changes and changes[-1].word == "stop" else None


def leave_command(
    journal: Journal, word: str, now: datetime, only: str | None = None, symbol: str | None = None
) -> list[str]:
    """Returns the accounts that it is for."""
    accounts = _open_accounts(journal, only)
    symbol = known_symbol(journal, symbol) if symbol else None
    return _leave(journal, accounts, word, now, symbol=symbol)


def leave_deposit(journal: Journal, amount: float, now: datetime, only: str | None = None) -> list[str]:
    """A negative amount is a withdrawal. Returns the accounts that it is for."""
    accounts = _open_accounts(journal, only)
    if not 0.01 <= abs(amount) <= 1e12:
        raise InputError(f"The amount must be between 0.01 and 1e12, in or out, not {amount:g}.")
    for account in accounts:
        if (saved := account.checkpoint()) and -amount > saved.equity_cents / 100:
            raise InputError(f"{account.name} has only {saved.equity_cents / 100:,.2f} to withdraw.")
    return _leave(journal, accounts, "deposit", now, amount=amount)


def _leave(journal: Journal, accounts: Sequence[AccountLog], word: str, now: datetime, **details: Any) -> list[str]:
    with journal.writing():
        for account in accounts:
            account.add_command(word, instant(now), **details)
    return [account.name for account in accounts]


def leave_statement(journal: Journal, statement: Statement, now: datetime) -> None:
    _open_accounts(journal, None)
    if statement.symbol:
        statement = statement._replace(symbol=known_symbol(journal, statement.symbol))
    elif statement.kind != "source":
        raise InputError(f"Say which symbol the {statement.kind} is of, with --symbol.")
    if statement.value is not None and not 0 <= statement.value < 1e9:  # which NaN fails too
        raise InputError(f"The {statement.kind} must be a number of 0 or more, not {statement.value:g}.")
    if statement.kind in ("split", "dividend"):
        _check_event(journal, statement, now)
    elif statement.date:
        raise InputError("--date goes only with --split or --dividend.")
    if statement.kind == "rename" and str(statement.new_symbol).upper() in ("", str(statement.symbol).upper()):
        raise InputError(f"{statement.symbol} needs another name to be renamed to.")
    journal.add_statement(statement, instant(now))


def _check_event(journal: Journal, statement: Statement, now: datetime) -> None:
    """Refuse a split or a dividend whose size or date cannot be right."""
    value = statement.value or 0
    if statement.kind == "split" and not 1e-6 <= value <= 1e6:
        raise InputError("A split is the number of new shares for each old one, such as 2 or 0.1.")
    if not statement.date:
        raise InputError(f"Give the first day on which the price was without the {statement.kind}, with --date.")
    if statement.date[:10] > instant(now)[:10]:
        raise InputError(f"{statement.date} is in the future.")
    close = (journal.bar(str(statement.symbol), statement.date) or {}).get("close")
    if statement.kind == "dividend" and close and value > 5 * close:
        raise InputError(f"A dividend is for one share, and {value:g} is far more than its price of {close:g}.")


def known_symbol(journal: Journal, symbol: str) -> str:
    known = journal.symbols()
    if symbol not in known and symbol.upper() not in known:
        raise unknown_name_error("symbol", symbol, known)
    return symbol if symbol in known else symbol.upper()


def _open_accounts(journal: Journal, only: str | None) -> list[AccountLog]:
    if not (accounts := journal.accounts(only)):
        raise InputError("No account has opened yet. Run: sinnbot paper once")
    if not (running := [account for account in accounts if not stopped_since(account.commands())]):
        raise InputError(f"{accounts[0].name} is stopped. Put it back in the config first.")
    return running
