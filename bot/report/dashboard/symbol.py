"""A symbol's page shows its candles and one account's trades, and explains that account's decision on any day."""

from bot.paper.secrets import redact
from bot.paper.store.journal import Journal
from bot.paper.store.rows import JsonMapping
from bot.paper.views.decisions import why
from bot.paper.views.symbols import SymbolView
from bot.report.dashboard.links import command_button, link
from bot.report.decisions import decision_lines
from bot.report.html.blocks import Block, Buttons, Facts, Form, Notes, Section
from bot.report.html.palette import series_styles
from bot.report.sections.symbols import candle_chart
from sinnbot_runtime.errors import InputError

CHART_NOTE = (
    "Press a day to see why. ▲ is a buy and ▽ a sale. Lines are the strategy's levels or forecasts after each close. "
    "All are adjusted for later splits."
)


def symbol_sections(journal: Journal, name: str, summary: JsonMapping, symbol: str, day: str | None) -> list[Section]:
    """Return the sections of a symbol's page in the account `name`: the price chart, and why it traded or not.

    `summary` is the account's entry in `read_status`. `day` is the bar to explain, or None for the newest.
    """
    view = SymbolView.read(journal, name, symbol)
    styles = series_styles([name, *view.levels.columns])
    word = "resume" if symbol in summary["kept_out"] else "flatten"
    command = command_button(word, symbol, account=name, symbol=symbol)
    day_form = Form(link("symbol"), "Explain", hidden={"account": name, "symbol": symbol}, inputs={"day": "date"})
    return [
        Section("Price", [candle_chart(symbol, view.prices, view.levels, {name: view.fills}, styles, CHART_NOTE)]),
        Section("Why", [*_decision_blocks(journal, name, symbol, day), day_form, Buttons([command])]),
    ]


def _decision_blocks(journal: Journal, name: str, symbol: str, day: str | None) -> list[Block]:
    """Return blocks that explain the decision of the account `name` about a symbol, as `paper why` does.

    `day` is the bar to explain, or None for the newest. If there is no such decision, a note says so.
    """
    try:
        decision = why(journal, symbol, day, name)["accounts"][name]
    except InputError as error:
        return [Notes([str(error)])]
    time_label = journal.labels()
    texts = {"After the close of": time_label(decision["time"])}
    for label, text in decision_lines(decision, time_label):
        texts[label] = f"{texts[label]}; {redact(text)}" if label in texts else redact(text)
    return [Facts(texts)]
