"""The user's modules that a strategy's file imports are part of the strategy."""

import hashlib
import os
import sys

import pytest

from sinnbot_runtime.errors import InputError
from strategies.loading import find


@pytest.fixture(autouse=True)
def with_bytecode_and_a_path_of_its_own(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(sys, "path", list(sys.path))


def write(folder, files):
    """All with one date, so that Python's own check of its bytecode sees no edit."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        os.utime(folder / name, (1e9, 1e9))


def test_a_file_that_imports_only_libraries_has_the_digest_that_old_logs_hold(tmp_path):
    text = "import os.path, numpy\nfrom strategies import buy\ndef mine(bars):\n    import absent\n"
    write(tmp_path, {"s.py": text, "numpy.py": "", "strategies.py": "", "unused.py": ""})
    assert find(f"{tmp_path}/s.py:mine").source == hashlib.sha256(text.encode()).hexdigest()[:16]


@pytest.mark.parametrize(
    ("top", "inside", "others", "edited"),
    [
        ("from knobs import W", "", {}, "knobs.py"),
        ("", "from knobs import W", {}, "knobs.py"),
        ("from middle import W", "", {"middle.py": "import middle\nfrom knobs import *"}, "knobs.py"),
        ("from kit import W", "", {"kit/__init__.py": "from .knobs import W"}, "kit/knobs.py"),
        ("from bare.deep import knobs; W = knobs.W", "", {}, "bare/deep/knobs.py"),
        ("import sys; sys.path.append(__file__[:-4] + 'lib'); from far import W", "", {}, "lib/far.py"),
    ],
)
def test_an_edited_module_changes_the_digest_and_the_code(tmp_path, top, inside, others, edited):
    write(tmp_path, {"s.py": f"{top}\ndef mine(bars):\n    {inside}\n    return W\n", **others})
    digests = []
    for weight in 0.1, 0.1, 0.2, 0.1:
        write(tmp_path, {edited: f"W = {weight}"})
        strategy = find(f"{tmp_path}/s.py:mine")
        assert strategy.function(None) == weight and tmp_path / edited in strategy.files
        digests.append(strategy.source)
    assert digests[0] == digests[1] == digests[3] != digests[2]


def test_each_folder_has_its_own_module_and_a_broken_one_can_be_mended(tmp_path):
    text = "from knobs import W\ndef mine(bars):\n    return W\n"
    write(tmp_path, {"a/s.py": text, "a/knobs.py": "W = 1", "b/s.py": text, "b/knobs.py": "W = ("})
    with pytest.raises(InputError, match="SyntaxError"):
        find(f"{tmp_path}/b/s.py:mine")
    write(tmp_path, {"b/knobs.py": "W = 2"})
    assert [find(f"{tmp_path}/{name}/s.py:mine").function(None) for name in "aba"] == [1, 2, 1]


@pytest.mark.parametrize("line", ["from data import W", "import data; data.W"])
def test_a_module_that_a_library_hides_is_named(tmp_path, line):
    write(tmp_path, {"s.py": line})
    for has_own in False, True:
        with pytest.raises(InputError) as raised:
            find(f"{tmp_path}/s.py:mine")
        assert ("not your data.py" in str(raised.value)) == has_own
        write(tmp_path, {"data.py": "W = 1"})
