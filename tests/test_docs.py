"""The manual's examples run: Python blocks, and the `sinnbot` lines of shell blocks, in order for each page."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.commands import sinnbot

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    names = {}
    for language, code in blocks(page):
        if saved := re.match(r"# (\w+\.py)\n", code):  # a file for the reader to save
            Path(saved[1]).write_text(code)
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in re.findall(r"^sinnbot (.*)", code.replace("\\\n", " "), re.MULTILINE):
            ran = sinnbot(*shlex.split(line, comments=True))
            assert ran.code == 0, f"{line}: {ran.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link
