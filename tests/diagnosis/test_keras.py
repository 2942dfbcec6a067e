"""Findings in trainings that fedlab ran itself, where the next thing to type replays a client."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from tests.diagnosis.planting import clients, diagnosed, gist

ROWS = {f"c{at}": (x[:96].astype(np.float32), y[:96]) for at, (x, y) in clients(count=6).items()}


def data_with(**changed):
    return {name: tf.data.Dataset.from_tensor_slices(own) for name, own in (ROWS | changed).items()}


def only(*names):
    return {name: rows for name, rows in data_with().items() if name in names}


def make(is_frozen=False, **options):
    def model():
        hidden = keras.layers.Dense(16, "relu", name="hidden", trainable=not is_frozen)
        last = keras.layers.Dense(10, use_bias=False)
        return keras.Sequential([keras.Input([64]), hidden, last], name="net")

    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    return fl.learning.fed_avg(
        model, data_with(), loss=loss, client_optimizer=keras.optimizers.SGD(0.3), **options
    )


@pytest.fixture(scope="module")
def fed_avg():
    return make()


def traced(algorithm, data, **options):
    with fl.trace() as trace:
        fl.learning.train(algorithm, data, **{"rounds": 8, "progress": False} | options)
    return trace


def test_train_points_to_the_diagnosis_which_leads_to_the_row(fed_avg, tmp_path):
    x = ROWS["c2"][0].copy()
    x[40, 7] = np.nan
    cohorts = [["c0", "c1", "c3"], ["c1", "c4", "c5"], ["c0", "c2", "c3"], ["c0", "c1", "c4"]]
    with pytest.warns(UserWarning, match=r"\. trace\.diagnose\(\) looks for the cause"):
        trace = traced(fed_avg, data_with(c2=(x, ROWS["c2"][1])), rounds=None, cohorts=cohorts)
    (finding,) = diagnosed(trace)
    assert (finding.kind, finding.round, finding.clients) == ("nonfinite", 3, ("c2",))
    assert finding.layers[0] == "net/hidden/kernel"
    assert "row 40" in eval(finding.next).attrs["explanation"]
    trace.save(tmp_path / "run.fedtrace")
    assert gist(fl.load_trace(tmp_path / "run.fedtrace")) == gist(trace)


@pytest.mark.filterwarnings("ignore:The loss")
def test_no_client_is_accused_when_all_blow_up_in_the_first_round():
    def layer(units, activation):
        start = keras.initializers.GlorotUniform(0)
        return keras.layers.Dense(units, activation, kernel_initializer=start)

    model = keras.Sequential([layer(16, "relu"), layer(10, "softmax")])
    loss, sgd = "sparse_categorical_crossentropy", keras.optimizers.SGD(50.0)
    fed_avg = fl.learning.fed_avg(model, data_with(), loss=loss, client_optimizer=sgd, batch_size=8)
    found = gist(traced(fed_avg, data_with()))
    assert found[0] == ("divergence", 1, ()) and not any(clients for _, _, clients in found)


def test_each_training_of_a_trace_is_diagnosed_apart(fed_avg):
    x, y = ROWS["c4"]
    with fl.trace() as trace:
        traced(fed_avg, data_with(c4=(x, 9 - y)))
        traced(fed_avg, data_with(), test_data=only("c0"), test_every=4)
    assert not trace.diagnose() and "1 other training" in repr(trace.diagnose())
    assert "fl.history() has the training" in repr(fl.last_trace().diagnose())
    (finding,) = trace.diagnose(round=1)
    assert (finding.kind, finding.clients) == ("outlier", ("c4",))
    assert eval(finding.next).examples.sum() == len(y)


def test_a_client_that_always_drops_out_and_one_that_is_empty(fed_avg):
    x, y = ROWS["c4"]
    with fl.faults(dropout=["c1"]):
        trace = traced(fed_avg, data_with(c4=(x[:0], y[:0])))
    assert gist(trace) == [("failing", 1, ("c1",)), ("empty", 1, ("c4",))]


def test_drop_outs_by_chance_are_no_finding(fed_avg):
    with fl.faults(dropout=0.3):
        assert gist(traced(fed_avg, data_with())) == []


def test_a_frozen_layer_is_named_and_an_earlier_algorithm_is_asked_by_name(fed_avg):
    x, y = ROWS["c4"]
    with fl.trace() as trace:
        traced(fed_avg, data_with(c4=(x, 9 - y)))
        traced(make(is_frozen=True, name="tuning"), only("c0", "c1"), rounds=2)
    (finding,) = diagnosed(trace)
    assert (finding.kind, finding.layers) == ("stalled", ("net/hidden/kernel", "net/hidden/bias"))
    (finding,) = trace.diagnose(computation="fed_avg")
    recorded = trace.metrics(computation="fed_avg").set_index(["round", "client"]).loss
    assert eval(finding.next).loss.mean() == pytest.approx(recorded[finding.round, "c4"], 1e-3)
    assert "computation='fed_avg'" in finding.next
