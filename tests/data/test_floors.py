"""The values in `data` can be used without the code that reads and checks prices."""

import subprocess
import sys

import data

IMPORT_THE_VALUES = """
import importlib, pkgutil, sys
import data.bars, data.series
for package in data, data.series:
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if not module.ispkg:
            importlib.import_module(module.name)
print(*sys.modules)
"""


def test_the_bottom_floor_imports_nothing_above_it():
    imported = subprocess.check_output([sys.executable, "-c", IMPORT_THE_VALUES], text=True).split()
    assert "data.series.rates" in imported
    assert [name for name in imported if name.startswith(("data.readers", "data.quality", "data.loading"))] == []


def test_the_sample_is_marked_by_the_kind_of_its_note():
    assert [note.kind for note in data.load().notes] == ["sample"]
