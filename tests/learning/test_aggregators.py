import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab import learning
from fedlab.graphs.data import arrays

UPDATES = np.random.default_rng(0).uniform(-1, 1, (4, 2001)).astype(np.float32)
EXAMPLES = [1, 2, 3, 10]
MEAN = np.average(UPDATES, 0, EXAMPLES)


@functools.cache
def computation(aggregator):
    seed = (np.int64, [2])
    update = [fl.TensorType(np.float32, [2000]), fl.TensorType(np.float32)]
    at_clients = map(fl.type_at_clients, (update, np.int64, seed))
    return fl.federated_computation(
        lambda u, n, c, s: aggregator(u, n, c, s), *at_clients, fl.type_at_server(seed)
    )


def aggregate(aggregator, updates=UPDATES, seed=0, examples=EXAMPLES):
    parts = [[update[:-1], update[-1]] for update in updates]
    seeds = [[seed, at] for at in range(len(parts))]
    return np.append(*computation(aggregator)(parts, examples[: len(parts)], seeds, [seed, 9]))


def test_the_median_withstands_a_minority():
    with fl.contexts.local(max_fanout=2):
        np.testing.assert_allclose(aggregate(learning.Median()), np.median(UPDATES, 0))
    poisoned = [UPDATES[0], UPDATES[1] * np.nan, UPDATES[2]]
    np.testing.assert_equal(aggregate(learning.Median(), poisoned), UPDATES[::2].max(0))


@pytest.mark.parametrize("bits", [1, 4, 16])
def test_quantisation_is_unbiased_and_saves_bytes(bits):
    with fl.contexts.local(max_fanout=2), fl.trace() as trace:
        error = aggregate(learning.QuantizedMean(bits)) - MEAN
    step = 2 / (2**bits - 1)
    assert 0 < np.abs(error).max() < step and abs(error.mean()) < step / 30
    codes, ranges, count = 2000 * bits // 8 + max(1, bits // 8), 16, 8
    assert set(trace.traffic().bytes_up) == {codes + ranges + count}


def test_the_secure_mean_works_anywhere_and_says_that_it_is_simulated():
    with fl.trace() as trace:
        np.testing.assert_allclose(aggregate(learning.SimulatedSecureMean()), MEAN, atol=1e-6)
    assert "simulated" in trace.server_view().svg
    with pytest.raises(fl.ClientError, match="Raise the bound") as error:
        aggregate(learning.SimulatedSecureMean(), [UPDATES[0], UPDATES[1] * 9, UPDATES[2] * np.nan])
    assert error.value.clients == [1, 2]


def test_clipping_bounds_every_client_and_the_noise_has_its_size():
    updates = UPDATES * np.float32([[1], [0.01], [np.nan], [0]])
    clipped = updates[0] * 2 / np.linalg.norm(updates[0]) + updates[1]
    np.testing.assert_allclose(
        aggregate(learning.PrivateMean(2, 0), updates), clipped / 4, atol=1e-7
    )
    noise = [4 * aggregate(learning.PrivateMean(2, 3), updates, s) - clipped for s in (0, 1)]
    assert np.std(noise) == pytest.approx(6, rel=0.05)
    assert abs(np.corrcoef(noise)[0, 1]) < 0.1


@pytest.mark.parametrize(
    "aggregator",
    [
        learning.Median(),
        learning.PrivateMean(2, 0),
        learning.QuantizedMean(16),
        learning.SimulatedSecureMean(),
    ],
    ids=repr,
)
def test_a_client_with_no_examples_has_no_vote(aggregator):
    with_empty = aggregate(aggregator, UPDATES * np.float32([[1], [1], [0], [0]]), 0, [1, 2, 0, 0])
    np.testing.assert_allclose(with_empty, aggregate(aggregator, UPDATES[:2]), atol=1e-6)


ROWS = tf.data.Dataset.from_tensor_slices((UPDATES[:, :20],) * 2)


