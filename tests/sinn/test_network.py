"""What a caller sees: the inputs that work, the errors for those that do not, and the descriptions."""

import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sinn

X = np.random.default_rng(0).normal(size=(120, 2))
Y = X[:, 0] - X[:, 1]


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X.tolist(), Y.tolist()),
        (pd.DataFrame(X), pd.Series(Y)),
        (np.asfortranarray(X), np.repeat(Y, 2)[::2]),
        (X.astype("float32"), Y.astype("float32")),
    ],
)
def test_any_array_like_gives_the_same_model(x, y):
    expected = sinn.Network([2, 4, 1]).fit(X, Y, epochs=2).predict(X)
    assert_array_equal(sinn.Network([2, 4, 1]).fit(x, y, epochs=2).predict(x), expected)


def test_predictions_are_shaped_like_y():
    assert sinn.Network([2, 1]).fit(X, Y, epochs=1).predict(X).shape == (120,)
    assert sinn.Network([2, 1]).fit(X, Y[:, None], epochs=1).predict(X).shape == (120, 1)
    ensemble = sinn.Ensemble([2, 2], members=3).fit(X, X, epochs=1)
    assert ensemble.predict_members(X).shape == (3, 120, 2)
    assert ensemble.predict(X[:0]).shape == (0, 2)


def test_float32_input_is_neither_copied_nor_frozen():
    x, y = np.ones((20_000, 64), "float32"), np.ones(20_000, "float32")
    network = sinn.Network([64, 1]).fit(x[:9], y[:9], epochs=1)
    tracemalloc.start()
    network.fit(x, y, epochs=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 2
    assert x.flags.writeable


def test_score_is_r_squared():
    network = sinn.Network([2, 1]).fit(X, Y, epochs=5)
    assert network.score(X, Y) == pytest.approx(1 - np.mean((network.predict(X) - Y) ** 2) / Y.var())


@pytest.mark.parametrize(("outputs", "edges"), [(1, [0]), (2, [0]), (3, [-1, 1])])
def test_labels_and_their_probabilities(outputs, edges):
    labels = pd.Series(np.array(["down", "flat", "up"])[np.digitize(Y, edges)])
    ensemble = sinn.Ensemble([2, 8, outputs], members=2, loss="cross_entropy").fit(X, labels)
    chances = ensemble.predict_proba(X)
    assert ensemble.classes_.tolist() == sorted(set(labels))
    assert_allclose(chances.sum(axis=1), 1, rtol=1e-6)
    assert_allclose(ensemble.predict_members(X).mean(axis=0), chances, rtol=1e-6)
    assert ensemble.score(X, labels) == np.mean(ensemble.predict(X) == labels) > 0.97


def test_yes_no_probability_is_the_observed_rate():
    network = sinn.Network([1, 1], loss="binary_cross_entropy")
    network.fit([0] * 4 + [1] * 4, [1, 0, 0, 0, 1, 1, 1, 0], epochs=500, learning_rate=0.05)
    assert_allclose(network.predict_proba([0, 1]), [[0.25], [0.75]], atol=1e-3)
    assert network.predict([0, 1]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("initial", "mean", "deviation", "bias"),
    [
        (sinn.Constant(0.1), 0.1, 0, 0.1),
        (sinn.Uniform(0, 2), 1, 3**-0.5, 1),
        (sinn.Uniform(0, 2, thresholds=True), 1, 3**-0.5, -1),
        (sinn.Normal(1, 0.5), 1, 0.5, 1),
        (sinn.Scaled(), 0, (2 / 50) ** 0.5, 0),
    ],
)
def test_starting_weights(initial, mean, deviation, bias):
    network = sinn.Network([50, 400, 1], initial=initial)
    weights, biases = network.fit(np.zeros((1, 50)), [0], epochs=1, learning_rate=1e-20).layers_[0]
    assert (weights.mean(), weights.std()) == pytest.approx((mean, deviation), abs=0.01)
    assert biases.mean() == pytest.approx(bias, abs=0.1)


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"sizes": [3]}, "sizes must list"),
        ({"sizes": [3, 0, 1]}, "each size"),
        ({"activation": "swish"}, "activation must be one of identity, sigmoid"),
        ({"activation": ["tanh", "tanh"]}, "each of 1 hidden layers"),
        ({"loss": "student_t"}, "even number of outputs"),
        ({"loss": "cross_entropy", "output": "sigmoid"}, "leave output as identity"),
        ({"dtype": "int32"}, "dtype"),
        ({"initial": "zeros"}, "initial"),
        ({"members": 0}, "members"),
        ({"threads": 0}, "threads"),
    ],
)
def test_a_bad_design_is_refused(design, message):
    with pytest.raises(ValueError, match=message):
        sinn.Ensemble(**{"sizes": [2, 3, 1], **design})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": X[:, :1]}, r"x must have shape \(rows, 2\), not \(120, 1\)"),
        ({"y": X}, r"y must have shape \(rows, 1\)"),
        ({"y": Y[1:]}, "x has 120 rows and y 119"),
        ({"x": X[:0], "y": Y[:0]}, "at least 1"),
        ({"x": [[1, 2], [3]]}, "rectangular"),
        ({"x": np.vstack([X[:5], [[0, np.nan]], X[6:]])}, "x has NaN.* row 5"),
        ({"y": Y * 1e300}, "too large for float32"),
        ({"epochs": 0}, "epochs"),
        ({"batch_size": 2.5}, "batch_size"),
        ({"learning_rate": np.nan}, "learning_rate"),
        ({"optimiser": "lbfgs"}, "sgd, momentum, adam"),
        ({"validation": 0.999}, "leaves none"),
        ({"target_streak": 4}, "needs a target_error"),
    ],
)
def test_a_bad_fit_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        sinn.Network([2, 1]).fit(**{"x": X, "y": Y, **arguments})


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        ("binary_cross_entropy", [0, 1, 2], "between 0 and 1"),
        ("cross_entropy", ["a", "b", "c"], "3 different labels"),
        ("cross_entropy", [0, 1, np.nan], "missing label"),
    ],
)
def test_bad_labels_are_refused(loss, y, message):
    with pytest.raises(ValueError, match=message):
        sinn.Network([2, 1], loss=loss).fit(X[:3], y)


