"""The replaceable parts of a round, with a PyTorch model."""

import copy
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
import tensorflow  # noqa: F401
import torch
from torch import nn

import fedlab as fl
from tests.learning.pytorch import by_hand
from tests.learning.pytorch.by_hand import CROSS_ENTROPY, assert_close, loaders, network, train


def plain(parameters):
    return torch.optim.SGD(parameters, 0.1)


def vector(weights):
    return np.concatenate([np.ravel(weight) for weight in weights.values()])


def gradient(weights, x, y):
    weights = torch.tensor(weights, requires_grad=True)
    CROSS_ENTROPY(x @ weights[:9].reshape(3, 3).T + weights[9:], y).backward()
    return weights.grad.numpy()


def test_scaffold_with_a_rate_that_decays():
    model, data = nn.Linear(3, 3), loaders()
    scaffold = fl.learning.scaffold(
        model,
        data,
        loss=CROSS_ENTROPY,
        client_optimizer=plain,
        client_settings=lambda round: {"learning_rate": 0.5 / round},
        epochs=2,
    )
    weights = vector(model.state_dict())
    controls = dict.fromkeys(data, 0 * weights)
    for rate in 0.5 / np.arange(1, 4, dtype=np.float32):
        shared, reached = np.mean(list(controls.values()), 0), []
        for label, loader in data.items():
            own = weights
            for x, y in 2 * list(loader):
                own = own - rate * (gradient(own, x, y) - controls[label] + shared)
            controls[label] = controls[label] - shared + (weights - own) / (2 * len(loader) * rate)
            reached.append(own)
        weights = np.mean(reached, 0)
    np.testing.assert_allclose(vector(train(scaffold, data, 3).state.weights), weights, 0, 1e-5)


def test_an_update_of_ones_own_reads_the_data_once_for_a_loss_or_a_gradient():
    def update(model):
        return 0 * model.train() - model.loss() * model.gradient()

    model, data = nn.Linear(3, 3), {"bo": loaders()["bo"]}
    fed_avg = fl.learning.fed_avg(model, data, loss=CROSS_ENTROPY, client_update=update, epochs=3)
    first, (x, y) = vector(model.state_dict()), data["bo"].dataset.tensors
    wanted = first - CROSS_ENTROPY(model(x), y).item() * gradient(first, x, y)
    np.testing.assert_allclose(vector(train(fed_avg, data, 1).state.weights), wanted, 0, 1e-6)


def test_an_update_may_be_a_tensor_count_by_the_round_and_follow_the_seed():
    def update(model, round):
        noise = torch.randn(12) + np.random.normal()
        return [0, 1][round - 1] * (torch.tensor(model.train()) + noise)

    model, data = nn.Linear(3, 3), loaders()
    fed_avg = fl.learning.fed_avg(model, data, loss=nn.CrossEntropyLoss, client_update=update)
    with warnings.catch_warnings(action="error"):
        first, again = (vector(train(fed_avg, data, 2).state.weights) for _ in range(2))
    assert np.array_equal(first, again) and abs(first - vector(model.state_dict())).max() > 0.1


def test_the_weights_are_saved_as_tensors_and_copied_as_arrays(tmp_path):
    model, data = network(), loaders()
    weights = train(fl.learning.fed_avg(model, data, loss=CROSS_ENTROPY), data, 1).state.weights
    for saved in (weights, dict(weights)):
        torch.save({"model": saved}, tmp_path / "model.pt")
        model.load_state_dict(torch.load(tmp_path / "model.pt")["model"], assign=True)
        assert_close(weights, model.state_dict())
    for copied in (copy.deepcopy(weights), pickle.loads(pickle.dumps(weights))):
        assert type(copied) is type(weights)
        assert all(isinstance(weight, np.ndarray) for weight in copied.values())


