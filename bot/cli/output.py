"""Results go to standard output; progress and notes to standard error. Users' text is printed as text."""

import contextlib
import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from bot.report.json_export import strict_json
from sinnbot_runtime.progress import QUICK, listeners

MOST_NOTES = 6
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_WHOLE_WORDS: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}


def plain(text: object) -> str:
    """Without the control characters by which a symbol or file name could drive the terminal."""
    return _CONTROL.sub("?", str(text))


def show(text: str = "") -> None:
    """A paragraph of the result."""
    import textwrap

    print(textwrap.fill(plain(text), 80, **_WHOLE_WORDS))


def show_answer(headline: str, lines: Iterable[str]) -> None:
    """What a command opens with: one line, and a list of the findings behind it."""
    import textwrap

    show(f"{headline}.")
    show()
    for line in lines:
        print(textwrap.fill(plain(line), 80, initial_indent="- ", subsequent_indent="  ", **_WHOLE_WORDS))
    show()


def show_notes(notes: Sequence[str]) -> None:
    """The first few. An index has hundreds, one for each company that died."""
    for note in notes[:MOST_NOTES]:
        show(note)
    if len(notes) > MOST_NOTES:
        show(f"Notes left out: {len(notes) - MOST_NOTES:,}. The report and --json have them all.")


def say(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are aligned left, and the rest right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, show_header=any(header))
    for i, title in enumerate(header):
        table.add_column(Text(plain(title)), justify="left" if i < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console().print(table)


def report(kind: str, path: Path | None, *results: Any, **details: Any) -> None:
    """Write that kind of page, if there is a path for it, with the command line that made it."""
    if path:
        from bot.report import pages

        sys.stdout.flush()  # the result first, then where the report is
        getattr(pages, f"{kind}_page")(path, *results, command=shlex.join(["sinnbot", *sys.argv[1:]]), **details)
        say(f"Report: {path}")


def show_json(value: Any) -> None:
    print(strict_json(value))


@contextlib.contextmanager
def narrating() -> Iterator[None]:
    """Show the progress that slow library code reports."""
    updates: dict[str, Callable[[int, int], None]] = {}
    pid = os.getpid()

    def tell(doing: str, done: int, total: int) -> None:
        if os.getpid() != pid:  # a sweep's worker
            return
        if doing not in updates:
            updates[doing] = bars.enter_context(progress(doing))
            if not total:
                say(f"{doing}...")
        updates[doing](done, total)

    with contextlib.ExitStack() as bars:
        listeners.append(tell)
        bars.callback(listeners.remove, tell)
        yield


@contextlib.contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    """Gives `update(done, total)`. Quick work shows nothing; slower work a bar, or one line if piped."""
    began = time.monotonic()
    bar: Any = None
    announced = False

    def update(done: int, total: int) -> None:
        nonlocal bar, announced
        if not announced and done < total and time.monotonic() - began > QUICK:
            announced = True
            if sys.stderr.isatty():
                from rich.console import Console
                from rich.progress import Progress

                bar = Progress(console=Console(stderr=True), transient=True, auto_refresh=False)
                bar.add_task(doing)
                bar.start()
            else:
                say(f"{doing}...")
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done, total=total, refresh=True)
            if done >= total:
                bar.stop()

    try:
        yield update
    finally:
        if bar is not None:
            bar.stop()
