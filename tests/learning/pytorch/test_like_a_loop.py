"""A round gives what a loop in plain PyTorch gives."""

import numpy as np
import pytest
import tensorflow as tf
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, TensorDataset

import fedlab as fl
from tests.learning.pytorch import by_hand
from tests.learning.pytorch.by_hand import CROSS_ENTROPY, assert_close, loaders, network, sgd, train

USUAL = {"loss": CROSS_ENTROPY, "client_optimizer": sgd}


class Named(Dataset):
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __len__(self):
        return len(self.y)

    def __getitem__(self, at):
        return {"img": self.x[at], "label": int(self.y[at])}


class Stream(IterableDataset):
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __iter__(self):
        return zip(self.x, self.y, strict=True)


def each(make):
    return lambda: {label: make(x, y) for label, (x, y) in by_hand.rows().items()}


def twice_reversed(x, y):
    dataset, back = TensorDataset(torch.tensor(x), torch.tensor(y)), range(len(y) - 1, -1, -1)
    return DataLoader(Subset(Subset(dataset, back), list(back)), 4)


DATA = {
    "loaders": loaders,
    "subsets": each(twice_reversed),
    "dicts": each(lambda x, y: DataLoader(Named(x, y), 4)),
    "stream": each(lambda x, y: DataLoader(Stream(x, y), 4)),
    "lists": each(lambda x, y: [(x[at : at + 4], y[at : at + 4]) for at in range(0, len(y), 4)]),
    "float64 and int32": lambda: loaders(each(lambda x, y: (np.float64(x), np.int32(y)))()),
    "labels in a column": lambda: loaders(each(lambda x, y: (x, y[:, None]))()),
    "client data": lambda: by_hand.client_data().batches(4),
    "tf.data": each(lambda x, y: tf.data.Dataset.from_tensor_slices((x, y)).batch(4)),
}


@pytest.mark.parametrize("kind", DATA)
def test_fed_avg_on_each_kind_of_data(kind):
    model, data = network(), DATA[kind]()
    training = train(fl.learning.fed_avg(model, data, epochs=2, **USUAL), data)
    weights, losses = by_hand.fed_avg(model, loaders(), rounds=2, epochs=2)
    assert_close(training.state.weights, weights)
    np.testing.assert_allclose(training.history.loss, losses, 1e-5)
    assert training.history.examples.tolist() == [30, 30]
    assert weights["norm.num_batches_tracked"] == 14  # 6.53, rounded, in each round


def test_single_examples_are_cut_into_batches():
    model, data = network(), by_hand.client_data()
    whole = {label: DataLoader(loader.dataset, 99) for label, loader in loaders().items()}
    training = train(fl.learning.fed_avg(model, data, batch_size=14, epochs=2, **USUAL), data)
    assert_close(training.state.weights, by_hand.fed_avg(model, whole, 2, epochs=2)[0])


def test_next_takes_loaders_by_hand():
    model, data = network(), loaders()
    fed_avg, seeds = fl.learning.fed_avg(model, data, **USUAL), dict.fromkeys(data, (0, 1))
    state = fed_avg.next(fed_avg.initialize(), data, seeds, server_seed=(0, 0))["state"]
    assert_close(state.weights, by_hand.fed_avg(model, data, 1)[0])
    with pytest.raises(ValueError, match="a seed for each of"):
        fed_avg.next(state, data, {"ann": (0, 1)}, (0, 0))


def test_data_that_stays_at_the_clients():
    model, backend = (
        network(),
        fl.datasets.ClientDataBackend(train=by_hand.client_data().batches(4)),
    )
    factory = fl.framework.local_executor_factory(
        leaf_executor_fn=lambda _: fl.framework.DataExecutor(
            fl.framework.EagerTFExecutor(), backend
        )
    )
    with fl.framework.ExecutionContext(factory):
        data = backend.descriptor("train")
        training = train(fl.learning.fed_avg(model, data, **USUAL), data, test_data=data)
    assert_close(training.state.weights, by_hand.fed_avg(model, loaders(), 2)[0])
    assert training.history.test_examples[2] == 30


def test_fed_prox():
    model, data = network(), loaders()
    training = train(fl.learning.fed_prox(model, data, mu=2.0, **USUAL), data)
    assert_close(training.state.weights, by_hand.fed_avg(model, data, 2, mu=2.0)[0], 1e-4)


@pytest.mark.parametrize(
    "server",
    [
        lambda p: torch.optim.SGD(p, 0.7, momentum=0.9, dampening=0.5),
        lambda p: torch.optim.Adam(p, 0.05, eps=1e-3),
        lambda p: torch.optim.Adagrad(p[1:], 0.1, initial_accumulator_value=0.5),
    ],
)
def test_the_servers_optimizer_keeps_its_state(server):
    model, data = network(), loaders()
    training = train(fl.learning.fed_avg(model, data, server_optimizer=server, **USUAL), data, 3)
    assert_close(training.state.weights, by_hand.fed_avg(model, data, 3, server=server)[0], 1e-5)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_fed_sgd_is_a_step_on_all_the_data(reduction):
    model, data = nn.Linear(3, 3), loaders()
    loss = nn.CrossEntropyLoss(reduction=reduction)
    training = train(fl.learning.fed_sgd(model, data, loss=loss, server_optimizer=sgd), data, 1)
    x, y = (torch.tensor(np.concatenate(own)) for own in zip(*by_hand.rows().values(), strict=True))
    pooled = CROSS_ENTROPY(model(x), y)
    pooled.backward()
    sgd(model.parameters()).step()
    assert_close(training.state.weights, model.state_dict())
    assert training.history.loss[1] == pytest.approx(pooled.item())


