"""The files in version_1/ were written by the first release. Never write them again."""

import shutil
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab import learning

FOLDER = Path(__file__).parent / "version_1"
COHORTS = [("a", "b"), ("b", "c"), ("b", "a")]


def clients(target=4.0):
    slices = tf.data.Dataset.from_tensor_slices
    return {"a": slices(([[1.0]], [2.0])), "b": slices(([[1.0]], [target]))}


def one_weight():
    model = keras.Sequential([keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")])
    return learning.fed_avg(
        model,
        clients(),
        loss="mse",
        client_optimizer=keras.optimizers.SGD(0.1),
        server_optimizer=keras.optimizers.SGD(1.0, momentum=0.5),
    )


def turns(checkpoint, rounds):
    at_clients = fl.type_at_clients(tf.int32)

    @fl.federated_computation(fl.type_at_server(tf.int32), at_clients, at_clients)
    def count(total, data, client_states):
        counted = fl.federated_map(fl.tf_computation(lambda n: n + 1), client_states)
        return {"state": total + fl.federated_sum(data), "client_states": counted}

    start = fl.federated_computation(lambda: fl.federated_value(0, fl.SERVER))
    process, data = fl.templates.IterativeProcess(start, count), {"a": 1, "b": 2, "c": 4}
    options = {"cohorts": COHORTS, "client_state": 0, "checkpoint": checkpoint, "progress": False}
    return learning.train(process, data, rounds=rounds, **options)


def test_fed_avg_resumes(tmp_path):
    path = shutil.copy(FOLDER / "one_weight.npz", tmp_path)
    algorithm, options = one_weight(), {"rounds": 2, "checkpoint": path, "progress": False}
    with pytest.raises(ValueError, match="the data of 'b' has changed"):
        learning.train(algorithm, clients(target=5.0), **options)
    with fl.trace() as trace:
        training = learning.train(algorithm, clients(), **options)
    assert len(trace.runs) == 1
    # From 0.6, the clients' mean step is 0.2 * (3 - 0.6), and momentum adds half of the last.
    assert training.state.weights[0].item() == pytest.approx(0.6 + 0.48 + 0.3)
    assert list(training.history.loss) == pytest.approx([10, (1.4**2 + 3.4**2) / 2])


def test_client_states_resume(tmp_path):
    with fl.trace() as trace:
        training = turns(shutil.copy(FOLDER / "turns.npz", tmp_path), rounds=3)
    assert len(trace.runs) == 1
    assert (training.state, training.client_states) == (12, {"a": 2, "b": 3, "c": 1})


def test_numpy_opens_one_without_pickle():
    with zipfile.ZipFile(FOLDER / "one_weight.npz") as archive:
        assert b'"version": 1' in archive.read("header.json")
    with np.load(FOLDER / "one_weight.npz", allow_pickle=False) as arrays:
        assert arrays["state/0"].item() == pytest.approx(0.6)
