"""The user's optimizer takes the steps, with the settings that it had at first."""

import copy

import pytest
import torch
from torch import nn
from torch.optim import SGD

import fedlab as fl
from tests.learning.pytorch.by_hand import CROSS_ENTROPY, assert_close, loaders, train

MODEL, DATA = nn.Linear(3, 3), {"ann": loaders()["ann"]}


def with_a_hook(p):
    def clip(*_):
        nn.utils.clip_grad_norm_(p, 0.01)

    optimizer = SGD(p, 0.1)
    optimizer.register_step_pre_hook(clip)
    return optimizer


def in_groups(p, rate=0.1):
    return SGD([{"params": p[:1]}, {"params": p[1:], "lr": 4 * rate}], rate)


def fed_avg(make, **options):
    return fl.learning.fed_avg(MODEL, DATA, loss=CROSS_ENTROPY, client_optimizer=make, **options)


def assert_steps_as(make, algorithm):
    model = copy.deepcopy(MODEL)
    optimizer = make(list(model.parameters()))
    for x, y in DATA["ann"]:
        model.zero_grad()
        CROSS_ENTROPY(model(x), y).backward()
        optimizer.step()
    assert_close(train(algorithm, DATA, 1).state.weights, model.state_dict(), 3e-7)


@pytest.mark.parametrize(
    "make",
    [
        lambda p: SGD(p, 0.1),
        lambda p: SGD(p[1:], torch.tensor(0.1)),
        lambda p: SGD(p, 0.1, weight_decay=0.5),
        lambda p: SGD(p, 0.1, maximize=True),
        lambda p: SGD([{"params": p[:1]}, {"params": p[1:], "momentum": 0.9}], 0.1),
        with_a_hook,
        in_groups,
        torch.optim.AdamW,
    ],
)
def test_a_client_steps_as_the_optimizer_does(make):
    assert_steps_as(make, fed_avg(make))


@pytest.mark.parametrize("make", [lambda p: SGD(p, 0.1), torch.optim.SparseAdam])
def test_sparse_gradients(make):
    model, (x, y) = nn.Embedding(5, 3, sparse=True), torch.tensor([[0, 3, 3], [2, 1, 0]])
    data = {"ann": [(x, y)]}
    algorithm = fl.learning.fed_avg(model, data, loss=CROSS_ENTROPY, client_optimizer=make)
    weights = train(algorithm, data, 1).state.weights
    CROSS_ENTROPY(model(x), y).backward()
    make(list(model.parameters())).step()
    assert_close(weights, model.state_dict())


def test_a_rate_for_the_round_keeps_the_ratios_of_the_groups():
    algorithm = fed_avg(in_groups, client_settings=lambda round: {"learning_rate": 0.25})
    for _ in range(2):  # The second run must not start from the rates of the first.
        assert_steps_as(lambda p: in_groups(p, 0.25), algorithm)


def test_a_lambda_from_a_loop_keeps_its_own_rate():
    first, _ = [fed_avg(lambda p: SGD(p, rate, 0.9)) for rate in (0.1, 0.5)]  # noqa: B023
    with pytest.warns(UserWarning, match="`client_optimizer` gave when fed_avg was called"):
        assert_steps_as(lambda p: SGD(p, 0.1, 0.9), first)

    first, _ = [fed_avg(lambda p: kind(p, 0.1)) for kind in (torch.optim.Adam, SGD)]  # noqa: B023
    with pytest.warns(UserWarning), pytest.raises(fl.ClientError, match=r"functools\.partial"):
        train(first, DATA)
