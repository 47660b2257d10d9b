"""An error in a user's code, as one message with their line."""

import linecache
import traceback

from sinnbot_runtime.errors import InputError


def failure(name: str, error: BaseException, path: str, occasion: str = "") -> InputError:
    """An error in a user's code, pointing at the last line of theirs that ran."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        lines, cause = [error.lineno], f"SyntaxError: {error.msg}"
    if not lines or lines[-1] is None:
        return InputError(f"{name} failed: {occasion}{cause}")
    return failure_at(name, f"{occasion}{cause}", path, lines[-1])


def failure_at(name: str, cause: str, path: str, line: int) -> InputError:
    linecache.checkcache(path)
    return InputError(f"{name} failed at {path}, line {line}: {cause}\n    {linecache.getline(path, line).strip()}")
