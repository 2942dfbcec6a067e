"""FedAvg in NumPy and PyTorch. Only `average` imports PyTorch, which is an extra."""

import copy
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.course.judging import Function, expect, expect_parameters, is_close

Arrays = dict[str, Any]

_WEIGHTS = {"weight": (np.float32, [10, 64]), "bias": (np.float32, [10])}
_BATCHES = fl.SequenceType(((np.float32, [None, 64]), (np.int64, [None])))


def _case(seed: int, *sizes: int) -> tuple[Arrays, list[Any]]:
    """The server's weights, and batches of those sizes."""
    rng = np.random.default_rng(seed)
    start = {name: np.float32(rng.normal(0, 0.3, kind[1])) for name, kind in _WEIGHTS.items()}
    return start, [(rng.random((n, 64), np.float32) / 2, rng.integers(10, size=n)) for n in sizes]


def _trained(
    start: Arrays, batches: list[Any], rate: float, momentum: float = 0, adds_up: bool = False
) -> Arrays:
    """`adds_up` is what PyTorch does without `zero_grad`."""
    both = np.column_stack([start["weight"], start["bias"]])
    gradient = velocity = np.zeros_like(both)
    for x, y in batches:
        inputs = np.column_stack([x, np.ones(len(y))])
        odds = np.exp(inputs @ both.T)
        misses = odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[y]
        gradient = adds_up * gradient + misses.T @ inputs / len(y)
        velocity = momentum * velocity + gradient
        both = both - rate * velocity
    return {"weight": both[:, :-1], "bias": both[:, -1]}


def _minus(first: Arrays, second: Arrays) -> Arrays:
    return {name: first[name] - second[name] for name in first}


def train_delta(answer: fl.Computation) -> str:
    expect_parameters(answer, _WEIGHTS, np.int32, _BATCHES)
    for epochs, sizes in ((3, (8, 8, 1)), (1, (5, 2))):
        start, batches = _case(epochs, *sizes)
        got, end = answer(start, epochs, batches), _trained(start, epochs * batches, 0.5)
        expect(
            isinstance(got, dict) and got.keys() == {"delta", "examples"},
            'Return a dict of "delta" and "examples", as the starter does.',
        )
        for wrong, hint in (
            (_minus(start, start), "The delta is all zeros. Are `weights` and `start` two arrays?"),
            (end, "These are the new weights, and not their change."),
            (_minus(start, end), "The delta has the wrong sign. It is the new minus the old."),
        ):
            expect(not is_close(got["delta"], wrong), hint)
        expect(
            is_close(got["delta"], _minus(end, start)),
            f"For `epochs` of {epochs}, this is not the change that steps at a rate of 0.5 make.",
        )
        expect(
            is_close(got["examples"], sum(sizes)),
            f"The delta is right. But a client with batches of {list(sizes)} examples, and "
            f"`epochs` of {epochs}, said that it has {got['examples']}.",
        )
    return "The delta holds what the client learned, and each example counts once."


def train_with_momentum(answer: fl.Computation) -> str:
    expect_parameters(answer, _WEIGHTS, _BATCHES)
    start, batches = _case(4, 8, 8, 3)
    first = answer(start, batches)
    expect(
        isinstance(first, dict) and first.keys() == start.keys(),
        "Return the new weights alone, as the starter does.",
    )
    answer(*_case(5, 4, 1))
    expect(
        is_close(answer(start, batches), first),
        "The same client, with the same `start`, gave another result after another client had "
        "trained. What does the step keep from one call to the next?",
    )
    for wrong, hint in (
        (start, "The weights did not move. Whose parameters does the optimizer have?"),
        (_trained(start, batches, 0.1), "The momentum is gone. Within a client, it should stay."),
        (_trained(start, batches, 0.1, 0.9, True), "The gradients of the batches add up."),
    ):
        expect(not is_close(first, wrong), hint)
    expect(
        is_close(first, _trained(start, batches, 0.1, 0.9)),
        "This is not one epoch from `start`, at a rate of 0.1 and a momentum of 0.9.",
    )
    return "Nothing goes from one client to the next, but through the server."


def average(answer: Function) -> str:
    import torch

    examples, rng = [10, 70, 20], np.random.default_rng(6)
    with torch.random.fork_rng(devices=[]):
        like = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    models = [copy.deepcopy(like) for _ in examples]
    for model in models:
        for tensor in model.state_dict().values():
            tensor.copy_(torch.as_tensor(rng.uniform(1, 9, tensor.shape)))
    before = [_floats(model) for model in models]

    got = answer(list(models), list(examples))
    expect(
        isinstance(got, dict) and got.keys() == like.state_dict().keys(),
        f"Return a dict with each name of the state dict: {', '.join(like.state_dict())}.",
    )
    like.load_state_dict(got)
    expect(
        is_close([_floats(model) for model in models], before),
        "A client's model has changed. The tensors of its state dict are not copies.",
    )
    for name, mean in _floats(like).items():
        own = [one[name] for one in before]
        for wrong, hint in (
            (own[0], f"`{name}` is that of the first client. Is it a parameter?"),
            (np.mean(own, axis=0), f"In `{name}`, each client counted the same."),
        ):
            expect(not is_close(mean, wrong), hint)
        expect(
            is_close(mean, np.average(own, axis=0, weights=examples)),
            f"For clients with {examples} examples, `{name}` is not the mean by examples.",
        )
    return "The parameters and the buffers are averaged, by examples."


def _floats(model: Any) -> Arrays:
    state = model.state_dict()
    return {name: own.numpy().copy() for name, own in state.items() if own.is_floating_point()}
