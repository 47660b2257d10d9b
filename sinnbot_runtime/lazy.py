"""This module imports a package's public names on first use, so that `sinnbot --help` does not wait for pandas."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any


def lazy_names(package: str, modules: Mapping[str, str]) -> tuple[list[str], Callable[[str], Any]]:
    """Return an `__all__` and a `__getattr__` for a package, which import each public name when it is first used.

    `modules` maps each of the package's modules to the names that it provides, separated by spaces.
    """
    module_of = {name: module for module, names in modules.items() for name in names.split()}

    def load(name: str) -> Any:
        """Import a public name from its module, and store it on the package so that this runs only once."""
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(importlib.import_module(f"{package}.{module_of[name]}"), name)
        setattr(sys.modules[package], name, value)
        return value

    return sorted(module_of), load
