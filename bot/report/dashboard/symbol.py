"""One symbol in one account: its candles and trades, and why the account did what it did on any day."""

from collections.abc import Mapping
from typing import Any

from bot.paper.secrets import redact
from bot.paper.store.journal import Journal
from bot.paper.views.decisions import why
from bot.paper.views.symbols import SymbolView
from bot.report.dashboard.links import command_button, link
from bot.report.decisions import decision_lines
from bot.report.html.blocks import Block, Buttons, Facts, Form, Notes, Section
from bot.report.html.palette import series_styles
from bot.report.sections.symbols import candle_chart
from sinnbot_runtime.errors import InputError

NOTE = (
    "Press a day to see why. ▲ is a buy and ▽ a sale. Lines are the strategy's levels or forecasts after each close. "
    "All are adjusted for later splits."
)


def symbol_sections(
    journal: Journal, name: str, summary: Mapping[str, Any], symbol: str, day: str | None
) -> list[Section]:
    """`summary` is the account's part of the status, and `day` the bar to explain, or None for the newest."""
    view = SymbolView.read(journal, name, symbol)
    styles = series_styles([name, *view.levels.columns])
    word = "resume" if symbol in summary["kept_out"] else "flatten"
    command = command_button(word, symbol, account=name, symbol=symbol)
    ask = Form(link("symbol"), "Explain", hidden={"account": name, "symbol": symbol}, inputs={"day": "date"})
    return [
        Section("Price", [candle_chart(symbol, view.prices, view.levels, {name: view.fills}, styles, NOTE)]),
        Section("Why", [*_why(journal, name, symbol, day), ask, Buttons([command])]),
    ]


def _why(journal: Journal, name: str, symbol: str, day: str | None) -> list[Block]:
    try:
        decision = why(journal, symbol, day, name)["accounts"][name]
    except InputError as error:
        return [Notes([str(error)])]
    time_label = journal.labels()
    texts = {"After the close of": time_label(decision["time"])}
    for label, text in decision_lines(decision, time_label):
        texts[label] = f"{texts[label]}; {redact(text)}" if label in texts else redact(text)
    return [Facts(texts)]
