"""Running the `sinnbot` command, in this process or its own."""

import contextlib
import io
import json
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from bot.cli import main

SINNBOT = str(Path(sys.executable).with_name("sinnbot"))


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(word):
            raise AssertionError(f"{word} is not JSON")

        assert self.out, self.err
        return json.loads(self.out, parse_constant=refuse)


def sinnbot(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch("sys.argv", ["sinnbot", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            return Ran(stop.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")
