"""A client with no examples has no vote."""

import functools

import keras
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab import learning
from fedlab.framework import CreateDataDescriptor, DataExecutor, EagerTFExecutor

slices = tf.data.Dataset.from_tensor_slices
ANN, BO = slices(([[1.0]], [2.0])), slices(([[1.0]], [4.0]))
DATA = {
    "x": ANN.take(0),
    "ann": ANN,
    "y": ANN.filter(lambda x, y: y < 0),
    "bo": BO,
    "z": BO.skip(1),
}
PRIVATE = learning.PrivateMean(9, 0)


def unweighted(updates, examples, client_seeds, server_seed):
    return fl.federated_mean(updates)


@functools.cache
def algorithm(aggregator):
    model = keras.Sequential([keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")])
    sgd = keras.optimizers.SGD(0.1, use_ema=True)
    return learning.fed_avg(model, DATA, loss="mse", client_optimizer=sgd, aggregator=aggregator)


def weight(algorithm, data=DATA, **options):
    options = options or {"rounds": 1}
    return learning.train(algorithm, data, progress=False, **options).state.weights[0].item()


def test_in_a_built_in_aggregator():
    with fl.trace() as trace:
        assert weight(algorithm(PRIVATE)) == pytest.approx(1.4)
    assert trace.client_values("train_client", field="update[0]")["x"] == 0


def test_in_an_aggregator_of_the_user_s_wherever_the_data_is():
    own = algorithm(unweighted)
    assert weight(own) == pytest.approx(1.4)

    backend = fl.framework.DataBackendExample(DATA)
    factory = fl.framework.local_executor_factory(
        leaf_executor_fn=lambda device: DataExecutor(EagerTFExecutor(device), backend)
    )
    uris = CreateDataDescriptor({name: name for name in DATA}, fl.SequenceType(ANN.element_spec))
    with fl.framework.ExecutionContext(factory), fl.faults(dropout=["ann"]):
        assert weight(own, uris) == pytest.approx(1.6)


def test_a_round_in_which_the_others_drop_out_changes_nothing():
    private, data = algorithm(PRIVATE), {"x": DATA["x"], "ann": ANN}
    with fl.faults(dropout=["ann"]), pytest.warns(UserWarning) as caught:
        assert weight(private, data, rounds=1, test_data=data) == 1
    assert [str(one.message)[:15] for one in caught] == ["Round 1 changes", "Round 1 is not "]


def test_a_round_of_empty_clients_changes_nothing_and_the_run_goes_on():
    with pytest.warns(UserWarning, match="Round 1 changes nothing"):
        assert weight(algorithm(unweighted), cohorts=[["x", "y"], ["ann", "z"]]) == pytest.approx(
            1.2
        )
