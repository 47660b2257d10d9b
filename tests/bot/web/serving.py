"""The dashboard on loopback, and its picture. To remake that:

python -m tests.bot.web.serving docs/dashboard.png
"""

import contextlib
import os
import sys
import tempfile
import threading
import time
from pathlib import Path

from bot.web.access import Access
from bot.web.app import create_app
from bot.web.server import listen

SECRET = "a secret for the tests"


def app_of(world, **access):
    return create_app(world.log, Access(SECRET, **access), world.clock)


def settled(client, address):
    """The page, once what it waits for has been worked out."""
    deadline = time.monotonic() + 300
    while "not worked out" in (text := client.get(address).text) or "audit is running" in text:
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return text


@contextlib.contextmanager
def served(world, **access):
    """Gives its address."""
    app = app_of(world, **access)
    settled(app.test_client(), "/")
    server, port = listen(app, "127.0.0.1", 0)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        server.trigger.pull_trigger(lambda: server.asyncore.close_all(server._map))
        thread.join()
        server.task_dispatcher.shutdown()


def picture(destination):
    """The overview of three accounts that have traded the sample's last half year."""
    import data
    from tests.bot.paper.world import World
    from tests.bot.report.browser import chromium

    names = ("crossover", "rise-fall", "vol-target")
    config = "live = true\n" + "".join(f'[accounts.{name}]\nstrategy = "{name}"\n' for name in names)
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        os.environ["SINNBOT_HOME"] = folder
        bars = data.load().only(["AAPL", "GOOG", "IBM", "MSFT"]).rows(slice(-200, None))
        world = World(Path(folder), bars, config)
        with world.daemon(), contextlib.ExitStack() as stack:
            world.live(range(70, len(bars)))
            tab = browser.new_page(viewport={"width": 1080, "height": 855})
            tab.goto(stack.enter_context(served(world)))
            tab.wait_for_selector("html[data-drawn]")
            tab.screenshot(path=destination)


if __name__ == "__main__":
    picture(sys.argv[1])