def test_a_bad_prediction_is_refused():
    network = sinn.Network([2, 1])
    with pytest.raises(sinn.NotFittedError, match="call fit"):
        network.predict(X)
    network.fit(X, Y, epochs=1)
    with pytest.raises(ValueError, match="NaN"):
        network.predict([[1, np.nan]])
    with pytest.raises(ValueError, match="shape"):
        network.predict([[1, 2, 3]])
    with pytest.raises(ValueError, match="cross-entropy"):
        network.predict_proba(X)
    with pytest.raises(ValueError, match="must have shapes"):
        network.layers_ = [([[1.0]], [0.0])]


def test_summary_counts_the_parameters():
    lines = sinn.Network([2, 30, 1]).fit(X, Y, epochs=3).summary().splitlines()
    expected = [["1", "30", "relu", "90"], ["2", "1", "identity", "31"], ["total", "121"]]
    assert [line.split() for line in lines[3:6]] == expected
    assert re.fullmatch("3 epochs, .*: ran to the epoch cap", lines[6])


def test_dot_has_a_cluster_a_layer_and_an_edge_a_weight():
    network = sinn.Network([2, 1])
    network.layers_ = [([[1.5], [-2]], [0.25])]
    dot = network.to_dot()
    assert dot.startswith("digraph")
    assert dot.count("subgraph cluster") == 2 == dot.count("}") - 1
    assert re.findall(r'(\w+) -> (\w+) \[label="(.*?)"', dot) == [("n0_0", "n1_0", "1.5"), ("n0_1", "n1_0", "-2")]
    assert 'n1_0 [label="+0.25"]' in dot


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, sinn; print({'numpy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert all(getattr(sinn, name).__name__ == name for name in sinn.__all__)
