"""This module turns an error in a user's code into one `InputError` that shows the user's file and line."""

import linecache
import sys
import traceback
from pathlib import Path
from types import ModuleType

from sinnbot_runtime.errors import InputError


def failure(name: str, error: BaseException, path: str, occasion: str = "") -> InputError:
    """Return an `InputError` that reports `error` at the last line that ran in the user's file `path`.

    `name` is the name of the strategy or the file that failed. `occasion` is put before the cause, to say for which
    symbol and bar a step function failed.
    """
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    cause += _shadowed_module_hint(error, path)
    if isinstance(error, SyntaxError):
        lines = [error.lineno]
        cause = f"SyntaxError: {error.msg}"
    if not lines or lines[-1] is None:
        return InputError(f"{name} failed: {occasion}{cause}")
    return user_code_error_at(name, f"{occasion}{cause}", path, lines[-1])


def _shadowed_module_hint(error: BaseException, path: str) -> str:
    """Return advice to rename a file, if `error` came from importing a library in place of the user's own module.

    That happens when a file beside the strategy file `path` has the name of a library. Otherwise return "".
    """
    module = sys.modules.get(error.name or "") if isinstance(error, ImportError) else getattr(error, "obj", None)
    if not isinstance(module, ModuleType):
        return ""
    name = module.__name__
    user_file = Path(path).parent / f"{name}.py"
    imported_file = getattr(module, "__file__", None)
    if imported_file and user_file.is_file() and user_file.resolve() != Path(imported_file).resolve():
        return f". `import {name}` gives a library of that name, not your {user_file.name}, so rename your file."
    return ""


def user_code_error_at(name: str, cause: str, path: str, line: int) -> InputError:
    """Return an `InputError` that says why the strategy `name` failed, and quotes the line of `path` at fault."""
    linecache.checkcache(path)
    return InputError(f"{name} failed at {path}, line {line}: {cause}\n    {linecache.getline(path, line).strip()}")
