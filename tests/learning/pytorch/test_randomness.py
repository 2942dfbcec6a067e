"""A seed decides all that is random, and the user's generators and model are left alone."""

import copy
import functools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, RandomSampler, WeightedRandomSampler

import fedlab as fl
from tests.learning.pytorch import by_hand
from tests.learning.pytorch.by_hand import CROSS_ENTROPY, assert_close, loaders, network, sgd, train

USUAL = {"loss": CROSS_ENTROPY, "client_optimizer": sgd}
OWN_GENERATOR = torch.Generator()


def noise():
    return (random.random() + np.random.normal() + torch.rand(()).item()) / 9


class Augmented(Dataset):
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __len__(self):
        return len(self.y)

    def __getitem__(self, at):
        return self.x[at] + noise(), self.y[at]


class Noisy(by_hand.Network):
    def forward(self, x):
        return super().forward(x) * (1 + noise())


def augmented():
    def sampler(y):
        return WeightedRandomSampler(y + 1.0, len(y), generator=OWN_GENERATOR)

    rows = by_hand.rows().items()
    return {label: DataLoader(Augmented(x, y), 4, sampler=sampler(y)) for label, (x, y) in rows}


# Each has one source of randomness.
CASES = {
    "dropout": (lambda: network(dropout=0.5), loaders, {}),
    "noise in the model": (Noisy, loaders, {}),
    "single examples": (network, by_hand.client_data, {"batch_size": 4}),
    "a shuffling loader": (network, lambda: loaders(shuffle=True), {}),
    "a loader's generator": (network, lambda: loaders(shuffle=True, generator=OWN_GENERATOR), {}),
    "a sampler and transforms": (network, augmented, {}),
}


def random_states():
    generators = [one.get_state().tolist() for one in (torch.default_generator, OWN_GENERATOR)]
    kind, key, *rest = np.random.get_state()
    return random.getstate(), kind, key.tolist(), rest, generators


def differ(first, second):
    return not np.allclose(first["last.bias"], second["last.bias"], 0, 1e-6)


@pytest.mark.parametrize("case", CASES)
def test_a_run_repeats_and_replays_and_moves_nothing_of_the_users(case):
    make_model, make_data, options = CASES[case]
    model, data = make_model(), make_data()
    twin, before = copy.deepcopy(model), random_states()
    fed_avg = fl.learning.fed_avg(model, data, epochs=2, **USUAL, **options)
    with fl.trace() as trace:
        first = train(fed_avg, data, seed=1, test_data=data).state.weights
    sent = trace.client_values("train_client", round=1)["cy"]["update"]
    replayed = trace.replay(client="cy", step="train_client", round=1)["update"]
    assert all(map(np.array_equal, sent, replayed))
    assert random_states() == before
    assert_close(model.state_dict(), twin.state_dict(), 0)
    assert all(weight.grad is None for weight in model.parameters())

    noise(), torch.rand(1, generator=OWN_GENERATOR)
    assert_close(train(fed_avg, data, seed=1).state.weights, first, 0)
    assert differ(train(fed_avg, data, seed=2).state.weights, first)


@pytest.mark.parametrize("data", [lambda own: loaders(own, shuffle=True), by_hand.client_data])
def test_each_client_round_and_epoch_has_its_own_order(data):
    data = data(dict.fromkeys("ab", by_hand.rows()["ann"]))
    options = {} if isinstance(data, dict) else {"batch_size": 4}
    with fl.trace() as trace:
        train(fl.learning.fed_avg(network(), data, epochs=2, **USUAL, **options), data)
    tables = [trace.batches(client=client, round=round) for client in "ab" for round in (1, 2)]
    orders = [tuple(own) for table in tables for own in np.split(np.hstack(table.rows), 2)]
    assert len(set(orders)) == 8 and {tuple(sorted(own)) for own in orders} == {tuple(range(14))}


def test_a_loaders_own_choice_of_rows_is_kept():
    dataset = loaders()["ann"].dataset
    data = {
        "whole batches": DataLoader(dataset, 4, shuffle=True, drop_last=True),
        "some": DataLoader(dataset, 4, sampler=RandomSampler(dataset, num_samples=6)),
        "repeats": DataLoader(dataset, 4, sampler=RandomSampler(dataset, replacement=True)),
        "listed": DataLoader(dataset, batch_sampler=[[5, 2], [9, 0, 1]]),
    }
    with fl.trace() as trace:
        train(fl.learning.fed_avg(network(), data, **USUAL), data, 1)
    rows = {label: np.hstack(trace.batches(client=label, round=1).rows) for label in data}
    assert [len(own) for own in rows.values()] == [12, 6, 14, 5]
    assert max(rows["some"]) > 5 and len(set(rows["repeats"])) < 14
    assert rows["listed"].tolist() == [5, 2, 9, 0, 1]


def test_runs_on_several_threads_do_not_disturb_each_other():
    data = augmented()
    fed_avg = fl.learning.fed_avg(Noisy(dropout=0.5), data, **USUAL)
    alone, before = train(fed_avg, data).state.weights, random_states()
    with ThreadPoolExecutor(3) as threads:
        for training in threads.map(lambda _: train(fed_avg, data), range(3)):
            assert_close(training.state.weights, alone, 0)
    assert random_states() == before


@pytest.fixture(scope="module")
def on_the_reference(shared_contexts):
    """A function that trains, and what it gives in the reference context."""
    model, data = network(dropout=0.5), loaders(shuffle=True)
    fed_avg = fl.learning.fed_avg(model, data, epochs=2, server_optimizer=sgd, **USUAL)
    run = functools.partial(train, fed_avg, data, test_data=by_hand.client_data())
    with fl.framework.get_context_stack().install(shared_contexts("reference")):
        return run, run()


def test_every_stack_gives_the_same_weights(every_stack, on_the_reference):
    run, wanted = on_the_reference
    training = run()
    assert_close(training.state.weights, wanted.state.weights)
    np.testing.assert_allclose(training.history, wanted.history, 1e-5)
    network().load_state_dict(training.state.weights)


def test_the_seed_makes_the_first_weights_of_a_function():
    data, before = loaders(), random_states()
    still = {"loss": CROSS_ENTROPY, "client_optimizer": lambda p: torch.optim.SGD(p, 0.0)}
    fed_avg = fl.learning.fed_avg(lambda: nn.Linear(3, 3), data, **still)
    first, again, other = (train(fed_avg, data, 1, seed=n).state.weights for n in (1, 1, 2))
    assert_close(first, again, 0)
    assert not np.allclose(first["weight"], other["weight"]) and random_states() == before
