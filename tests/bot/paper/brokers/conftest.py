import pytest

from tests.bot.paper.brokers.days import SCRIPTED, trade
from tests.bot.paper.world import World, worked


@pytest.fixture
def scripted(tmp_path, alpaca):
    """`script` is the source of a dict from a row and a symbol to what the step returns there."""

    def make(script, rules="", **symbols):
        (tmp_path / "mine.py").write_text(SCRIPTED.replace("SCRIPT", script))
        for j, fields in enumerate(symbols.values()):
            fields["volume"] = 1e9 + j
        world = World(tmp_path, worked(**symbols), f'[accounts.main]\nstrategy = "mine.py:scripted"\n{rules}\n', alpaca)
        assert world.evening(0) == {}
        return world

    return make


@pytest.fixture
def protected(tmp_path, alpaca):
    """Ten shares bought at 100 with a stop at 90, on the evening of row 1."""

    def make(**fields):
        (tmp_path / "mine.py").write_text("def always(bars):\n    return bars.close * 0 + 1\n")
        config = '[accounts.main]\nstrategy = "mine.py:always"\nshares = 10\nstop_loss = 0.1\n'
        world = World(tmp_path, worked(A=fields), config, alpaca)
        world.evening(0)
        trade(world, [1])
        return world

    return make
