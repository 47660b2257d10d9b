"""`sinnbot paper audit` checks the accounts' books, and prints any faults and why a backtest differs."""

from dataclasses import asdict

import typer

from bot.cli.options import Json
from bot.cli.output import show, show_json, show_table
from bot.cli.paper.options import CONFIG, Account, ConfigFile, Db, visiting
from bot.report.formatting import number


def audit(account: Account = None, config: ConfigFile = CONFIG, db: Db = None, as_json: Json = False) -> None:
    """Check the books, and name the cause of any difference from a backtest. Exits 1 on a fault.

    \b
    Example:
      sinnbot paper audit
    """
    from bot.paper.audit.checks import audit
    from bot.paper.store.journal import relabelled

    with visiting(config, db) as journal:
        audits = audit(journal, account)
        label = journal.labels()
    clean = not any(each.faults for each in audits.values())
    if as_json:
        show_json({"clean": clean, "accounts": {name: asdict(each) for name, each in audits.items()}})
    else:
        for name, each in audits.items():
            versus = "no backtest was run" if each.backtest_equity is None else "a backtest has the same"
            if each.first_difference:
                equity = number(each.backtest_equity, ",.2f")
                versus = f"a backtest has {equity}. The two first differ on {label(each.first_difference)}"
            show(f"{name}: {'FAULTY' if each.faults else 'the books add up'}. Equity is {each.equity:,.2f}; {versus}.")
            lines = [*(("fault", fault) for fault in each.faults), *each.causes.items()]
            lines += [("correction", text) for text in each.corrections]
            if lines:
                show_table(["", ""], [(name, relabelled(text, label)) for name, text in lines], left=2)
                show()
    raise typer.Exit(0 if clean else 1)
