"""The dashboard's addresses. Names go in the query, where any character is safe."""

from urllib.parse import urlencode


def link(page: str, **query: str | None) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"/{page}?{given}" if given else f"/{page}"
