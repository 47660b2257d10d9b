"""A written page, read back as its reader would see it."""

import base64
import gzip
import io
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd

from tests.markets import bars_of, random_walks

ODD_NAMES = ["<b>bold</b>", "</script><img src=x>", "=1+1", "A&B %{x} \"'"]


def oddly_named():
    closes = random_walks(0, 200, len(ODD_NAMES)).close
    return bars_of(**dict(zip(ODD_NAMES, closes.T, strict=True)))


def unpacked(value):
    if list(value) != ["steps"]:
        return value
    return list(pd.to_datetime(np.cumsum(value["steps"], dtype=np.int64), unit="ms").astype(str))


class Page(HTMLParser):
    """`text`, the `tags` used, and by title the `charts` and their `layouts`; by file name the `tables`."""

    def __init__(self, source):
        super().__init__()
        self.text, self.tags, self.charts, self.layouts, self.tables = "", set(), {}, {}, {}
        self._inside = self._title = self._file = None
        self.feed(source if isinstance(source, str) else source.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self.tags.add(tag)
        self._inside = attributes.get("class", tag) if tag == "script" else tag
        self._title = attributes.get("data-title", self._title)
        self._file = attributes.get("data-file", self._file)

    def handle_endtag(self, tag):
        self._inside = None

    def handle_data(self, data):
        if self._inside == "figure" and data.strip():
            figure = json.loads(gzip.decompress(base64.b64decode(data)), object_hook=unpacked)
            self.charts[self._title] = {trace["name"]: trace for trace in figure["data"]}
            self.layouts[self._title] = figure["layout"]
        elif self._inside == "csv-text":
            self.tables[self._file] = pd.read_csv(io.BytesIO(gzip.decompress(base64.b64decode(data))))
        elif self._inside not in ("script", "style", "more-rows"):
            self.text += f" {data}"
