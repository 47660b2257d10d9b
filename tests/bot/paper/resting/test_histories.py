"""A few of the soak's histories with resting orders. `benchmarks/soak.py --only resting` plays a thousand."""

import pytest

from tests.bot.paper.resting.history import History


# The last three have a wrong file or a rename while the history is still very short.
@pytest.mark.parametrize("seed", [0, 1, 2, 324, 340, 375])
def test_the_daemon_ends_where_a_backtest_on_the_true_bars_does(tmp_path, seed):
    history = History(tmp_path / "history", seed)
    assert history.play() == [], "\n".join(history.diary)
    assert any(kind.startswith("fills") and count for kind, count in history.counts.items())
