"""A written page, read back as its reader would see it."""

import io
import json
from html.parser import HTMLParser
from urllib.parse import unquote

import pandas as pd

from tests.markets import bars_of, random_walks

ODD_NAMES = ["<b>bold</b>", "</script><img src=x>", "=1+1", "A&B %{x} \"'"]


def oddly_named():
    closes = random_walks(0, 200, len(ODD_NAMES)).close
    return bars_of(**dict(zip(ODD_NAMES, closes.T, strict=True)))


class Page(HTMLParser):
    """`text`, the `tags` used, and by title the `charts`; by file name the `tables`."""

    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.charts, self.tables = "", set(), {}, {}
        self._inside = self._chart = None
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self.tags.add(tag)
        self._inside = attributes.get("type", tag)
        if attributes.get("class") == "plot":
            self._chart = attributes["aria-label"]
        if "download" in attributes:
            self.tables[attributes["download"]] = pd.read_csv(
                io.StringIO(unquote(attributes["href"].partition(",")[2]))
            )

    def handle_endtag(self, tag):
        self._inside = None

    def handle_data(self, data):
        if self._inside == "application/json":
            self.charts[self._chart] = {trace["name"]: trace for trace in json.loads(data)["data"]}
        elif self._inside not in ("script", "style"):
            self.text += f" {data}"
