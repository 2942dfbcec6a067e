"""Slips that would give a run with a wrong result, and no sign of it."""

import keras
import numpy as np
import pytest

import fedlab as fl
from fedlab import learning

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def clients(*features):
    columns = {name: [1.0, 2.0] for name in features} | {"y": [1.0, 2.0]}
    return fl.datasets.from_arrays(columns, client_ids=["ann", "bo"]).batches(1)


DATA = clients("age", "dose")


def make_model(activation="relu", rate=0.1):
    layers = keras.layers
    inner = keras.Sequential([layers.Activation(activation), layers.Dropout(rate)])
    return keras.Sequential([keras.Input([2]), inner, layers.Dense(1, use_bias=False)])


def train(algorithm, data=DATA, **options):
    return learning.train(algorithm, data, **{"rounds": 1, "progress": False} | options)


@pytest.fixture(scope="module")
def fed_sgd():
    return learning.fed_sgd(make_model, DATA, loss="mse")


@pytest.mark.parametrize("argument", ["data", "test_data"])
def test_features_in_another_order_are_refused(fed_sgd, argument):
    with pytest.raises(ValueError, match=rf"features of {argument} are \['Dose', 'Age'\]"):
        train(fed_sgd, **{argument: clients("Dose", "Age")})
    assert len(train(fed_sgd, **{argument: clients("AGE", "mg")}).history) == 1


def test_one_hot_columns_of_other_values_are_refused():
    def table(*sexes, **options):
        rows = fl.datasets.from_arrays({"sex": sexes, "y": [1.0, 2.0]}, client_ids=["ann", "bo"])
        return rows.batches(1, **options)

    data = table("F", "M")
    evaluate = learning.fed_eval(model := make_model(), data, loss="mse")
    with pytest.raises(ValueError, match=r"'sex=X'.*features=\['sex=F', 'sex=M'\]"):
        evaluate(model.get_weights(), table("F", "X"))
    assert (
        evaluate(model.get_weights(), table("F", "F", features=data.feature_names))["examples"] == 2
    )


def test_stop_when_cannot_wait_for_a_metric_that_never_comes(fed_sgd):
    with pytest.raises(KeyError, match="needs test_data"):
        train(fed_sgd, rounds=2, stop_when=lambda row: row["test_loss"] < 1e9)
    private = learning.fed_sgd(make_model, DATA, loss="mse", aggregator=learning.PrivateMean(1, 1))
    with pytest.raises(KeyError, match="no metric 'val_loss', only test_loss"):
        train(private, rounds=2, test_data=DATA, stop_when=lambda row: row["val_loss"] < 1e9)
    options = {"rounds": 5, "test_data": DATA, "test_every": 2}
    assert len(train(private, stop_when=lambda row: row["test_loss"] < 1e9, **options).history) == 2


def test_a_run_that_is_never_tested_says_so(fed_sgd):
    with pytest.warns(UserWarning, match="test_every=5 and rounds=1"):
        train(fed_sgd, test_data=DATA, test_every=5)


def test_a_weight_that_is_not_finite_or_was_set_too_late_is_told_of_once():
    model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="ones")])
    algorithm = learning.fed_sgd(
        model, DATA, loss="mse", server_optimizer=keras.optimizers.SGD(1e38)
    )
    with pytest.warns(UserWarning, match="trained weights have a NaN or an infinity"):
        assert np.isfinite(train(algorithm).history.loss[1])
    with pytest.warns(UserWarning, match="The loss is inf in round 2") as caught:
        train(algorithm, rounds=3)
    assert len(caught) == 1
    model.set_weights([2 * weight for weight in model.get_weights()])
    with pytest.raises(UserWarning, match="weights that the model had when fed_sgd was called"):
        train(algorithm)


def test_a_checkpoint_knows_its_layers_but_not_their_names(fed_sgd, tmp_path, capsys):
    path = tmp_path / "run.npz"
    train(fed_sgd, checkpoint=path)
    for model, difference in (
        (make_model("tanh"), "activation relu, and this run has tanh"),
        (make_model(rate=0.9), "rate 0.1, and this run has 0.9"),
    ):
        with pytest.raises(ValueError, match=difference):
            train(learning.fed_sgd(model, DATA, loss="mse"), checkpoint=path)
    train(learning.fed_sgd(make_model(), DATA, loss="mse"), checkpoint=path, progress=True)
    assert "Resumed after round 1" in capsys.readouterr().out
