import numpy as np
import pytest

from data import Bars, History, join, suspect

DAYS = np.arange("2024-01-01", "2025-01-01", dtype="datetime64[D]")


def history(closes, first=0, **fields):
    return History.of(DAYS[first : first + len(closes)], closes, **fields)


def total_return(bars):
    return Bars.from_histories({"A": bars}).close[:, 0]


def test_an_unchanged_past_gives_the_new_rows():
    joined = join(history([100, 102]), history([102, 103, 104], first=1))
    assert (joined.new.close.tolist(), joined.overlap, joined.rescale, joined.revisions) == ([103, 104], 1, 1, ())


@pytest.mark.parametrize(
    "fresh",
    [history([50, 51, 52]), history([50, 51, 52], split=[1, 1, 2]), history([100, 102, 52], split=[1, 1, 2])],
    ids=["rescaled", "rescaled and listed", "listed"],
)
def test_a_split_counts_once(fresh):
    joined = join(history([100, 102]), fresh)
    assert (joined.new.close.tolist(), joined.new.column("split").tolist(), joined.revisions) == ([52], [2], ())


@pytest.mark.parametrize("listed", [0, 1])
def test_a_small_rescale_is_a_dividend(listed):
    new = join(history([100, 100]), history([99, 99, 99], dividend=[0, 0, listed])).new
    assert new.column("dividend") == pytest.approx([1])
    assert new.column("split").tolist() == [1]


def test_a_listed_dividend_survives_an_unlisted_split():
    new = join(history([100, 100]), history([50, 50, 49], dividend=[0, 0, 1])).new
    assert (new.column("split").tolist(), new.column("dividend").tolist()) == ([2], [1])


def test_noise_is_ignored():
    joined = join(history([100, 102]), history([100.0004, 101.9996, 103]))
    assert (joined.rescale, joined.revisions) == (1, ())


@pytest.mark.parametrize("row", [0, 1, 2])
def test_one_changed_close_is_a_revision(row):
    closes = [100, 100, 100, 100]
    closes[row] = 97
    joined = join(history([100] * 3), history(closes, open=100, high=100, low=100))
    assert [str(each) for each in joined.revisions] == [f"the close of {DAYS[row]} changed from 100 to 97"]
    assert (joined.new.growth.tolist(), joined.revised.close.tolist()) == ([1], [97])


def test_a_revision_beside_a_split_is_told_from_it():
    joined = join(history([100, 100, 100, 100]), history([50, 50, 50, 55, 56]))
    assert joined.new.column("split").tolist() == [2]
    assert {(each.was, each.now) for each in joined.revisions} == {(100, 110)}


@pytest.mark.parametrize("seen", [[10.01, 10.03, 10.06], [31.01, 30.55], [20.02, 21.11, 20.47, 20.93, 21.58, 21.04]])
def test_prices_rounded_to_cents_still_show_a_split(seen):
    joined = join(history(seen), history((np.array([*seen, seen[-1]]) / 3).round(2)))
    assert joined.new.growth == pytest.approx([3], rel=2e-3) and joined.revisions == ()


def test_one_shared_bar_that_changed_a_little_is_a_correction():
    joined = join(history([100]), history([99, 99]))
    assert joined.new.growth.tolist() == [1]
    assert joined.revisions


def test_added_and_withdrawn_bars_are_revisions():
    whole = history([100, 101, 102, 103, 104])
    joined = join(whole[np.array([0, 1, 3])], whole[np.array([0, 2, 3, 4])])
    assert list(map(str, joined.revisions)) == [
        "the bar of 2024-01-02 was withdrawn",
        "the bar of 2024-01-03 was added",
    ]


def test_no_overlap_is_reported():
    joined = join(history([100, 102]), history([52], first=5))
    assert (joined.overlap, joined.new.close.tolist()) == (0, [52])


def test_a_stale_copy_adds_nothing():
    joined = join(history([100, 102, 104]), history([100, 102]))
    assert (len(joined.new), joined.overlap, joined.revisions) == (0, 2, ())


@pytest.mark.parametrize("vendor", ["as traded", "splits folded in", "all folded in", "all folded in and listed"])
@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("overlap", [2, 10, 300])
def test_a_year_of_joins_keeps_the_true_total_return(vendor, step, overlap):
    random = np.random.default_rng(overlap)
    true = 100 * np.exp(np.cumsum(random.normal(0, 0.01, 121)))
    split, rate = np.ones(121), np.zeros(121)
    split[[30, 35, 80, 100]] = 2, 0.1, 1.5, 7
    rate[[10, 33, 60, 80, 81]] = 0.01, 0.002, 0.05, 0.01, 0.004
    growth = split * (1 + rate)
    traded = true / growth.cumprod()

    def copy(rows):
        folded = {"as traded": np.ones(121), "splits folded in": split}.get(vendor, growth)[:rows].cumprod()
        closes = traded[:rows] * folded / folded[-1]
        events = {} if vendor == "all folded in" else {"split": split[:rows], "dividend": rate[:rows] * closes}
        return history(closes, **events)[-overlap - step :]

    seen = copy(4)
    for rows in range(4 + step, 122, step):
        joined = join(seen, copy(rows))
        assert joined.revisions == ()
        seen = seen.extended(joined.new)
    assert total_return(seen) == pytest.approx(true[-len(seen) :], rel=1e-6)


@pytest.mark.parametrize(
    ("closes", "split", "kind"),
    [
        ([100, 100, 110], 1, None),
        ([100, 100, 50], [1, 1, 2], None),
        ([100, 50, 50], 1, None),
        ([100, 100, 50.5], 1, "jump"),
        ([100, 100, 66.5], 1, "jump"),
        ([100, 100, 1.02], 1, "100x"),
        ([100, 100, 100], [1, 1, 4], "split not applied"),
    ],
)
def test_the_newest_bar_is_suspect(closes, split, kind):
    assert [finding.kind for finding in suspect(history(closes, split=split))] == [kind] * bool(kind)


def test_mended_bars_at_the_start_of_the_overlap_are_no_split():
    joined = join(history([10_000, 10_000, 100, 100]), history([100] * 5))
    assert joined.revised.close.tolist() == [100, 100]
    assert joined.revised.growth.tolist() == [1, 1] and joined.new.growth.tolist() == [1]


def test_a_dividend_that_is_no_longer_listed_stands():
    assert join(history([100] * 3, dividend=[0, 1, 0]), history([100] * 4)).revisions == ()
