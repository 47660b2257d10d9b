"""Every test runs in a private home folder and can reach no host but this one."""

import os
import socket
import tempfile
from pathlib import Path

import pytest

# Set before the product is imported. Machine code is kept between runs; each test gets its own stores.
os.environ["SINNBOT_HOME"] = os.environ.get("SINNBOT_TEST_HOME") or str(
    Path(tempfile.gettempdir()) / f"sinnbot-tests-{Path.home().name}"
)
COMPILED = Path(os.environ["SINNBOT_HOME"]) / "compiled"
SHARED = Path(__file__).parents[2] / "shared"


def missing(reason):
    """Skip for want of something optional, unless this run must have everything."""
    if os.environ.get("SINNBOT_TEST_EVERYTHING"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        missing("needs the real market data in ../shared")
    return SHARED


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    COMPILED.mkdir(parents=True, exist_ok=True)
    (folder / "compiled").symlink_to(COMPILED)
    monkeypatch.setenv("SINNBOT_HOME", str(folder))
    return folder


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    import curl_cffi

    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        if host not in (None, "localhost", "127.0.0.1", "::1"):
            raise OSError(f"tests may not reach {host}")
        return resolve(host, *args, **kwargs)

    def refuse(*_, **__):
        raise curl_cffi.CurlError("tests may not use libcurl")

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setattr(curl_cffi.Curl, "perform", refuse)
