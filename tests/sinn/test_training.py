"""The history, the stopping rules, and reproducibility."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sinn
from tests.sinn.networks import X, Y, linear


def test_finite_differences_train_to_the_same_weights():
    def trained(gradient):
        network = sinn.Network([3, 4, 1], activation="tanh", dtype="float64")
        return network.fit(X, Y, epochs=5, optimiser="sgd", gradient=gradient).predict(X)

    assert_allclose(trained("finite_differences"), trained("backpropagation"), atol=1e-8)


def test_history_has_the_mean_total_and_last_error():
    history = linear().fit(X, Y, epochs=2, batch_size=1, learning_rate=1e-15, shuffle=False).history_
    errors = (0.1 * X.sum(axis=1) + 0.1 - Y) ** 2
    assert history.errors == pytest.approx([errors.mean()] * 2)
    assert (history.total_error, history.last_error) == pytest.approx((errors.sum(), errors[-1]))
    assert (history.stopped, history.converged) == ("epochs", False)


def test_shuffling_shows_each_row_once_an_epoch_in_a_new_order():
    options = {"epochs": 1, "batch_size": 1, "learning_rate": 1e-15, "warm_start": True}
    network, last_rows = linear(), set()
    errors = (0.1 * X.sum(axis=1) + 0.1 - Y) ** 2
    for _ in range(20):
        history = network.fit(X, Y, **options).history_
        assert history.total_error == pytest.approx(errors.sum())
        last_rows.add(np.abs(errors - history.last_error).argmin())
    assert len(last_rows) > 12


def test_stops_at_the_first_epoch_under_the_target():
    network = linear().fit(X, Y, epochs=5000, batch_size=None, target_error=0.05)
    history = network.history_
    assert (history.stopped, history.converged) == ("target", True)
    assert history.errors[-1] < 0.05 <= min(history.errors[:-1])
    assert network.total_error(X, Y) == pytest.approx(history.total_error)


def test_validation_holds_out_the_last_rows_and_restores_the_best_weights():
    noisy = Y + np.random.default_rng(1).normal(size=len(Y))
    network = sinn.Network([3, 40, 1]).fit(X, noisy, epochs=2000, validation=0.2, patience=7)
    history = network.history_
    assert history.stopped == "validation"
    assert history.best_epoch == np.argmin(history.validation_errors) == len(history.errors) - 8
    assert np.mean((network.predict(X[56:]) - noisy[56:]) ** 2) == pytest.approx(min(history.validation_errors))
    without_tail = sinn.Network([3, 40, 1]).fit(X[:56], noisy[:56], epochs=history.best_epoch + 1)
    assert_array_equal(network.predict(X), without_tail.predict(X))


def test_fit_starts_afresh_unless_told_to_continue():
    options = {"optimiser": "sgd", "shuffle": False}
    three, six = (linear().fit(X, Y, epochs=epochs, **options).predict(X) for epochs in (3, 6))
    network = linear().fit(X, -Y)
    assert_array_equal(network.fit(X, Y, epochs=3, **options).predict(X), three)
    assert_array_equal(network.fit(X, Y, epochs=3, warm_start=True, **options).predict(X), six)


@pytest.mark.parametrize("epochs", [1, 50])
@pytest.mark.parametrize("members", [1, 3])
def test_divergence_raises_and_leaves_the_model_as_it_was(members, epochs):
    model = sinn.Ensemble([3, 8, 1], members).fit(X, Y, epochs=2)
    before = model.predict(X)
    with pytest.raises(sinn.DivergedError, match="lower the learning rate"):
        model.fit(X, Y, epochs=epochs, batch_size=1, optimiser="sgd", learning_rate=1e3, warm_start=True)
    assert_array_equal(model.predict(X), before)


def test_a_runaway_is_caught_while_it_is_still_finite():
    with pytest.raises(sinn.DivergedError):
        linear().fit(X, Y, epochs=20, batch_size=None, optimiser="sgd", learning_rate=10)


def test_the_seed_fixes_the_bits_for_any_thread_count():
    many_rows = np.random.default_rng(2).normal(size=(20_001, 3))

    def predictions(seed, threads):
        ensemble = sinn.Ensemble([3, 32, 16, 1], members=5, seed=seed, threads=threads)
        return ensemble.fit(X, Y, epochs=5).predict_members(many_rows)

    members = predictions(7, threads=1)
    assert_array_equal(predictions(7, threads=2), members)
    assert_array_equal(predictions(7, threads=7), members)
    assert len(set(members[:, 0]) | set(predictions(8, threads=1)[:, 0])) == 10
    assert_array_equal(sinn.Network([3, 32, 16, 1], seed=7).fit(X, Y, epochs=5).predict(many_rows), members[0])


def test_student_t_finds_the_centre_and_the_scale():
    random = np.random.default_rng(3)
    x = random.uniform(-1, 1, 20_000)
    y = 2 * x + np.exp(x - 1) * random.standard_t(5, len(x))
    ensemble = sinn.Ensemble([1, 16, 2], members=2, loss="student_t", degrees_of_freedom=5)
    ensemble.fit(x, y, epochs=15, batch_size=128, schedule="cosine")
    assert_allclose(ensemble.predict([-0.5, 0.5]), [[-1, -1.5], [1, -0.5]], atol=0.06)
    assert_allclose(ensemble.predict(x), ensemble.predict_members(x).mean(axis=0), atol=1e-6)
