"""These functions make the dashboard's addresses. Names go in the query string, where any character is safe."""

from urllib.parse import urlencode

from bot.report.html.blocks import Button


def link(page: str, **query: str | None) -> str:
    """Return the address of a dashboard page, with the values of `query` that are not empty as its query string."""
    given = urlencode({name: value for name, value in query.items() if value})
    return f"/{page}?{given}" if given else f"/{page}"


def command_button(word: str, subject: str = "", **query: str) -> Button:
    """Return a button, such as "Pause all", that leads to the page that confirms the command `word`."""
    return Button(f"{word.capitalize()} {subject}".strip(), link("command", word=word, **query))


def account_link(account: str | None) -> str:
    """Return the address of an account's page, or of the overview if no account is given."""
    return link("account", account=account) if account else link("")
