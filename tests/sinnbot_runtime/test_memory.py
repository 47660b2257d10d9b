import subprocess
import sys

import pytest

from sinnbot_runtime import memory
from sinnbot_runtime.errors import InputError


def test_a_job_larger_than_the_machine_is_refused_with_its_estimate():
    with pytest.raises(InputError, match=r"Reading needs about 1,048,576\.0 GiB of memory, and [\d,.]+ GiB is free"):
        memory.require(2**50, "Reading")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_a_limit_on_the_process_counts():
    code = "from sinnbot_runtime import memory; print(memory.available())"
    ran = subprocess.run(["bash", "-c", f'ulimit -v {2**20}; "$0" -c "$1"', sys.executable, code], capture_output=True)
    assert 2**29 < int(ran.stdout) < 2**30