@pytest.fixture(scope="module")
def private():
    crowd = dict.fromkeys(range(50), ROWS)
    model = keras.Sequential([keras.layers.BatchNormalization()])
    algorithm = learning.fed_sgd(model, crowd, loss="mse", aggregator=learning.PrivateMean(1, 4))
    return functools.partial(learning.train, algorithm, data=crowd, progress=False)


def test_a_private_round_sends_nothing_but_the_clipped_update(private):
    with fl.trace() as trace:
        training = private(rounds=1, clients_per_round=2)
    assert set(trace.traffic().bytes_up) == {4 * 20 * 4 + 4}  # And a 1, to be counted.
    assert training.history.shape == (1, 0)
    assert training.state.weights[3].min() == 0  # The noise would make a variance negative.


def test_epsilon_follows_how_the_clients_were_chosen(private, trained):
    def gaussian(times):  # Rényi accounting by hand. A replaced client moves the sum by 2 clips.
        order = np.linspace(1.1, 60, 5000)
        renyi = times * order * 2**2 / (2 * 4**2)
        return min(renyi + np.log1p(-1 / order) - np.log(1e-5 * order) / (order - 1))

    listed = private(cohorts=[[0, 1], [1, 2], [3, 4]])
    assert listed.epsilon(1e-5) == pytest.approx(gaussian(2), rel=0.01)
    everyone = private(data=dict.fromkeys(range(3), ROWS), rounds=1)
    assert everyone.epsilon(1e-5) == pytest.approx(gaussian(1), rel=0.01)
    assert 0 < private(rounds=3, clients_per_round=2).epsilon(1e-5) < gaussian(3) / 4
    with pytest.raises(ValueError, match="PrivateMean"):
        trained.epsilon(1e-5)


@pytest.mark.parametrize(
    ("kind", "arguments", "name"),
    [
        (learning.QuantizedMean, [3], "bits"),
        (learning.PrivateMean, [0, 1], "clip_norm"),
        (learning.PrivateMean, [1, np.nan], "noise_multiplier"),
        (learning.SimulatedSecureMean, [-1], "bound"),
    ],
)
def test_bad_settings_are_refused(kind, arguments, name):
    with pytest.raises(ValueError, match=name):
        kind(*arguments)


class Positions(learning.Aggregator):
    def combine(self, updates):
        return np.arange(len(updates), dtype=np.float32) @ updates


@pytest.mark.parametrize("fanout", [4, 100])
def test_many_updates_are_all_collected(fanout):
    """More than the median's first two tiers hold. `combine` gets them in order."""
    rows = np.random.default_rng(0).integers(-99, 99, (75, 3)).astype(np.float32)

    @fl.federated_computation(fl.type_at_clients([fl.TensorType(np.float32, [3])]))
    def both(updates):
        return [one(updates, None, None, None)[0] for one in (learning.Median(), Positions())]

    with fl.contexts.local(max_fanout=fanout):
        median, weighted = both([[row] for row in rows])
    np.testing.assert_equal([median, weighted], [np.median(rows, 0), np.arange(75) @ rows])


@pytest.mark.parametrize(("context", "clients"), [("xla", 9), ("iree", 1)])
def test_the_median_compiles(context, clients):
    if context == "iree":
        pytest.importorskip("iree.compiler")
    vector = fl.type_at_clients([fl.TensorType(np.float32, [2])])

    @fl.federated_computation(vector, fl.type_at_clients(np.int64))
    def median(updates, examples):
        return learning.Median()(updates, examples, None, None)

    with getattr(fl.contexts, context)():
        (found,) = median([[[n, 1 - n]] for n in range(clients)], [1] * clients)
    assert found.tolist() == [clients // 2, 1 - clients // 2]


def test_a_total_that_grows_copies_no_rows_and_may_be_long():
    row, element = np.ones(2, np.float32), fl.TensorType(np.float32, [2])
    total = one = arrays.Listed([row], element)
    for _ in range(5000):
        total = arrays.Joined(total, one)
    assert total.count == 5001 and [item is row for item in total.elements()] == [True] * 5001
