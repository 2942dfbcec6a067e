"""What an aggregator declares, and what a run's noise and epsilon depend on."""

import functools
import json
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab import learning

X = np.random.default_rng(0).normal(size=(2, 400)).astype(np.float32)
ROWS = tf.data.Dataset.from_tensor_slices((X, X[:, 0]))
CROWD = dict.fromkeys(range(20), ROWS)
PAIR = dict.fromkeys(range(2), ROWS)  # Without sampling, an epsilon takes no time.
PRIVATE = learning.PrivateMean(1, 4)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def make_model():
    dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    return keras.Sequential([keras.Input([400]), dense])


def trainer(aggregator=PRIVATE, model=make_model):
    sgd = keras.optimizers.SGD(1.0)
    made = learning.fed_sgd(model, CROWD, loss="mse", server_optimizer=sgd, aggregator=aggregator)
    options = {"data": CROWD, "rounds": 1, "clients_per_round": 2, "progress": False}
    return functools.partial(learning.train, made, **options)


@pytest.fixture(scope="module")
def private():
    return trainer()


halve = fl.tf_computation(lambda update: [part / 2 for part in update])


def wrapper(updates, examples, client_seeds, server_seed):
    mean = PRIVATE(fl.federated_map(halve, updates), examples, client_seeds, server_seed)
    return fl.federated_map(halve, mean)


class Declaring:
    privacy = PRIVATE

    def __call__(self, updates, examples, client_seeds, server_seed):
        return fl.federated_mean(updates)


@pytest.mark.parametrize("aggregator", [wrapper, fl.federated_computation(wrapper), Declaring()])
def test_privacy_is_declared_by_a_call_or_by_an_attribute(private, aggregator):
    training = trainer(aggregator)(data=PAIR)
    assert training.history.shape == (1, 0)
    assert training.epsilon(1e-5) == private(data=PAIR).epsilon(1e-5)


def twice(*values):
    PRIVATE(*values)
    return PRIVATE(*values)


def leaking(updates, *values):
    PRIVATE(updates, *values)
    return fl.federated_mean(updates)


def fixed_seed(updates, examples, client_seeds, server_seed):
    return PRIVATE(updates, examples, client_seeds, fl.federated_value(np.int64([1, 2]), fl.SERVER))


@pytest.mark.parametrize(
    ("aggregator", "flaw"),
    [(twice, "more than once"), (leaking, "outside its PrivateMean"), (fixed_seed, "server_seed")],
)
def test_a_wrapper_that_voids_the_guarantee_gets_no_epsilon(aggregator, flaw):
    with pytest.warns(UserWarning, match=flaw):
        train = trainer(aggregator)
    with pytest.raises(ValueError, match=flaw):
        train().epsilon(1e-5)


def test_going_on_from_trained_weights_draws_fresh_noise_but_resuming_does_not(private, tmp_path):
    model = make_model()
    first = private(checkpoint=tmp_path / "run").state.weights
    np.testing.assert_equal(private().state.weights, first)
    model.set_weights(first)
    going_on = trainer(model=model)
    resumed = going_on(rounds=2, checkpoint=tmp_path / "run")
    np.testing.assert_equal(resumed.state, private(rounds=2).state)
    with pytest.warns(UserWarning, match="epsilon covers only its own rounds"):
        change = going_on().state.weights[0] - first[0]
    assert abs(np.corrcoef(first[0][:, 0], change[:, 0])[0, 1]) < 0.2


def test_other_clients_get_other_noise_and_other_data_gets_a_warning(private):
    listed = {"clients_per_round": None, "seed": 3}
    first, second = (private(cohorts=[[at]], **listed).state.weights[0][:, 0] for at in (0, 1))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.2
    with pytest.warns(UserWarning, match="same noise as an earlier private run"):
        private(data=CROWD | {0: ROWS.take(1)}, cohorts=[[0]], **listed)


def test_a_subclass_that_adds_no_noise_has_no_epsilon():
    class Plain(learning.PrivateMean):
        def __call__(self, updates, examples, client_seeds, server_seed):
            return fl.federated_mean(updates)

    with pytest.raises(ValueError, match="has an epsilon"):
        trainer(Plain(1, 4))().epsilon(1e-5)


def test_a_checkpoint_of_the_first_release_goes_on_with_the_noise_of_its_seed(private, tmp_path):
    private(checkpoint=(path := tmp_path / "run"))
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members.pop("header.json"))
    del header["noise_salt"], header["rounds_allowed"], header["settings"]["privacy"]
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"header.json": json.dumps(header)}).items():
            archive.writestr(name, content)
    with fl.trace() as trace:
        private(rounds=2, checkpoint=path)
    released = np.random.SeedSequence(0, spawn_key=(2, 1)).generate_state(2)
    np.testing.assert_equal(trace.server_value("server_seed"), released)


def test_epsilon_counts_the_rounds_that_stop_when_was_allowed(private, tmp_path):
    both = functools.partial(private, data=PAIR)
    allowed = both(rounds=3).epsilon(1e-5)
    stopped = both(rounds=3, stop_when=lambda row: True, checkpoint=tmp_path / "run")
    assert len(stopped.history) == 1
    assert stopped.epsilon(1e-5) == allowed > both().epsilon(1e-5)
    assert both(checkpoint=tmp_path / "run").epsilon(1e-5) == allowed
    listed = {"cohorts": [[0], [1], [1]], "clients_per_round": None, "rounds": 3}
    early = private(stop_when=lambda row: True, **listed)
    assert early.epsilon(1e-5) == private(**listed).epsilon(1e-5)


def test_empty_clients_hide_nobody(private):
    padded = CROWD | dict.fromkeys(range(20, 24), ROWS.take(0))
    assert private(data=padded).epsilon(1e-5) == private().epsilon(1e-5)
