"""Mistakes get an error that names the cause, before any round is spent."""

import keras
import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import fedlab as fl
from tests.learning.pytorch import by_hand
from tests.learning.pytorch.by_hand import CROSS_ENTROPY, loaders, train

MODEL = nn.Linear(3, 3)
X, Y = map(torch.from_numpy, by_hand.rows()["bo"])

SLIPS = {
    "`loss` is of Keras": {"loss": keras.losses.SparseCategoricalCrossentropy()},
    "`loss` is of Keras, and": {"loss": keras.losses.mean_squared_error},
    "such as torch.nn.CrossEntropyLoss.*got 'mse'": {"loss": "mse"},
    r"one number for a batch, got shape \(4,\)": {"loss": nn.CrossEntropyLoss(reduction="none")},
    "For class numbers, use": {"loss": nn.MSELoss()},
    "no gradient for any weight": {"loss": lambda output, y: CROSS_ENTROPY(output.detach(), y)},
    "reads the parameters of your own model": {
        "loss": lambda output, y: CROSS_ENTROPY(output, y) + MODEL.weight.norm()
    },
    "`loss_weights` is for Keras": {"loss_weights": [1.0]},
    "A metric is of Keras": {"metrics": [keras.metrics.AUC()]},
    "A metric must be 'accuracy'.*got 'auc'": {"metrics": ["auc"]},
    "The name 'lambda' is taken": {"metrics": [lambda *_: 0, lambda *_: 1]},
    "cannot tell a logit": {"model": nn.Linear(3, 1), "loss": nn.L1Loss(), "metrics": ["acc"]},
    "got a ready SGD of torch": {"client_optimizer": by_hand.sgd(MODEL.parameters())},
    "`server_optimizer` must be a function.*Adam of keras": {
        "server_optimizer": keras.optimizers.Adam()
    },
    "and not those of your model": {"client_optimizer": lambda p: by_hand.sgd(MODEL.parameters())},
    "must return a PyTorch optimizer": {"client_optimizer": list},
    "calling its step": {"client_optimizer": torch.optim.LBFGS},
    "gets a list of the trainable": {"client_optimizer": lambda: None},
    r"tried loss\(model\(x\), y\)": {"loss": lambda y, output: CROSS_ENTROPY(output, y)},
    "must be a torch.nn.Module.*got Ordered": {"model": MODEL.state_dict()},
    "no trainable weights": {"model": nn.Linear(3, 3).requires_grad_(False)},
    "Call the model on one batch first": {"model": nn.LazyLinear(3)},
    "is on meta": {"model": nn.Linear(3, 3, device="meta")},
    "bfloat16": {"model": nn.Linear(3, 3).bfloat16()},
    r"(?s)cannot be multiplied.*x=float32\[4,3\].*client 'ann'": {"model": nn.Linear(5, 3)},
    "Target 2 is out of bounds": {"model": nn.Linear(3, 2), "data": {"a": [(X, Y * 0 + 2)]}},
    "Leave out `batch_size`": {"batch_size": 4},
    r"'a' holds a TensorDataset.*DataLoader\(dataset": {"data": {"a": TensorDataset(X, Y)}},
    "must map each client's label": {"data": loaders()["bo"]},
    "must be a pair.*got 3 parts": {"data": {"a": DataLoader(TensorDataset(X, Y, Y), 2)}},
    "a row for each example": {"data": {"a": DataLoader(TensorDataset(X, Y), None)}},
    "to all clients, or to none": {"data": loaders() | {"di": by_hand.client_data()["bo"]}},
    "every client's dataset is empty": {"data": {"a": []}},
    "no sample weights": {"data": {"a": by_hand.client_data()["bo"].map(lambda r: (1, 1, 1))}},
}


@pytest.mark.parametrize("message", SLIPS)
def test_a_slip(message):
    given = {"model": MODEL, "data": loaders(), "loss": CROSS_ENTROPY} | SLIPS[message]
    with pytest.raises((TypeError, ValueError, RuntimeError, IndexError), match=message):
        fl.learning.fed_avg(**given)
    assert MODEL.weight.grad is None


def test_a_loader_with_other_batches_is_named():
    data = loaders(by_hand.rows() | {"di": (np.zeros((2, 5), np.float32), np.zeros(2, int))})
    with pytest.raises(fl.ClientError, match=r"client 'di' gave a batch of <x=float32\[2,5\]"):
        train(fl.learning.fed_avg(MODEL, data, loss=CROSS_ENTROPY), data)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_torchscript_is_refused():
    with pytest.raises(TypeError, match="Pass the module before scripting"):
        fl.learning.fed_avg(torch.jit.script(MODEL), loaders(), loss=CROSS_ENTROPY)


def test_a_last_batch_of_one_joins_another_only_if_it_must():
    arrays = {"di": [part[:5] for part in by_hand.rows()["bo"]]}
    data = by_hand.client_data(arrays)
    for model, sizes in ((by_hand.network(), [2, 3]), (MODEL, [2, 2, 1])):
        with fl.trace() as trace:
            train(fl.learning.fed_avg(model, data, loss=CROSS_ENTROPY, batch_size=2), data, 1)
        assert trace.batches(client="di", round=1).examples.tolist() == sizes

    data = loaders(arrays)
    with pytest.raises(fl.ClientError, match="drop_last=True"):
        train(fl.learning.fed_avg(by_hand.network(), data, loss=CROSS_ENTROPY), data)


def test_later_changes_and_other_data_are_noticed():
    model, data = nn.Linear(3, 3), loaders()
    fed_avg = fl.learning.fed_avg(model, data, loss=CROSS_ENTROPY)
    with pytest.raises(TypeError, match="fed_avg was given loaders"):
        train(fed_avg, by_hand.client_data())
    with pytest.raises(TypeError, match="`weights` must be a dict"):
        fed_avg.evaluate(model, data)
    model.load_state_dict(train(fed_avg, data, 1).state.weights)
    with pytest.warns(UserWarning, match="starts from the weights that the model had"):
        train(fed_avg, data, 1)
    model.bias.requires_grad = False
    with pytest.warns(UserWarning, match="were frozen since"):
        train(fed_avg, data, 1)
