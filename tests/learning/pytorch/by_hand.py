"""Small models and clients, and FedAvg as one would write it without fedlab."""

import copy

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import fedlab as fl

SIZES = {"ann": 14, "bo": 6, "cy": 10}
CROSS_ENTROPY = nn.CrossEntropyLoss()


def sgd(parameters):
    return torch.optim.SGD(parameters, 0.1, momentum=0.5)


def rows():
    generator = np.random.default_rng(0)
    xs = {label: generator.normal(size=(n, 3)).astype(np.float32) for label, n in SIZES.items()}
    return {label: (x, x.argmax(1)) for label, x in xs.items()}


def loaders(arrays=None, **options):
    return {
        label: DataLoader(TensorDataset(*map(torch.from_numpy, own)), batch_size=4, **options)
        for label, own in (arrays or rows()).items()
    }


def client_data(arrays=None):
    arrays = arrays or rows()
    x, y = map(np.concatenate, zip(*arrays.values(), strict=True))
    ids = [label for label, (_, own) in arrays.items() for _ in own]
    return fl.datasets.from_arrays({"x": x, "y": y}, client_ids=ids)


class Network(nn.Module):
    """With statistics, a count, a constant, a frozen weight and a tied one."""

    def __init__(self, dropout=0.0):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3)
        self.last.weight = self.first.weight
        self.first.bias.requires_grad = False
        self.drop = nn.Dropout(dropout)
        self.register_buffer("shift", torch.tensor([0.5, 0.0, -0.5]))

    def forward(self, x):
        return self.last(self.drop(self.norm(self.first(x + self.shift)).tanh()))


def network(dropout=0.0):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return Network(dropout)


def fed_avg(model, data, rounds, *, epochs=1, mu=0.0, server=None, loss=CROSS_ENTROPY):
    """The last state dict, and each round's loss."""
    model, losses = copy.deepcopy(model), []
    server = server and server([p for p in model.parameters() if p.requires_grad])
    for _ in range(rounds):
        states, counts, total = [], [len(loader.dataset) for loader in data.values()], 0
        for loader in data.values():
            local = copy.deepcopy(model)
            optimizer = sgd(local.parameters())
            for x, y in [batch for _ in range(epochs) for batch in loader]:
                optimizer.zero_grad()
                value = loss(local(x), y)
                pairs = zip(local.parameters(), model.parameters(), strict=True)
                (value + mu / 2 * sum((a - b.detach()).square().sum() for a, b in pairs)).backward()
                optimizer.step()
                total += value.item() * len(y) / epochs
            states.append(local.state_dict())
        losses.append(total / sum(counts))
        mean = {}
        for name, old in model.state_dict().items():
            mean[name] = torch.tensor(np.average([s[name] for s in states], 0, counts))
            mean[name] = mean[name] if old.is_floating_point() else mean[name].round()
        if server:
            for name, weight in model.named_parameters():
                weight.grad = (weight.detach() - mean[name]).float()
            server.step()
            stepped = model.named_parameters(remove_duplicate=False)
            mean |= {name: weight.detach().clone() for name, weight in stepped}
        model.load_state_dict(mean)
    return model.state_dict(), losses


def train(algorithm, data, rounds=2, **options):
    return fl.learning.train(algorithm, data, rounds=rounds, progress=False, **options)


def assert_close(weights, wanted, tolerance=2e-6):
    assert list(weights) == list(wanted)
    for name, weight in weights.items():
        np.testing.assert_allclose(
            weight, np.asarray(wanted[name]), tolerance, tolerance, err_msg=name, strict=True
        )
