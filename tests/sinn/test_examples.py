"""The worked step and the classic results, by running the examples that show them."""

import re
import runpy
import sys
from itertools import chain, product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sinn

EXAMPLES = Path(__file__).parents[2] / "examples" / "network"


@pytest.fixture
def run(monkeypatch, tmp_path):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run


def reports(capsys):
    """(seeds solved, median steps, most steps) for each line printed."""
    found = re.findall(r"(\d+) of \d+ seeds median (\d+) steps most (\d+)", capsys.readouterr().out.replace(",", ""))
    return [tuple(map(int, numbers)) for numbers in found]


def test_the_library_takes_the_step_that_plain_numpy_does(run):
    step = SimpleNamespace(**run("one_step.py"))
    network = sinn.Network([3, 4, 1], activation="tanh", dtype="float64")
    network.layers_ = [(step.w1, step.b1), (step.w2, step.b2)]
    network.fit(step.x, step.y, epochs=1, batch_size=None, optimiser="sgd", learning_rate=step.rate, warm_start=True)

    expected = [step.new_w1, step.new_b1, step.new_w2, step.new_b2]
    for found, wanted in zip(chain(*network.layers_), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-12)
    assert network.history_.errors == pytest.approx([2 * step.error_before])  # it reports the error unhalved
    assert step.error_after < step.error_before


def test_xor(run, capsys):
    example = run("xor.py")
    (solved, median, _), (solved_by_adam, _, most_for_adam) = reports(capsys)
    assert 26 <= solved <= 36
    assert 12_000 < median < 16_000
    assert solved_by_adam == 100
    assert most_for_adam < 1390
    for network in map(example["textbook"], range(40)):
        worst = np.abs(network.predict(example["X"]) - example["XOR"]).max()
        assert network.history_.converged == (worst < 0.072)
        assert network.history_.converged or network.history_.steps == 50_000


def test_a_higher_rate_solves_xor_sooner(run, capsys, tmp_path):
    run("learning_rates.py", "plot.html")
    medians = [median for _, median, _ in reports(capsys)]
    assert medians[0] > medians[1] > medians[2] > medians[3]
    assert "rate 0.22" in (tmp_path / "plot.html").read_text(encoding="utf-8")


def test_or_and_the_full_adder(run):
    example = run("logic.py")
    assert example["either"].predict([[0, 0], [0, 1], [1, 0], [1, 1]]).tolist() == [0, 1, 1, 1]
    bits = np.array(list(product([0, 1], repeat=3)))
    assert (example["adder"].predict(bits) @ [2, 1]).tolist() == bits.sum(axis=1).tolist()


def test_one_neuron_finds_a_line(run):
    example = run("line.py")
    assert np.append(*example["network"].layers_[0]) == pytest.approx([2.5, -1.5], abs=1e-3)
    assert np.square(example["triple"].predict([5, 6, 7, 8]) - [15, 18, 21, 24]).sum() < 0.5


def test_counting(run):
    network = run("counting.py")["network"]
    predicted = network.predict([range(first, first + 4) for first in range(5, 9)])
    assert np.square(predicted - [9, 10, 11, 12]).sum() < 0.5
