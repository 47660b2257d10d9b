"""The dashboard's addresses. Names go in the query, where any character is safe."""

from urllib.parse import urlencode

from bot.report.html.blocks import Button


def link(page: str, **query: str | None) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"/{page}?{given}" if given else f"/{page}"


def command_button(word: str, subject: str = "", **query: str) -> Button:
    """Make a button, such as "Pause all", for the page that confirms a command."""
    return Button(f"{word.capitalize()} {subject}".strip(), link("command", word=word, **query))


def home_of(account: str | None) -> str:
    """Return the address of an account's page, or without an account of the overview."""
    return link("account", account=account) if account else link("")
