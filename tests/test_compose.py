"""These tests read the Compose file and run its commands in a shell. They start no container."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

SERVICES = yaml.safe_load((Path(__file__).parents[1] / "docker-compose.yml").read_text())["services"]


@pytest.mark.parametrize("service", SERVICES.values(), ids=SERVICES)
def test_a_container_is_confined_only_in_ways_that_the_snap_of_docker_accepts(service):
    assert "no-new-privileges" not in str(service)
    assert service["read_only"] and service["cap_drop"] == ["ALL"]


@pytest.mark.skipif(os.name == "nt", reason="The containers run Linux.")
def test_the_dashboard_waits_for_the_daemon_to_write_the_first_config(tmp_path):
    stand_ins = {"sleep": "echo > sinnbot.toml", "sinnbot": '[ -e sinnbot.toml ] && echo "$@"'}
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}"}
    command = SERVICES["dashboard"]["command"]
    ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
    assert ran.stdout.startswith("paper serve")
