"""Training on data that a backend loads gives what training on the data itself does."""

import keras
import numpy as np
import pytest

import fedlab as fl
from fedlab import learning
from fedlab.framework import CreateDataDescriptor, DataExecutor, EagerTFExecutor

OPTIONS = {"rounds": 3, "clients_per_round": 3, "seed": 5, "progress": False}
NUMBERS = fl.SequenceType(np.int32)


@pytest.fixture
def described(data):
    backend = fl.framework.DataBackendExample({f"rows/{label}": data[label] for label in data})
    factory = fl.framework.local_executor_factory(
        leaf_executor_fn=lambda device: DataExecutor(EagerTFExecutor(device), backend)
    )
    with fl.framework.ExecutionContext(factory):
        rows = fl.SequenceType(data["ann"].element_spec)
        yield CreateDataDescriptor({label: f"rows/{label}" for label in data}, rows)


def test_it_samples_evaluates_and_resumes_alike(network, data, trained, described, tmp_path):
    options = OPTIONS | {"test_data": described, "checkpoint": tmp_path / "run.npz"}
    learning.train(network, described, **options | {"rounds": 2})
    with fl.trace() as trace:
        training = learning.train(network, described, **options)

    assert training.cohorts == trained.cohorts
    for got, wanted in zip(training.state.weights, trained.state.weights, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-7)
    wanted = network.evaluate(trained.state.weights, data)["loss"]
    assert training.history.test_loss[3] == pytest.approx(wanted, rel=1e-5)
    np.testing.assert_allclose(trace.what_if().weights[-1], training.state.weights[-1], atol=1e-6)
    held = trace.client_values("data", computation="fed_avg")
    assert [repr(uri) for uri in held.values()] == [f"<uri: rows/{c}>" for c in trained.cohorts[2]]


def test_a_round_that_loses_every_client_is_survived(network, described):
    with fl.faults(dropout=["ann", "bo"]):
        cohorts = [("bo", "ann"), ("di", "ann")]
        training = learning.train(network, described, cohorts=cohorts, progress=False)
    assert list(training.history.loss.isna()) == [True, False]


@pytest.mark.parametrize("size", [None, 4])
def test_an_algorithm_takes_its_types_from_a_descriptor(data, size):
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(2, "softmax")])
    local = {label: rows.batch(size) if size else rows for label, rows in data.items()}
    descriptor = CreateDataDescriptor(["unread"], fl.SequenceType(local["ann"].element_spec))
    evaluate = learning.fed_eval(model, descriptor, loss="sparse_categorical_crossentropy")
    x, y = next(data["ann"].batch(100).map(lambda b: (b["x"], b["y"])).as_numpy_iterator())
    wanted = -np.log(model(x).numpy()[np.arange(len(y)), y]).mean()
    got = evaluate(model.get_weights(), [local["ann"]])["loss"]
    assert got == pytest.approx(wanted, rel=1e-4)


def test_descriptors_that_do_not_fit_are_refused(network):
    with pytest.raises(TypeError, match=r"must be a pair \(x, y\)"):
        learning.train(network, CreateDataDescriptor(["rows"], NUMBERS), rounds=1)
    with pytest.raises(TypeError, match="a sequence of examples"):
        learning.train(network, CreateDataDescriptor(["rows"], np.int32), rounds=1)
    values = fl.framework.DataDescriptor(None, [1], fl.type_at_clients(np.int32), 1)
    with pytest.raises(TypeError, match="one URI for each client"):
        learning.train(network, values, rounds=1)
