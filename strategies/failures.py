"""An error in a user's code, as one message with their line."""

import linecache
import sys
import traceback
from pathlib import Path
from types import ModuleType

from sinnbot_runtime.errors import InputError


def failure(name: str, error: BaseException, path: str, occasion: str = "") -> InputError:
    """An error in a user's code, pointing at the last line of theirs that ran."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    cause += _hidden_module(error, path)
    if isinstance(error, SyntaxError):
        lines, cause = [error.lineno], f"SyntaxError: {error.msg}"
    if not lines or lines[-1] is None:
        return InputError(f"{name} failed: {occasion}{cause}")
    return failure_at(name, f"{occasion}{cause}", path, lines[-1])


def _hidden_module(error: BaseException, path: str) -> str:
    """A hint, if an import gave a library where the user has a file of that name."""
    module = sys.modules.get(error.name or "") if isinstance(error, ImportError) else getattr(error, "obj", None)
    if not isinstance(module, ModuleType):
        return ""
    own, found = Path(path).parent / f"{module.__name__}.py", getattr(module, "__file__", None)
    if found and own.is_file() and own.resolve() != Path(found).resolve():
        return f". `import {module.__name__}` gives a library of that name, not your {own.name}, so rename your file."
    return ""


def failure_at(name: str, cause: str, path: str, line: int) -> InputError:
    linecache.checkcache(path)
    return InputError(f"{name} failed at {path}, line {line}: {cause}\n    {linecache.getline(path, line).strip()}")