def test_the_weights_go_back_into_the_model_and_score_as_it_does():
    model, data = network(dropout=0.5), loaders(shuffle=True)
    metrics = {"accuracy": "accuracy", "top": lambda output, y: output.amax(1)}
    fed_avg = fl.learning.fed_avg(model, data, metrics=metrics, **USUAL)
    training = train(fed_avg, data, test_data=by_hand.client_data())
    assert all(isinstance(weight, np.ndarray) for weight in training.state.weights.values())

    model.load_state_dict(training.state.weights)
    assert_close(training.state.weights, model.state_dict(), 0)
    x, y = (torch.tensor(np.concatenate(own)) for own in zip(*by_hand.rows().values(), strict=True))
    output = model.eval()(x).detach()
    wanted = {
        "loss": CROSS_ENTROPY(output, y).item(),
        "accuracy": (output.argmax(1) == y).float().mean().item(),
        "top": output.amax(1).mean().item(),
        "examples": 30,
    }
    fed_eval = fl.learning.fed_eval(model, data, loss=CROSS_ENTROPY, metrics=metrics)
    last = training.history.iloc[-1]
    assert {name: last[f"test_{name}"] for name in wanted} == pytest.approx(wanted, 1e-5)
    assert fed_eval(model.state_dict(), data) == pytest.approx(wanted, 1e-5)
    assert fed_avg.evaluate(training.state.weights, data) == pytest.approx(wanted, 1e-5)


def test_a_binary_model_takes_whole_labels_and_bytes():
    model, loss = nn.Linear(3, 1).double(), nn.BCEWithLogitsLoss()
    given = each(lambda x, y: (np.uint8(abs(x) * 3), np.int32(y > 0)))()
    exact = {k: (np.float64(x), np.float64(y)[:, None]) for k, (x, y) in given.items()}
    fed_avg = fl.learning.fed_avg(
        model, loaders(given), loss=loss, metrics=["accuracy"], client_optimizer=sgd
    )
    training = train(fed_avg, loaders(given), 1, test_data=loaders(given))
    weights, _ = by_hand.fed_avg(model, loaders(exact), 1, loss=loss)
    assert_close(training.state.weights, weights, 1e-12)
    model.load_state_dict(weights)
    right = [(model(torch.tensor(x)) > 0).numpy() == y for x, y in exact.values()]
    assert training.history.test_accuracy[1] == pytest.approx(np.concatenate(right).mean())


class Reader(nn.Module):
    """Takes padded sentences with their lengths, and has buffers of each kind."""

    def __init__(self):
        super().__init__()
        self.words, self.spare = nn.Embedding(5, 3), nn.Linear(1, 1)
        self.register_buffer("mask", torch.tensor([0, 0, -torch.inf]))
        self.register_buffer("large", torch.tensor(2**60 + 1))
        self.register_buffer("has_run", torch.tensor(False))
        self.register_buffer("calls", torch.tensor(0.0), persistent=False)
        self.steps = 0

    def forward(self, x):
        words, lengths = x
        assert lengths.all()
        self.steps, self.has_run = self.steps + 1, torch.tensor(True)
        self.calls += 1
        scale = 1 / (self.steps + self.calls.item()) / lengths[:, None]
        return self.words(words).sum(1) * scale + self.mask


def padded(examples):
    words = nn.utils.rnn.pad_sequence([torch.arange(1, n + 1) for n in examples], batch_first=True)
    return (words, torch.tensor(examples)), torch.tensor(examples) % 2


def test_no_client_finds_what_another_left_in_the_model():
    model = Reader()
    data = {
        "ann": DataLoader([1, 2, 4, 3, 1], 2, collate_fn=padded),
        "bo": DataLoader([3, 2], 2, collate_fn=padded),
    }
    weights = train(fl.learning.fed_avg(model, data, **USUAL), data).state.weights
    wanted, _ = by_hand.fed_avg(model, data, 2)
    assert_close(weights, wanted | {"large": model.large})
    assert weights["large"] == 2**60 + 1 and weights["has_run"]


def test_a_layer_in_eval_mode_stays_there_unless_the_whole_model_is():
    data, held, resting = loaders(), network(), network().eval()
    held.norm.eval()
    for model, like in ((held, held), (resting, network())):
        training = train(fl.learning.fed_avg(model, data, **USUAL), data)
        assert_close(training.state.weights, by_hand.fed_avg(like, data, 2)[0])


def test_an_empty_client_has_no_vote():
    model, data = network(), loaders()
    empty = {"al": DataLoader(Subset(data["ann"].dataset, []), 4), **data}
    training = train(fl.learning.fed_avg(model, empty, **USUAL), empty)
    assert_close(training.state.weights, by_hand.fed_avg(model, data, 2)[0])