def test_the_weights_of_a_local_model_cannot_be_changed_to_no_effect():
    def in_place(model):
        own = model.weights
        own -= model.gradient()

    def assigned(model):
        model.weights = model.weights + 1

    for update in (in_place, assigned):
        with pytest.raises((ValueError, AttributeError), match=r"read-only|no setter"):
            fl.learning.fed_avg(network(), loaders(), loss=CROSS_ENTROPY, client_update=update)


def test_fed_prox_pulls_a_weight_that_a_batch_does_not_use():
    class Experts(nn.ModuleList):
        def forward(self, x):
            return self[int(x[0, 0])](x)

    model = Experts([nn.Linear(1, 1), nn.Linear(1, 1)])
    data = {"ann": [(torch.tensor([[x]]), torch.tensor([[3.0]])) for x in (1.0, 0.0, 0.0)]}
    own = copy.deepcopy(model)
    optimizer = plain(own.parameters())
    for x, y in data["ann"]:
        pairs = zip(own.parameters(), model.parameters(), strict=True)
        optimizer.zero_grad()
        (nn.MSELoss()(own(x), y) + sum(((a - b.detach()) ** 2).sum() for a, b in pairs)).backward()
        optimizer.step()
    fed_prox = fl.learning.fed_prox(model, data, mu=2, loss=nn.MSELoss(), client_optimizer=plain)
    assert_close(train(fed_prox, data, 1).state.weights, own.state_dict())


@pytest.mark.parametrize("name", ["Median", "TrimmedMean", "TopK"])
def test_an_aggregator(name):
    model, data = network(), loaders()
    aggregator = getattr(fl.learning, name)(
        *{"Median": (), "TrimmedMean": (1,), "TopK": (1.0,)}[name]
    )
    fed_avg = fl.learning.fed_avg(
        model, data, loss=CROSS_ENTROPY, client_optimizer=by_hand.sgd, aggregator=aggregator
    )
    weights, wanted = train(fed_avg, data, 1).state.weights, by_hand.fed_avg(model, data, 1)[0]
    if name != "TopK":
        alone = [by_hand.fed_avg(model, {label: data[label]}, 1)[0] for label in data]
        floats = [key for key, weight in wanted.items() if weight.is_floating_point()]
        wanted |= {key: np.median([own[key] for own in alone], 0) for key in floats}
    assert_close(weights, wanted)


def test_each_client_is_scored_by_itself():
    model, data = network(), loaders()
    fed_avg = fl.learning.fed_avg(model, data, loss=CROSS_ENTROPY)
    table = fed_avg.evaluate_clients(model.state_dict(), data)
    for label, loader in data.items():
        x, y = loader.dataset.tensors
        assert table.loss[label] == pytest.approx(CROSS_ENTROPY(model.eval()(x), y).item(), 1e-5)


WITHOUT_TENSORFLOW = """
import sys
import fedlab as fl
from tests.learning.pytorch import by_hand

for at, data in enumerate([by_hand.loaders(), by_hand.client_data()]):
    fed_avg = fl.learning.fed_avg(by_hand.Network, data, loss=by_hand.CROSS_ENTROPY)
    with fl.trace() as trace:
        by_hand.train(fed_avg, data, test_data=data, checkpoint=f"{sys.argv[1]}/{at}.npz")
    assert len(trace.metrics()) == 6
assert not {"tensorflow", "keras"} & sys.modules.keys()
"""


def test_it_imports_no_tensorflow_and_its_checkpoint_resumes_with_it(tmp_path, pytestconfig):
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, tmp_path]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    # Here TensorFlow is imported, so the client data is of its kind.
    for at, data in enumerate([loaders(), by_hand.client_data()]):
        fed_avg = fl.learning.fed_avg(by_hand.Network, data, loss=CROSS_ENTROPY)
        resumed = train(fed_avg, data, 3, checkpoint=tmp_path / f"{at}.npz")
        assert_close(resumed.state.weights, train(fed_avg, data, 3).state.weights)
