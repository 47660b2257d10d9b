"""The manual is true as far as a test can tell: its examples run and print what it shows, and its links arrive."""

import contextlib
import io
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.commands import sinnbot

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    return [block for block in BLOCK.findall(page.read_text()) if block[0] in ("python", "sh", "output")]


def run_python(code, names):
    if saved := re.match(r"# (\w+\.py)\n", code):  # a file for the reader to save
        Path(saved[1]).write_text(code)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, "the example", "exec"), names)
    return printed.getvalue()


def run_commands(code):
    printed = ""
    for line in re.findall(r"^sinnbot (.*)", code.replace("\\\n", " "), re.MULTILINE):
        ran = sinnbot(*shlex.split(line, comments=True))
        assert ran.code == 0, f"{line}: {ran.err}"
        printed += ran.out + ran.err
    return printed


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    """An `output` block quotes the example before it. Spacing is free, and `...` stands for anything left out."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    names, printed = {}, ""
    for language, text in examples(page):
        if language == "python":
            printed = run_python(text, names)
        elif language == "sh":
            printed = run_commands(text)
        else:
            for quoted in re.split(r"\n|\.\.\.", text):
                assert " ".join(quoted.split()) in " ".join(printed.split()), printed


def prose(page):
    return BLOCK.sub("", page.read_text())


def links(page):
    """The file and the anchor of each."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target.name} has no heading for #{anchor}"


def test_the_cookbook_has_every_example():
    files = {path for path in ROOT.glob("examples/**/*.*") if "__pycache__" not in path.parts}
    assert files - {target for target, _ in links(ROOT / "docs/cookbook.md")} == set()
