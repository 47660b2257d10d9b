"""Machine code is reused while its sources stand, and only then."""

import os
import shutil
import subprocess
import sys

ASK = """
from sinnbot_runtime.progress import listeners
from bot.kernel import answer
listeners.append(lambda *_: print("compiled", end=" "))
print(answer())
"""
KERNEL = """
from sinn import (
    unused,
    helper,
)
from sinnbot_runtime.compiling import compiled

@compiled
def answer():
    return helper.scaled(2)
"""
HELPER = """
from sinnbot_runtime.compiling import inlined
from strategies.constants import SCALE

@inlined
def scaled(x):
    return x * SCALE
"""


def test_a_constant_that_is_two_imports_away_rebuilds_a_kernel(tmp_path, pytestconfig):
    shutil.copytree(pytestconfig.rootpath / "sinnbot_runtime", tmp_path / "sinnbot_runtime")

    def ask(**changed):
        for name, text in changed.items():
            path = tmp_path / f"{name.replace('_', '/')}.py"
            path.parent.mkdir(exist_ok=True)
            path.with_name("__init__.py").touch()
            path.write_text(text)
        environment = os.environ | {"SINNBOT_HOME": str(tmp_path / "home")}
        command = [sys.executable, "-B", "-c", ASK]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert ask(bot_kernel=KERNEL, sinn_helper=HELPER, sinn_unused="", strategies_constants="SCALE = 3") == "compiled 6"
    assert ask(bot_unrelated="") == "6"
    assert ask(strategies_constants="SCALE = 4") == "compiled 8"


MEANWHILE = """
from sinnbot_runtime.compiling import compiled, compiling_in_background

@compiled
def answer():
    return 42

def first_use():
    answer()

def main():
    with compiling_in_background(answer, first_use):
        pass
    print(answer(), len(answer.stats.cache_hits))
"""


def test_another_process_compiles_meanwhile_whatever_the_folder_holds(tmp_path):
    for name in "library", "work":
        (tmp_path / name).mkdir()
    (tmp_path / "library/kernel.py").write_text(MEANWHILE)
    (tmp_path / "work/sinnbot_runtime.py").write_text("raise SystemExit")
    paths = os.pathsep.join([str(tmp_path / "library"), *sys.path])
    environment = os.environ | {"SINNBOT_HOME": str(tmp_path / "home"), "PYTHONPATH": paths, "NUMBA_NUM_THREADS": "2"}
    command = [sys.executable, "-P", "-c", "import kernel; kernel.main()"]
    assert subprocess.check_output(command, cwd=tmp_path / "work", env=environment, text=True).split() == ["42", "1"]
