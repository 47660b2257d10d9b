"""Saving and loading: exact, atomic, and clear about files it cannot use."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sinn

X = np.random.default_rng(0).normal(size=(40, 3))
Y = X[:, 0]


@pytest.fixture
def saved(tmp_path):
    sinn.Network([3, 2, 1]).fit(X, Y, epochs=1).save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, header=None, **changes):
    with np.load(path) as archive:
        arrays = dict(archive)
    text = json.dumps(json.loads(arrays["header"].tobytes()) | (header or {}))
    with path.open("wb") as file:
        np.savez(file, **arrays | changes | {"header": np.frombuffer(text.encode(), np.uint8)})


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (sinn.Network([3, 5, 1], activation="tanh", initial=sinn.Normal(0, 0.5), dtype="float64", seed=3), Y),
        (sinn.Network([3, 1], loss="huber", huber_delta=0.1), Y[:, None]),
        (sinn.Ensemble([3, 5, 2], members=3, loss="student_t", degrees_of_freedom=3), Y),
        (sinn.Ensemble([3, 2], members=2, loss="cross_entropy"), np.where(Y > 0, "up", "down")),
    ],
)
def test_a_loaded_model_predicts_and_trains_on_like_the_original(model, y, tmp_path):
    options = {"epochs": 2, "warm_start": True}
    model.fit(X, y, **options).fit(X, y, **options).save(tmp_path / "model")
    loaded = type(model).load(tmp_path / "model")
    assert loaded.design == model.design
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert_array_equal(loaded.fit(X, y, **options).predict(X), model.fit(X, y, **options).predict(X))


def test_a_file_of_format_1_still_opens():
    network = sinn.Network.load(Path(__file__).with_name("format_1.npz"))
    # relu(x @ [[1, -1], [2, 0.5]] + [0, 1]) @ [[3], [-2]] + 0.25
    assert_allclose(network.predict([[1, 1], [-2, 0]]), [8.25, -5.75])


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, {"format": 2})
    with pytest.raises(sinn.FileFormatError, match=r"format 2.*upgrade"):
        sinn.Network.load(saved)


def test_the_other_kind_of_model_is_named(saved):
    with pytest.raises(sinn.FileFormatError, match=r"Network\.load"):
        sinn.Ensemble.load(saved)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_text("date,close\n"),
        lambda path: path.write_bytes(path.read_bytes()[:-40]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"relu", b"tanh")),
        lambda path: rewrite(path, weights_0=np.zeros((1, 3, 1))),
        lambda path: rewrite(path, biases_0=np.full((1, 2), np.nan)),
        lambda path: rewrite(path, biases_0=np.zeros((1, 2), object)),  # would need pickle
    ],
)
def test_a_damaged_file_is_refused(saved, damage):
    damage(saved)
    with pytest.raises(sinn.FileFormatError, match="damaged"):
        sinn.Network.load(saved)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(saved, monkeypatch):
    def disk_full(_):
        raise OSError("no space left")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="no space"):
        sinn.Network([3, 1]).fit(X, Y, epochs=1).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
