import numpy as np
import pandas as pd
import pytest

import data
from data.quality.reconciler import StepKind, reconcile
from tests.bot.paper.world import HOLD, World, worked
from tests.data.prices import history
from tests.data.readers.yahoo.fake_yahoo import FakeYahoo, chart


@pytest.mark.parametrize(
    ("step", "listed", "noise", "kind", "split"),
    [
        (1.1, [], None, StepKind.MOVE, 1),
        (1.1, [1.1], None, StepKind.MOVE, 1),
        (1.35, [], None, StepKind.MOVE, 1),
        (1.5, [], None, StepKind.UNKNOWN, 1),
        (2, [], None, StepKind.UNKNOWN, 1),
        (0.2, [2], None, StepKind.UNKNOWN, 1),
        (2.1, [3, 2], None, StepKind.SPLIT, 2),
        (0.0098, [], None, StepKind.UNIT, 1),
        (1.01, [], 1e-5, StepKind.DIVIDEND, 1),
        (1.05, [1.05], 1e-5, StepKind.SPLIT, 1.05),
        (2.02, [], 1e-5, StepKind.SPLIT, 2),
        (1.499, [], 1e-3, StepKind.SPLIT, 1.5),
        (0.1, [], 1e-5, StepKind.SPLIT, 0.1),
        (1.9, [2], 1e-5, StepKind.UNIT, 1),
        (1.281, [], 1e-5, StepKind.UNIT, 1),
        (0.99, [], 1e-5, StepKind.UNIT, 1),
    ],
)
def test_what_a_step_is(step, listed, noise, kind, split):
    assert reconcile(step, listed, noise) == (kind, split)


@pytest.mark.parametrize(
    ("step", "split"), [(1.01, 1), (1.21, 1), (1.25, 1.25), (1.5, 1.5), (2, 2), (3.03, 3), (0.1, 0.1)]
)
def test_a_file_the_store_and_the_daemon_book_one_step_alike(tmp_path, step, split):
    """A price of 120 falls by the step on its fourth day, at no cost to a holder. No event is listed."""
    after = 120 / step
    dividend = 120 / split - after

    frame = pd.DataFrame({"close": [120] * 3 + [after], "adj_close": after}, pd.bdate_range("2024-06-03", periods=4))
    assert history(frame).values[-2:, -1] == pytest.approx([dividend, split], abs=1e-9)

    yahoo = FakeYahoo(ABC=chart([120] * 3))
    data.load("ABC", **yahoo.on("2024-06-05"))
    yahoo.replies["ABC"] = chart([after] * 4)
    data.load("ABC", **yahoo.on("2024-06-06"))
    assert data.stored("ABC").values[-2:, -1] == pytest.approx([dividend, split], abs=1e-9)

    world = World(tmp_path, worked(A=[120] * 4), f"slippage_bps = 0\ncash = 120_000\n{HOLD}")
    world.live(range(3))
    world.values[:, 0, :4] = after
    assert world.evening(3) == {}
    assert (world.holdings(), world.equity()) == ({"A": 1000 * split}, 120_000)


@pytest.mark.parametrize("step", [1.5, 2, 0.2, 100])
def test_a_step_that_nothing_explains_is_a_warning_in_a_file_and_holds_the_daemon_back(tmp_path, step):
    closes = np.array([120, 120, 120, 120 / step])
    assert data.suspect(history(pd.Series(closes, pd.bdate_range("2024-06-03", periods=4))))
    world = World(tmp_path, worked(A=closes), HOLD)
    assert "sinnbot paper correct --symbol A" in world.live(range(4))["symbol A"]
