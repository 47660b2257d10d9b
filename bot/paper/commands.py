"""This module handles what users leave in the log for the next tick: commands, and their corrections of prices."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from bot.engine.kernel.codes import Reason
from bot.paper.clock import instant
from bot.paper.store.accounts import SINGLE_RESUMES, AccountLog
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Checkpoint, Command, ManualAdjustment
from sinnbot_runtime.errors import InputError, unknown_name_error


class CommandState(NamedTuple):
    """Whether an account is paused or flattened after all its commands, and which symbols the user has closed."""

    waiting: list[Command]  # the commands that no decision has obeyed yet
    last_id: int | None  # the id of the newest command
    paused: bool
    flattened: bool
    activity: str  # trading, paused, flattened or halted. Of a pause and a flatten, this names the newer one
    kept_out: set[str]  # the symbols that were flattened one by one, and not resumed


def command_state(commands: Sequence[Command], saved: Checkpoint) -> CommandState:
    """Work out from all an account's commands whether it is paused or flattened, and which are still to obey.

    A `resume` lifts one thing: the pause if there is one, or else the flatten or the drawdown halt. One that lifts the
    pause is listed among the waiting commands as "unpause", since it must leave the engine's halt alone.
    """
    obeyed = (saved.decision.command_id if saved.decision else None) or 0
    halt = saved.state.book["halted"]
    paused = is_pause_newest = False
    kept_out: set[str] = set()
    waiting = []
    for command in commands:
        is_waiting = command.id > obeyed
        match command.word, command.symbol:
            case "pause", _:
                paused = is_pause_newest = True
            case "flatten", None:
                is_pause_newest = False
                halt = Reason.FLATTENED if is_waiting else halt
            case "flatten", str(symbol):
                kept_out.add(symbol)
            case "resume", str(symbol):
                kept_out.discard(symbol)
            case "resume", None if paused:
                paused = False
                command = command._replace(word="unpause")
            case "resume", None if is_waiting:
                halt = Reason.NONE
            case "resume all", _:
                paused = False
                kept_out.clear()
                halt = Reason.NONE if is_waiting else halt
            case "rename", str(symbol) if symbol in kept_out:
                kept_out.remove(symbol)
                kept_out.add(str(command.new_symbol))
        if is_waiting:
            waiting.append(command)
    last_id = commands[-1].id if commands else None
    flattened = halt == Reason.FLATTENED
    activity = {Reason.NONE: "trading", Reason.FLATTENED: "flattened"}.get(halt, "halted")
    return CommandState(
        waiting, last_id, paused, flattened, "paused" if paused and is_pause_newest else activity, kept_out
    )


def stopped_since(commands: Sequence[Command]) -> str | None:
    """Return when the account with these commands was taken out of the config, or None if it is running."""
    changes = [command for command in commands if command.word in ("stop", "start")]
    return changes[-1].at if changes and changes[-1].word == "stop" else None


def leave_command(
    journal: Journal,
    word: str,
    now: datetime,
    only: str | None = None,
    symbol: str | None = None,
    amount: float | None = None,
) -> list[str]:
    """Write a command such as "pause" to the log for the next tick, and return the names of the accounts it is for.

    The command is for every running account, unless `only` names one. A "deposit" needs an `amount`, which is negative
    for a withdrawal.
    """
    accounts = _running_accounts(journal, only)
    symbol = known_symbol(journal, symbol) if symbol else None
    with journal.writing():  # The check is inside, so that two withdrawals at the same moment cannot both pass it.
        if word == "deposit":
            _check_deposit(accounts, amount)
        journal.remember(SINGLE_RESUMES, str(journal.latest_command_ids()[0]))
        for account in accounts:
            account.add_command(word, instant(now), symbol, amount=amount)
    return [account.name for account in accounts]


def _check_deposit(accounts: list[AccountLog], amount: float | None) -> None:
    """Refuse an amount that is missing or absurd, or a withdrawal of more than an account has left."""
    if amount is None:
        raise InputError("The amount must be a number.")
    if not 0.01 <= abs(amount) <= 1e12:
        raise InputError(f"The amount must be between 0.01 and 1e12, in or out, not {amount:g}.")
    for account in accounts:
        if saved := account.checkpoint():
            left = max(saved.equity_cents + announced_cents(command_state(account.commands(), saved), saved), 0) / 100
            if -amount > left:
                raise InputError(f"{account.name} has only {left:,.2f} left to withdraw.")


def announced_cents(commanded: CommandState, saved: Checkpoint) -> float:
    """Return the deposits less the withdrawals that an account has been told of and has not booked yet, in cents."""
    waiting = sum(round(each.amount * 100) for each in commanded.waiting if each.amount)
    return float(saved.state.book["arriving"] - saved.state.book["leaving"] + waiting)


def still_in_force(journal: Journal, names: Sequence[str]) -> list[str]:
    """Return a sentence for each pause, flatten or halt that stands in these accounts, with how to lift it."""
    lines = []
    for name in names:
        account = journal.account(name)
        if saved := account.checkpoint():
            state = command_state(account.commands(), saved)
            if state.activity != "trading":
                lines.append(f"{name} is still {state.activity}, until the next `resume`.")
            lines += [
                f"{name} still stays out of {symbol}, until `resume --symbol {symbol}`."
                for symbol in sorted(state.kept_out)
            ]
    return lines


def leave_adjustment(journal: Journal, adjustment: ManualAdjustment, now: datetime) -> None:
    """Check what a user stated with `paper correct`, and write it to the log for the next tick to apply."""
    _running_accounts(journal, None)
    if adjustment.symbol:
        adjustment = adjustment._replace(symbol=known_symbol(journal, adjustment.symbol))
    elif adjustment.kind != "source":
        raise InputError(f"Say which symbol the {adjustment.kind} is of, with --symbol.")
    if adjustment.value is not None and not 0 <= adjustment.value < 1e9:  # NaN fails this test too.
        raise InputError(f"The {adjustment.kind} must be a number of 0 or more, not {adjustment.value:g}.")
    if adjustment.kind in ("split", "dividend"):
        _check_event(journal, adjustment, now)
    elif adjustment.date:
        raise InputError("--date goes only with --split or --dividend.")
    if adjustment.kind == "rename" and str(adjustment.new_symbol).upper() in ("", str(adjustment.symbol).upper()):
        raise InputError(f"{adjustment.symbol} needs another name to be renamed to.")
    journal.add_adjustment(adjustment, instant(now))


def _check_event(journal: Journal, adjustment: ManualAdjustment, now: datetime) -> None:
    """Refuse a split or a dividend that a user stated, if its size or its date cannot be right."""
    value = adjustment.value or 0
    if adjustment.kind == "split" and not 1e-6 <= value <= 1e6:
        raise InputError("A split is the number of new shares for each old one, such as 2 or 0.1.")
    if not adjustment.date:
        raise InputError(f"Give the first day on which the price was without the {adjustment.kind}, with --date.")
    if adjustment.date[:10] > instant(now)[:10]:
        raise InputError(f"{adjustment.date} is in the future.")
    close = (journal.bar(str(adjustment.symbol), adjustment.date) or {}).get("close")
    if adjustment.kind == "dividend" and close and value > 5 * close:
        raise InputError(f"A dividend is for one share, and {value:g} is far more than its price of {close:g}.")


def known_symbol(journal: Journal, symbol: str) -> str:
    """Return a symbol that a user typed as the log spells it, trying upper case too, or raise InputError."""
    known = journal.symbols()
    for spelling in symbol, symbol.upper():
        if spelling in known:
            return spelling
    raise unknown_name_error("symbol", symbol, known)


def _running_accounts(journal: Journal, only: str | None) -> list[AccountLog]:
    """Return the accounts that can take a command: all that are not stopped, or the one named `only`.

    Raise InputError if there are none.
    """
    if not (accounts := journal.accounts(only)):
        raise InputError("No account has opened yet. Run: sinnbot paper once")
    if not (running := [account for account in accounts if not stopped_since(account.commands())]):
        raise InputError(f"{accounts[0].name} is stopped. Put it back in the config first.")
    return running
